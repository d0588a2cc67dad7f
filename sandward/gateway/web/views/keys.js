// The tenant's API keys.

import { list, path, post } from "../api.js";
import { h } from "../dom.js";
import { word } from "../format.js";
import { Live } from "../live.js";
import {
  ask,
  badge,
  button,
  checkbox,
  code,
  field,
  form,
  heading,
  loaded,
  notice,
  pager,
  say,
  section,
  submit,
  table,
  when,
} from "../ui.js";

const ROLES = {
  ROLE_SERVICE: "service: uses sandboxes and submits tasks",
  ROLE_OPERATOR: "operator: decides tickets and settles tasks",
  ROLE_ADMIN: "admin: any policy, and keys",
  ROLE_VIEWER: "viewer: only reads",
  ROLE_REVIEWER: "reviewer: a model that explains tickets",
};

/** @type {View} */
export function keys(signal) {
  /** @type {Live<{keys: Key[]}>} */
  const live = new Live(signal, () => list("keys", "keys", { signal }), 15);
  const paged = pager();
  /** @type {Key | undefined} */
  let made;

  /** @param {FormData} data @param {string} _ @param {HTMLFormElement} box */
  async function create(data, _, box) {
    made = await post("keys", { name: String(data.get("name")).trim(), roles: data.getAll("roles") });
    box.reset();
    live.refresh();
  }

  /** @param {Key} key */
  async function revoke(key) {
    if (
      !(await ask(
        "Revoke this key?",
        "Revoke",
        h("p", {}, code(key.name), " stops working at once, with its sessions and leases."),
      ))
    )
      return;
    await post(path`keys/${key.keyId}:revoke`);
    say("The key was revoked.");
    live.refresh();
  }

  /** @param {Key} key */
  const row = (key) => ({
    key: key.keyId,
    cells: [
      h("bdi", {}, key.name),
      key.roles.map((role) => badge(word(role))),
      when(key.createTime),
      key.name !== "first" &&
        button("Revoke", () => revoke(key), { class: "quiet", "aria-label": `Revoke ${key.name}` }),
    ],
  });

  return () => [
    heading("Keys"),
    loaded(live, (all) => paged(all.keys, (shown) => table(["Name", "Roles", "Created", "Revoke"], shown.map(row)))),
    section(
      "A new key",
      made &&
        notice(
          "good",
          h("span", {}, "Copy the token of ", h("bdi", {}, made.name), " now. It can't be shown again."),
          h("p", {}, h("code.token", {}, made.token)),
        ),
      form(
        "form.card.stack.narrow",
        create,
        field("Name", h("input", { name: "name", required: true, maxlength: 128, autocomplete: "off" })),
        h(
          "fieldset",
          {},
          h("legend", {}, "Roles"),
          Object.entries(ROLES).map(([value, label]) => checkbox(label, { name: "roles", value })),
        ),
        h("div.buttons", {}, submit("Make the key", "", "primary")),
      ),
    ),
  ];
}
