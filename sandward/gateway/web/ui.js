// The parts that views share.

import { h, patch, redraw } from "./dom.js";
import { ago, localTime, word } from "./format.js";

/** @param {string[]} parts */
export const href = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** @param {string[]} parts */
export const go = (...parts) => location.assign(href(...parts));

/** @param {string} chat */
export const chatLink = (chat) => h("a", { href: href("sandboxes", chat) }, h("bdi", {}, chat));

/** Shown in the order in which a program reads it, whatever its alphabet. @param {string} text */
export const code = (text) => h("code.exact", {}, text);

/** @param {Content} text */
export const badge = (text, tone = "") => h("span.badge", { class: tone }, text);

/** @type {Record<string, string>} */
const TONES = {
  running: "good",
  approved: "good",
  completed: "good",
  pending: "warn",
  paused: "warn",
  "human working": "warn",
  failed: "bad",
  rejected: "bad",
};

/** @param {string} state */
export const stateBadge = (state) => {
  const name = word(state);
  return badge({ "human working": "with a person", "agent working": "with an agent" }[name] ?? name, TONES[name]);
};

/** @param {string} risk as "RISK_P0" or "P0" */
export const riskBadge = (risk) =>
  /P\d/.test(risk) && badge(risk.slice(-2), { P0: "grave", P1: "warn" }[risk.slice(-2)] ?? "");

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: localTime(time) }, ago(time));

/** Those with no value are left out. @param {Record<string, Content>} entries */
export const facts = (entries) =>
  h(
    "dl.facts",
    {},
    Object.entries(entries).map(
      ([name, value]) => !!value && h("div", { key: name }, h("dt", {}, name), h("dd", {}, value)),
    ),
  );

/** @param {string} title @param {Content[]} content */
export const section = (title, ...content) => h("section", { key: title }, h("h2", {}, title), content);

/** @param {Content} title @param {Content[]} beside */
export const heading = (title, ...beside) => h("header.heading", {}, h("h1", { tabindex: -1 }, title), beside);

/** @param {string} title @param {Content[]} advice */
export const empty = (title, ...advice) => h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));

/** @param {string} tone @param {Content[]} content */
export const notice = (tone, ...content) =>
  h("div.notice", { class: tone, role: tone === "bad" ? "alert" : "status" }, content);

/** @template T @param {import("./live.js").Live<T>} live @param {(value: T) => Content} draw @returns {Content} */
export const loaded = (live, draw) =>
  live.value !== undefined
    ? draw(live.value)
    : live.error
      ? notice(
          "bad",
          h("span", {}, live.error.message),
          button("Try again", () => live.refresh()),
        )
      : h("p.muted", { "aria-busy": true }, "Loading…");

/** @param {string[]} columns @param {{key: string, cells: Content[]}[]} rows */
export const table = (columns, rows) =>
  h(
    "table.rows",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map(({ key, cells }) =>
        h(
          "tr",
          { key },
          cells.map((cell, at) => h("td", { "data-name": columns[at] }, h("div", {}, cell))),
        ),
      ),
    ),
  );

/** @param {string} label @param {Tag} control */
export const field = (label, control) => h("label.field", { key: label }, h("span", {}, label), control);

/** @param {string} label @param {Props} props */
export const checkbox = (label, props) =>
  h("label.check", { key: label }, h("input", { type: "checkbox", ...props }), h("span", {}, label));

/** @param {string} label @param {(text: string) => void} use */
export const filterBox = (label, use) =>
  h("input.filter", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: (/** @type {Event} */ event) => {
      use(/** @type {HTMLInputElement} */ (event.target).value.toLowerCase());
      redraw();
    },
  });

/** Draws a long list a part at a time. */
export function pager(step = 100) {
  let most = step;
  /** @template T @param {T[]} items @param {(shown: T[]) => Content} draw @returns {Content} */
  return (items, draw) => [
    draw(items.slice(0, most)),
    items.length > most &&
      h(
        "p.more",
        {},
        button(`Show more (${(items.length - most).toLocaleString("en")} left)`, () => (most += step)),
      ),
  ];
}

export const toast = { text: "", isError: false, until: 0 };

/** An error stays until it is dismissed. @param {string} text */
export function say(text, isError = false) {
  Object.assign(toast, { text, isError, until: isError ? Number.POSITIVE_INFINITY : Date.now() + 6000 });
  redraw();
}

/** @type {WeakSet<Element>} */
const busy = new WeakSet();

/** Runs it unless its control is still at work, and shows what goes wrong.
 * @param {Element} control @param {() => unknown} work */
async function attempt(control, work) {
  if (busy.has(control)) return;
  busy.add(control);
  control.setAttribute("aria-busy", "true");
  if (toast.isError) say("");
  try {
    await work();
  } catch (error) {
    say(/** @type {Error} */ (error).message, true);
  }
  busy.delete(control);
  control.removeAttribute("aria-busy");
  redraw();
}

/** @param {Content} label @param {() => unknown} work @param {Props} props */
export function button(label, work, props = {}) {
  const onclick = (/** @type {Event} */ event) => attempt(/** @type {Element} */ (event.currentTarget), work);
  return h(
    "button",
    { type: "button", key: typeof label === "string" ? label.split(" ")[0] : "", onclick, ...props },
    label,
  );
}

/** @param {string} label @param {string} value */
export const submit = (label, value = "", tone = "") =>
  h("button", { type: "submit", value, key: value, class: tone }, label);

/** @param {string} selector @param {(data: FormData, pressed: string, form: HTMLFormElement) => unknown} work
 * @param {Content[]} content */
export function form(selector, work, ...content) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const element = /** @type {HTMLFormElement} */ (event.currentTarget);
    const pressed = event.submitter?.getAttribute("value") ?? "";
    void attempt(element, () => work(new FormData(element), pressed, element));
  };
  return h(selector, { onsubmit }, content);
}

/** A second step. The focus starts on Cancel, or a field, so that a doubled keystroke confirms nothing.
 * @param {string} title @param {string} verb @param {Content[]} content @returns {Promise<FormData | undefined>} */
export function ask(title, verb, ...content) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  return new Promise((answer) => {
    const accept = (/** @type {FormData} */ data) => {
      answer(data);
      dialog.close();
    };
    const choices = h(
      "div.buttons",
      {},
      button("Cancel", () => dialog.close()),
      submit(verb, "", "danger"),
    );
    patch(dialog, form("form.stack", accept, h("h2", { id: "question" }, title), content, choices));
    const gone = new AbortController();
    for (const event of ["hashchange", "session"]) addEventListener(event, () => dialog.close(), gone);
    dialog.onclose = () => {
      answer(undefined);
      gone.abort();
      dialog.remove();
    };
    dialog.showModal();
  });
}
