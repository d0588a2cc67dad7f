// Changes as a tree of folders, and which of them are chosen.

/** @typedef {{name: string, path: string, change?: Change, below: Map<string, Branch>, all: Change[]}} Branch */

/** @param {Change[]} changes */
export function treeOf(changes) {
  /** @type {Branch} */
  const root = { name: "", path: "", below: new Map(), all: [] };
  const parents = new Set(changes.map((change) => change.path.replace(/\/?[^/]*$/, "")));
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
