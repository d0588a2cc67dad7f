// A chat's staged changes: read them, and choose which to apply or discard.

import { ApiError, get, list, path, post } from "../api.js";
import { h, redraw } from "../dom.js";
import { count } from "../format.js";
import { Live } from "../live.js";
import { may, person } from "../session.js";
import { ask, badge, button, code, empty, go, href, loaded, notice, pager, say } from "../ui.js";
import { changeCard, isFolder, kindMark } from "./diff.js";
import { branchAt, chosenPaths, inBatches, listedPaths, treeOf, unfolded } from "./tree.js";

/** @typedef {import("./tree.js").Branch} Branch */

const MAX_CHANGES = 50_000;
const OPEN_UP_TO = 30;
const MAX_DEPTH = 5;

/** @type {View} */
export function review(signal, chat, firstPath) {
  const route = path`workspaces/${chat}/changes`;
  const [unchosen, toggled] = [new Set(), new Set()];
  const [pagedTree, pagedCautions] = [pager(200), pager(20)];
  let [openPath, warning] = [firstPath ?? "", ""];

  // Never loaded again unasked: what is applied is what this listing showed.
  const listing = new Live(signal, async () => {
    /** @type {Schemas["sandward.master.v1.ListChangesResponse"]} */
    const found = await list(
      route,
      "changes",
      { query: { omitDiffs: true, withFingerprints: true }, signal },
      MAX_CHANGES,
    );
    const cautions = found.changes.filter((change) => change.caution);
    if (!found.changes.some((change) => change.path === openPath)) {
      openPath = (cautions[0] ?? found.changes.find((change) => !isFolder(change)))?.path ?? "";
    }
    queueMicrotask(() => setTimeout(() => opened.refresh()));
    const twin = found.changes.length > new Set(found.changes.map((change) => change.path)).size;
    return { ...found, cautions, twin, root: treeOf(found.changes) };
  });

  const opened = new Live(signal, async () => {
    const listed = listing.value?.changes.find((change) => change.path === openPath);
    if (!listed) return { path: "", draw: () => null };
    // The folders above it may come too.
    const query = { paths: listed.path, withFingerprints: true, pageSize: listed.path.split("/").length };
    /** @type {Change[]} */
    const changes = (await get(route, { query, signal })).changes;
    const same = changes.find((change) => change.fingerprint === listed.fingerprint);
    const stale = () =>
      notice("warn", h("span", {}, "This file has changed since the list was made."), button("Load again", reload));
    return { path: listed.path, draw: same ? changeCard(same) : stale };
  });

  function reload() {
    listing.value = undefined;
    opened.value = undefined;
    listing.refresh();
  }

  /** @param {Change} change */
  function open(change) {
    openPath = change.path;
    history.replaceState(null, "", href("sandboxes", chat, "review", openPath));
    opened.refresh();
    document.querySelector(".reading")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Branch} root */
  async function apply(root) {
    const shown = (listing.value?.changes ?? []).filter((change) => !unchosen.has(change.path));
    const shownFingerprints = shown.map((change) => change.fingerprint);
    const request = { paths: chosenPaths(root, unchosen), shownFingerprints, requester: person() };
    /** Only `review: git` can merge. Without it, the refusal that helps is the one that names the conflict.
     * @param {boolean} merge @returns {Promise<Ticket>} */
    const propose = (merge) =>
      post(`${route}:apply`, { ...request, merge }).catch((error) =>
        merge && error.reason === "WRONG_STATE" ? propose(false) : Promise.reject(error),
      );
    try {
      go("inbox", "ticket", (await propose(shown.some((change) => change.conflict))).ticketId);
    } catch (error) {
      if (!(error instanceof ApiError && error.reason === "CHANGE_NOT_SHOWN")) throw error;
      warning = `Nothing was applied: ${error.message}. The list is now current, so look again.`;
      reload();
    }
  }

  /** @param {Branch} root @param {number} chosen */
  async function discard(root, chosen) {
    const batches = inBatches(listedPaths(root, unchosen));
    const why =
      "Later changes to the same paths go too, as does all that is in a new or changed folder. " +
      "The real folder stays as it is, and the sandbox may restart.";
    if (!(await ask(`Discard ${count(chosen, "change")}?`, "Discard", h("p", {}, why)))) return;
    try {
      for (const paths of batches) await post(`${route}:discard`, { paths });
      say(`Discarded ${count(chosen, "change")}.`);
    } finally {
      reload();
    }
  }

  /** @param {Change[]} changes @param {string} name */
  function chooser(changes, name) {
    const left = changes.filter((change) => unchosen.has(change.path)).length;
    const onchange = () => {
      for (const change of changes) left ? unchosen.delete(change.path) : unchosen.add(change.path);
      redraw();
    };
    const state = { checked: !left, indeterminate: left > 0 && left < changes.length };
    return may("steer") && h("input", { type: "checkbox", "aria-label": `Choose ${name}`, onchange, ...state });
  }

  /** What replaced a folder is chosen with the files that it deletes.
   * @param {Change} change @param {string} name @param {Branch} branch */
  const file = (change, name, branch) => [
    chooser(branch.all, change.path),
    button([kindMark(change), code(name), change.conflict && badge("host too", "bad")], () => open(change), {
      class: "entry",
      "aria-current": change.path === openPath,
    }),
  ];

  /** @param {Branch} folder */
  const isOpen = (folder) => folder.all.length <= OPEN_UP_TO !== toggled.has(folder.path);

  /** @param {{branch: Branch, depth: number}} row */
  function treeRow({ branch, depth }) {
    const { change } = branch;
    const toggle = () => toggled.delete(branch.path) || toggled.add(branch.path);
    const label = [
      h("span.twist", {}),
      code(`${branch.name}/`),
      h("span.muted", {}, branch.all.length.toLocaleString("en")),
    ];
    return h(
      "li",
      { key: branch.path, "data-depth": Math.min(depth, MAX_DEPTH) },
      branch.below.size > 0
        ? [
            chooser(branch.all, branch.path),
            button(label, toggle, { class: "entry", "aria-expanded": isOpen(branch) }),
            change?.kind === "KIND_MODIFIED" &&
              button(isFolder(change) ? "New mode" : "Replaced", () => open(change), { class: "quiet" }),
          ]
        : change && file(change, branch.name + (isFolder(change) ? "/" : ""), branch),
    );
  }

  return () => [
    warning && notice("warn", warning),
    loaded(listing, ({ root, cautions, twin, ignoredFiles, refsChanged, nextPageToken }) => {
      const again = button("Load again", reload, { class: "quiet" });
      const leftOut =
        (Number(ignoredFiles) > 0 || refsChanged) &&
        notice(
          "",
          h(
            "span",
            {},
            Number(ignoredFiles) > 0 && "Files that git ignores are left out. ",
            refsChanged && [
              "The sandbox's commits are not listed: ",
              code("sandward changes --branch"),
              " brings them.",
            ],
          ),
        );
      if (!root.all.length)
        return [
          leftOut,
          empty(
            "No staged changes",
            "With ",
            code("--staged"),
            " or ",
            code("--dev"),
            ", what a sandbox changes waits here for review.",
          ),
          h("p.more", {}, again),
        ];
      const chosen = root.all.filter((change) => !unchosen.has(change.path)).length;
      const disabled = !chosen;
      return [
        nextPageToken && notice("warn", `Only the first ${count(root.all.length, "change")} are listed.`),
        twin && notice("warn", "Two files' names read the same, so only one is shown here. The ticket shows both."),
        leftOut,
        h(
          "div.toolbar",
          {},
          h(
            "label.check",
            {},
            chooser(root.all, "all"),
            h("span", {}, may("steer") && `${chosen.toLocaleString("en")} of `, count(root.all.length, "change")),
          ),
          h(
            "div.buttons",
            {},
            again,
            may("steer") && [
              button("Discard…", () => discard(root, chosen), { disabled }),
              button("Apply…", () => apply(root), { disabled, class: "primary" }),
            ],
          ),
        ),
        h(
          "div.review",
          {},
          h(
            "div.tree",
            {},
            cautions.length > 0 && [
              h("h2.caution", {}, "May run on the host"),
              pagedCautions(cautions, (shown) =>
                h(
                  "ul.cautions",
                  {},
                  shown.map((change) =>
                    h("li", { key: change.path }, file(change, change.path, branchAt(root, change.path))),
                  ),
                ),
              ),
            ],
            h("h2", {}, "All changes"),
            pagedTree(unfolded(root, isOpen), (shown) => h("ul.all", {}, shown.map(treeRow))),
          ),
          h(
            "div.reading",
            {},
            loaded(opened, (each) => (each.path === openPath ? each.draw() : h("p.muted", {}, "Loading…"))),
          ),
        ),
      ];
    }),
  ];
}
