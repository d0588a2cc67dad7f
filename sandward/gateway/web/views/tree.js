// Changes as a tree of folders, and which of them are chosen.

/** @typedef {{name: string, path: string, change?: Change, below: Map<string, Branch>, all: Change[]}} Branch */

const [MAX_PATHS, MAX_BYTES] = [1000, 32_000];

/** @param {string} path */
const foldersAbove = (path) => [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index));

/** @param {Change[]} changes */
export function treeOf(changes) {
  /** @type {Branch} */
  const root = { name: "", path: "", below: new Map(), all: [] };
  const parents = new Set(changes.flatMap((change) => foldersAbove(change.path)));
  for (const change of changes) {
    // A folder's own change comes along with what is in it, so it is not among those to choose.
    const own = parents.has(change.path) ? [] : [change];
    let branch = root;
    root.all.push(...own);
    for (const name of change.path.split("/")) {
      const path = branch.path ? `${branch.path}/${name}` : name;
      const next = branch.below.get(name) ?? { name, path, below: new Map(), all: [] };
      branch.below.set(name, next);
      branch = next;
      branch.all.push(...own);
    }
    branch.change = change;
  }
  return root;
}

/** @param {Branch} root @param {string} path */
export const branchAt = (root, path) =>
  path.split("/").reduce((branch, name) => branch.below.get(name) ?? branch, root);

/** Folders first. @param {Branch} branch @param {(folder: Branch) => boolean} isOpen
 * @returns {{branch: Branch, depth: number}[]} */
export const unfolded = (branch, isOpen, depth = 0) =>
  [...branch.below.values()]
    .sort((a, b) => Number(!a.below.size) - Number(!b.below.size))
    .flatMap((each) => [
      { branch: each, depth },
      ...(each.below.size && isOpen(each) ? unfolded(each, isOpen, depth + 1) : []),
    ]);

/** The fewest paths that name just what is chosen, as a request takes only a thousand.
 * @param {Branch} branch @param {Set<string>} unchosen @returns {string[]} */
export const chosenPaths = (branch, unchosen) =>
  branch.all.some((change) => unchosen.has(change.path))
    ? [...branch.below.values()].flatMap((each) => chosenPaths(each, unchosen))
    : [branch.path || "."];

/** As `chosenPaths`, but each is a listed change: any other folder may hold commits, ignored files or newer work.
 * @param {Branch} branch @param {Set<string>} unchosen @returns {string[]} */
export const listedPaths = (branch, unchosen) =>
  branch.change && !branch.all.some((change) => unchosen.has(change.path))
    ? [branch.path]
    : [...branch.below.values()].flatMap((each) => listedPaths(each, unchosen));

/** As many as a request takes. @param {string[]} paths */
export function inBatches(paths) {
  /** @type {string[][]} */
  const batches = [];
  let room = 0;
  for (const path of paths) {
    const bytes = Math.max(new TextEncoder().encode(path).length, MAX_BYTES / MAX_PATHS);
    if (bytes > room) [batches[batches.length], room] = [[], MAX_BYTES];
    batches.at(-1)?.push(path);
    room -= bytes;
  }
  return batches;
}
