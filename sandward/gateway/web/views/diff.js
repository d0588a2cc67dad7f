// Changed files, and their diffs.

import { block, h } from "../dom.js";
import { size, word } from "../format.js";
import { badge, code, pager } from "../ui.js";

const LINK = 0o120000;
const FOLDER = 0o040000;

/** @param {Change} change */
export const isFolder = (change) =>
  [change.oldMode, change.newMode].every((mode) => !mode || (mode & 0o170000) === FOLDER);

/** @param {Change} change */
export const kindMark = (change) =>
  h(
    "span.kind",
    { class: word(change.kind), role: "img", "aria-label": word(change.kind) },
    word(change.kind)[0].toUpperCase(),
  );

/** The part of `line` that `other` lacks is marked. @param {string} line @param {string | undefined} other */
function marked(line, other) {
  const [own, others] = [[...line], [...(other ?? "")]];
  let [start, end] = [1, 0];
  const most = Math.min(own.length, others.length);
  while (start < most && own[start] === others[start]) start++;
  while (end < most - start && own.at(-1 - end) === others.at(-1 - end)) end++;
  if (other === undefined || start + end < 4) return block("span", line);
  const part = (/** @type {number} */ from, /** @type {number} */ to) => own.slice(from, to).join("");
  return [
    block("span", part(0, start)),
    block("mark", part(start, own.length - end)),
    block("span", part(own.length - end, own.length)),
  ];
}

/** Each line's row is made when it is first shown. @param {string} diff */
function rowsOf(diff) {
  const lines = diff.replace(/\n$/, "").split("\n");
  const sign = (/** @type {number} */ at) => lines[at]?.[0];
  let [before, after] = [0, 0];
  return lines.map((line, at) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { "+": "added", "-": "deleted", " ": "same" }[line[0]] ?? "note";
    const numbers = [
      kind === "deleted" || kind === "same" ? before++ : "",
      kind === "added" || kind === "same" ? after++ : "",
    ];
    // Only where one line replaces one is it plain which to compare.
    const first = kind === "added" ? at - 1 : at;
    const isPair =
      kind !== "same" &&
      sign(first) === "-" &&
      sign(first + 1) === "+" &&
      sign(first - 1) !== "-" &&
      sign(first + 2) !== "+";
    /** @type {Tag | undefined} */
    let row;
    return () =>
      (row ??= h(
        "div",
        { class: kind },
        numbers.map((number) => h("span.number", {}, number)),
        h("span.text", {}, marked(line, isPair ? lines[2 * first + 1 - at] : undefined)),
      ));
  });
}

/** @param {Change} change @returns {Draw} */
export function changeCard(change) {
  const rows = change.diff ? rowsOf(change.diff) : [];
  const paged = pager(400);
  const mode = (/** @type {number} */ bits) => bits.toString(8);
  return () =>
    h(
      "div.change",
      { key: change.path },
      h(
        "div.line",
        {},
        kindMark(change),
        code(change.path + (isFolder(change) ? "/" : "")),
        (change.newMode & 0o170000) === LINK && badge("link"),
        change.oldMode > 0 &&
          change.newMode > 0 &&
          change.oldMode !== change.newMode &&
          badge(`mode ${mode(change.oldMode)} → ${mode(change.newMode)}`),
        change.merged && badge("merged"),
        change.conflict && badge("changed on the host too", "bad"),
        change.newMode > 0 && !isFolder(change) && h("span.left.muted", {}, size(change.sizeBytes)),
      ),
      change.caution && h("p.caution", {}, `May run on the host: ${change.caution}.`),
      rows.length > 0 &&
        paged(rows, (shown) =>
          h(
            "div.diff",
            {},
            shown.map((row) => row()),
          ),
        ),
    );
}

/** For changes that stay as they are. */
export function changeList() {
  // By place, as two paths can read the same: a byte that isn't UTF-8, and its escape.
  /** @type {Draw[]} */
  const cards = [];
  const paged = pager(50);
  return (/** @type {Change[]} */ changes) =>
    paged(changes, (shown) => shown.map((change, at) => (cards[at] ??= changeCard(change))()));
}
