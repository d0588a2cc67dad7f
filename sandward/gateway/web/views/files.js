// A sandbox's files, a folder at a time.

import { download, list, path } from "../api.js";
import { h } from "../dom.js";
import { size } from "../format.js";
import { Live } from "../live.js";
import { button, code, empty, loaded, notice, pager, table, when } from "../ui.js";

const MAX_LISTED = 10_000;

/** @param {AbortSignal} signal @param {import("../leases.js").Access} access
 * @param {string} folder @param {(folder: string) => string} linkTo @returns {Draw} */
export function fileBrowser(signal, access, folder, linkTo) {
  const paged = pager(200);
  /** @type {Live<Schemas["sandward.agent.v1.ListFilesResponse"]>} */
  const live = new Live(
    signal,
    () =>
      access.use((token, chat) =>
        list(path`sandboxes/${chat}/files`, "files", { query: { path: folder }, token, signal }, MAX_LISTED),
      ),
    10,
  );

  /** @param {FileInfo} file */
  function row(file) {
    const name = file.path.split("/").at(-1) ?? "";
    const isFolder = file.type === "TYPE_DIRECTORY";
    const [method, saved] = isFolder ? ["readFolder", `${name}.tar`] : ["read", name];
    const save = () =>
      access.use((token, chat) =>
        download(path`sandboxes/${chat}/files:${method}`, saved, { query: { path: file.path }, token }),
      );
    return {
      key: file.path,
      cells: [
        [
          isFolder || file.linkTarget
            ? h("a", { href: linkTo(file.path) }, code(isFolder ? `${name}/` : name))
            : code(name),
          file.linkTarget && [" → ", code(file.linkTarget)],
        ],
        file.type === "TYPE_FILE" && size(file.size),
        file.modifyTime && when(file.modifyTime),
        (isFolder || file.type === "TYPE_FILE") &&
          button("Download", save, { class: "quiet", "aria-label": `Download ${name}` }),
      ],
    };
  }

  return () =>
    loaded(live, ({ root, files, nextPageToken }) => {
      const names = root.path.split("/").filter(Boolean);
      const crumbs = names.map((name, at) =>
        h("a", { href: linkTo(`/${names.slice(0, at + 1).join("/")}`) }, code(name)),
      );
      const sorted = files.toSorted(
        (a, b) => Number(b.type === "TYPE_DIRECTORY") - Number(a.type === "TYPE_DIRECTORY"),
      );
      return [
        h("nav.crumbs", { "aria-label": "Folders above" }, h("a", { href: linkTo("/") }, "Root"), crumbs),
        nextPageToken && notice("warn", "This folder has more entries than are listed."),
        files.length
          ? paged(sorted, (shown) => table(["Name", "Size", "Changed", "Save"], shown.map(row)))
          : empty("This folder is empty", "What the sandbox writes here will appear."),
      ];
    });
}
