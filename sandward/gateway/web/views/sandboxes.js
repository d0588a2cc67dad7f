// The tenant's sandboxes.

import { list } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, secondsUntil, span, word } from "../format.js";
import { Live } from "../live.js";
import { chatLink, checkbox, code, empty, filterBox, heading, loaded, pager, stateBadge, table, when } from "../ui.js";
import { sandboxView } from "./sandbox.js";

const MAX_LISTED = 10_000;

/** @param {Sandbox} sandbox */
const labelsOf = (sandbox) => Object.entries(sandbox.labels).map((pair) => pair.join("="));

/** @param {Sandbox} sandbox */
const row = (sandbox) => ({
  key: sandbox.sandboxId,
  cells: [
    chatLink(sandbox.chatId),
    stateBadge(sandbox.state),
    [sandbox.policy.profile, sandbox.backend].filter(Boolean).join(" · "),
    when(sandbox.createTime),
    sandbox.expireTime ? `in ${span(secondsUntil(sandbox.expireTime))}` : "",
  ],
});

/** @type {View} */
export function sandboxes(signal, chat, ...rest) {
  if (chat) return sandboxView(signal, chat, ...rest);
  let [wanted, showEnded] = ["", false];
  const paged = pager();
  /** @type {Live<Schemas["sandward.master.v1.ListSandboxesResponse"]>} */
  const live = new Live(signal, () => list("sandboxes", "sandboxes", { query: { showEnded }, signal }, MAX_LISTED), 5);
  const onchange = () => {
    showEnded = !showEnded;
    live.refresh();
    redraw();
  };
  /** @param {Sandbox} each */
  const matches = (each) =>
    [each.chatId, each.sandboxId, word(each.state), ...labelsOf(each)].some((text) =>
      text.toLowerCase().includes(wanted),
    );

  return () => [
    heading(
      "Sandboxes",
      live.value &&
        h(
          "span.muted",
          {},
          live.value.nextPageToken && "the first ",
          count(live.value.sandboxes.length, "sandbox").replace(/xs$/, "xes"),
        ),
    ),
    h(
      "div.toolbar",
      {},
      filterBox("Filter by chat, state or label", (text) => (wanted = text)),
      checkbox("Show ended ones", { checked: showEnded, onchange }),
    ),
    loaded(live, (all) => {
      const found = all.sandboxes.filter(matches).reverse();
      if (found.length)
        return paged(found, (shown) => table(["Chat", "State", "Profile", "Created", "Expires"], shown.map(row)));
      return wanted
        ? empty("None matches", "Try fewer letters.")
        : empty("No sandboxes", "Start one with ", code("sandward create my-chat"), ".");
    }),
  ];
}
