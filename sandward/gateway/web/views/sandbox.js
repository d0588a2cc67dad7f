// One chat's sandbox: its controls, and the tabs below them.

import { ApiError, call, get, path, post } from "../api.js";
import { block, h } from "../dom.js";
import { secondsUntil, size, span } from "../format.js";
import { reading } from "../leases.js";
import { Live } from "../live.js";
import { may } from "../session.js";
import {
  ask,
  badge,
  button,
  code,
  empty,
  facts,
  go,
  heading,
  href,
  loaded,
  notice,
  say,
  section,
  stateBadge,
  when,
} from "../ui.js";
import { fileBrowser } from "./files.js";
import { review } from "./review.js";
import { timeline } from "./timeline.js";

/** @typedef {{chat: string, access: import("../leases.js").Access, canEnter: () => boolean}} Inside */

/** @param {string} name @param {string} used @param {string} limit */
const meter = (name, used, limit) =>
  h(
    "div.card",
    {},
    h("span.muted", {}, name),
    h("strong", {}, size(used)),
    h("meter", { value: used, max: limit, "aria-label": name }),
    h("span.muted", {}, `of ${size(limit)}`),
  );

/** As a policy file would have it. @param {Json} value @returns {string[]} */
const asLines = (value) =>
  Object.entries(value).flatMap(([key, each]) => {
    const name = key.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    const inner = each?.values ?? each;
    if (Array.isArray(inner)) return inner.length ? [`${name}: ${JSON.stringify(inner)}`] : [];
    if (typeof inner === "object")
      return asLines(inner).flatMap((line, at) => [...(at ? [] : [`${name}:`]), `  ${line}`]);
    if (inner === "" || /_UNSPECIFIED$/.test(inner)) return [];
    const prefix = `${name.toUpperCase()}_`;
    return [
      `${name}: ${String(inner).startsWith(prefix) ? inner.slice(prefix.length).toLowerCase() : JSON.stringify(inner)}`,
    ];
  });

/** @param {AbortSignal} signal @param {Inside} inside @param {Sandbox} first @param {() => Sandbox | undefined} latest @returns {Draw} */
function details(signal, { chat, access, canEnter }, first, latest) {
  /** @type {Live<Usage | null>} */
  const usage = new Live(
    signal,
    async () => (canEnter() ? access.use((token) => get(path`sandboxes/${chat}/usage`, { token, signal })) : null),
    3,
  );
  return () => {
    const [sandbox, used] = [latest() ?? first, usage.value];
    return [
      facts({
        Id: code(sandbox.sandboxId),
        Backend: sandbox.backend,
        Agent: sandbox.agentId,
        Workspace: sandbox.volumeHostPath ? code(sandbox.volumeHostPath) : "kept by Sandward",
        Created: when(sandbox.createTime),
        Expires: sandbox.expireTime && `in ${span(secondsUntil(sandbox.expireTime))}`,
        Labels:
          Object.keys(sandbox.labels).length > 0 && Object.entries(sandbox.labels).map((pair) => badge(pair.join("="))),
      }),
      used &&
        section(
          "Usage",
          h(
            "div.cards",
            {},
            meter("Memory", used.memoryBytes, used.memoryLimitBytes),
            meter("Disk", used.diskBytes, used.diskLimitBytes),
            h(
              "div.card",
              {},
              h("span.muted", {}, "CPU time"),
              h("strong", {}, `${Number.parseFloat(used.cpuTime ?? "0").toFixed(1)} s`),
              h("span.muted", {}, `on ${used.cpus} CPUs`),
            ),
          ),
        ),
      section("Policy", block("pre", asLines(sandbox.policy).join("\n"))),
    ];
  };
}

/** @type {View} */
export function sandboxView(signal, chat, tab = "timeline", within = "") {
  const route = path`sandboxes/${chat}`;
  /** @param {unknown} error */
  const noneIfEnded = (error) =>
    error instanceof ApiError && error.reason === "SANDBOX_NOT_FOUND" ? null : Promise.reject(error);
  /** @type {Live<Sandbox | null>} */
  const live = new Live(signal, () => get(route, { signal }).catch(noneIfEnded), 3);
  // A lease would start a sandbox that has stopped, so one is taken only while it runs.
  const inside = { chat, access: reading(chat), canEnter: () => may("work") && live.value?.state === "STATE_RUNNING" };
  /** @type {{draw: Draw, state: string | undefined, ending: AbortController} | undefined} */
  let body;

  /** @param {AbortSignal} until @param {Sandbox | null} sandbox @returns {Draw} */
  function openTab(until, sandbox) {
    if (tab === "review") return review(until, chat, within);
    if (tab === "details" && sandbox) return details(until, inside, sandbox, () => live.value ?? undefined);
    if (tab !== "files") return timeline(until, inside, within);
    if (inside.canEnter())
      return fileBrowser(until, inside.access, within, (folder) => href("sandboxes", chat, "files", folder));
    return () =>
      empty(
        "Its files can't be read now",
        may("work") ? "Start or resume the sandbox first." : "That needs the service or admin role.",
      );
  }

  /** @param {string} label @param {string} verb */
  const control = (label, verb, warning = "") =>
    button(label, async () => {
      if (warning && !(await ask(`${label} this sandbox?`, label, h("p", {}, warning)))) return;
      live.value = await post(`${route}:${verb}`);
    });

  async function remove() {
    if (
      !(await ask(
        "Remove this sandbox?",
        "Remove",
        h("p", {}, "Its processes and leases end. Its files stay for the chat's next sandbox."),
      ))
    )
      return;
    await call("DELETE", route);
    say("The sandbox was removed.");
    go("sandboxes");
  }

  /** @param {Sandbox} sandbox */
  const controls = ({ state }) => [
    state === "STATE_RUNNING" && control("Pause", "pause"),
    state === "STATE_PAUSED" && control("Resume", "resume"),
    (state === "STATE_STOPPED" || state === "STATE_PROVISIONED") && control("Start", "start"),
    (state === "STATE_RUNNING" || state === "STATE_PAUSED") &&
      control("Stop", "stop", "Every process in it ends. Its files stay."),
    button("Remove", remove),
  ];

  return () =>
    loaded(live, (sandbox) => {
      // A review must not load again behind its reader's back.
      const state = tab === "review" ? "" : `${sandbox?.sandboxId} ${sandbox?.state}`;
      if (body?.state !== state) {
        body?.ending.abort();
        const ending = new AbortController();
        body = { state, ending, draw: openTab(AbortSignal.any([signal, ending.signal]), sandbox) };
      }
      const tabs = {
        timeline: "Timeline",
        review: "Review",
        files: may("work") && "Files",
        details: sandbox && "Details",
      };
      return [
        heading(
          h("bdi", {}, chat),
          sandbox ? stateBadge(sandbox.state) : badge("no live sandbox"),
          sandbox && may("work") && h("div.buttons", {}, controls(sandbox)),
        ),
        sandbox?.reason && notice("warn", sandbox.reason),
        h(
          "nav.tabs",
          { "aria-label": "Parts of the sandbox" },
          Object.entries(tabs).map(
            ([name, title]) =>
              title &&
              h("a", { href: href("sandboxes", chat, name), "aria-current": name === tab ? "page" : undefined }, title),
          ),
        ),
        body?.draw(),
      ];
    });
}
