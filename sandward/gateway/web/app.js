// The frame around every view, and which view a URL names.

import { post } from "./api.js";
import { h, onRedraw, patch, redraw } from "./dom.js";
import { word } from "./format.js";
import { may, onSessionChange, rename, session, signOut } from "./session.js";
import { ask, button, empty, field, heading, href, notice, say, toast } from "./ui.js";
import { audit } from "./views/audit.js";
import { inbox } from "./views/inbox.js";
import { keys } from "./views/keys.js";
import { overview } from "./views/overview.js";
import { sandboxes } from "./views/sandboxes.js";
import { signInView } from "./views/sign-in.js";
import { taskList } from "./views/tasks.js";
import { waiting } from "./waiting.js";

/** @type {Map<string, {title: string, view: View, needs?: Parameters<typeof may>[0]}>} */
const PAGES = new Map([
  ["inbox", { title: "Inbox", view: inbox }],
  ["sandboxes", { title: "Sandboxes", view: sandboxes, needs: "read" }],
  ["tasks", { title: "Tasks", view: taskList, needs: "read" }],
  ["overview", { title: "Overview", view: overview, needs: "read" }],
  ["audit", { title: "Audit log", view: audit, needs: "audit" }],
  ["keys", { title: "Keys", view: keys, needs: "administer" }],
]);
const THEMES = ["auto", "light", "dark"];
const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let [signedIn, showing] = [new AbortController(), new AbortController()];
let shown = { name: "", address: "", draw: /** @type {Draw} */ (() => null), wantsFocus: false };

function pathParts() {
  try {
    return location.hash.replace(/^#\/?/, "").split("/").map(decodeURIComponent);
  } catch {
    return ["?"];
  }
}

/** @param {string} name @returns {View} */
function viewOf(name) {
  const page = PAGES.get(name);
  if (!session.current || name === "sign-in") return signInView;
  if (page && (!page.needs || may(page.needs))) return page.view;
  const why = page ? "This key's roles don't cover this page." : "There is no such page.";
  return () => () => [
    heading(page?.title ?? "Not found"),
    empty(why, h("a", { href: href("inbox") }, "Go to the inbox")),
  ];
}

function route() {
  showing.abort();
  showing = new AbortController();
  const [first, ...rest] = pathParts();
  const name = first || "inbox";
  if (toast.isError) say("");
  shown = {
    name,
    address: location.hash, // A view may amend its address, and must keep its focus when it does.
    draw: viewOf(name)(showing.signal, ...(session.current || name === "sign-in" ? rest : [])),
    wantsFocus: !!shown.name,
  };
  draw();
}

function start() {
  signedIn.abort();
  signedIn = new AbortController();
  if (session.current) waiting.follow(signedIn.signal);
  route();
}

const theme = () => localStorage.getItem("sandward.theme") ?? "auto";

/** A sign-in link gives none. @param {string} value */
async function askName(value) {
  const input = h("input", { name: "person", maxlength: 128, value });
  const data = await ask("Your name", "Save", field("It is recorded with your decisions", input));
  if (data) rename(String(data.get("person")).trim());
}

/** @param {NonNullable<typeof session.current>} current */
function sidebar({ key, person }) {
  const links = [...PAGES]
    .filter(([, page]) => !page.needs || may(page.needs))
    .map(([name, { title }]) =>
      h(
        "a",
        { href: href(name), "aria-current": name === shown.name ? "page" : undefined },
        title,
        name === "inbox" && waiting.count() > 0 && h("span.count", {}, waiting.count()),
      ),
    );
  const nextTheme = THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length];
  return h(
    "header.side",
    {},
    button("Skip to the content", () => root.querySelector("main")?.focus(), { class: "skip" }),
    h("div.brand", {}, h("img", { src: "icon.svg", alt: "" }), "Sandward"),
    h("nav", { "aria-label": "Pages" }, links),
    h(
      "div.account",
      {},
      h(
        "p",
        {},
        h("strong", {}, person || key.name),
        h("span.muted", {}, `${key.tenant} · ${key.roles.map(word).join(", ")}`),
      ),
      button(`Theme: ${theme()}`, () => localStorage.setItem("sandward.theme", nextTheme), { class: "quiet" }),
      button("Name…", () => askName(person), { class: "quiet" }),
      button("Sign out", endSession, { class: "quiet" }),
    ),
  );
}

/** The browser forgets it at once, whether or not the master can be told. */
async function endSession() {
  const ending = post("sessions:end", {}, { token: session.current?.token });
  signOut();
  await ending.catch((error) => {
    if (error.status === "UNAUTHENTICATED") return;
    say("This browser forgot its session, but the master could not end it. It ends within twelve hours.", true);
  });
}

function draw() {
  const current = shown.name === "sign-in" ? null : session.current;
  const count = current && waiting.count() ? `(${waiting.count()}) ` : "";
  document.title = `${count}${(current && PAGES.get(shown.name)?.title) || "Console"} · Sandward`;
  document.documentElement.dataset.theme = theme();
  const lost = current && waiting.problem();
  const focused = document.activeElement;
  patch(root, [
    current && sidebar(current),
    h(
      "main",
      { tabindex: -1 },
      lost && notice("bad", `Not connected, so this page may be out of date. Trying again. (${lost})`),
      h(
        "div.page",
        { key: shown.name === "inbox" && current ? "inbox" : `${!current} ${shown.address}` },
        shown.draw(),
      ),
    ),
    h(
      "div.toasts",
      { role: "status" },
      toast.text &&
        Date.now() < toast.until &&
        h(
          "div.toast",
          { class: toast.isError && "bad" },
          h("span", {}, toast.text),
          button("Dismiss", () => say(""), { class: "quiet" }),
        ),
    ),
  ]);
  const title = /** @type {HTMLElement | undefined} */ ([...root.querySelectorAll("h1")].at(-1));
  if (shown.wantsFocus && title) {
    shown.wantsFocus = false;
    title.focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (focused && !focused.isConnected) title?.focus({ preventScroll: true });
}

onRedraw(draw);
onSessionChange(start);
addEventListener("hashchange", route);
setInterval(() => document.hidden || redraw(), 1000); // For the times that count down.
start();
