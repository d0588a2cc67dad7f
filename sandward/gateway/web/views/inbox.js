// All that waits for a person, the most urgent first, beside the one that is open.

import { h } from "../dom.js";
import { asText, cut, secondsUntil, span } from "../format.js";
import { badge, code, empty, heading, href, pager, riskBadge } from "../ui.js";
import { tasks, tickets, waiting } from "../waiting.js";
import { taskView } from "./task.js";
import { reasonOf, summaryOf, ticketView } from "./ticket.js";

const SOON_SECONDS = 120;
const paged = pager();

/** @typedef {{path: string[], rank: number, deadline: string, since: string, draw: Draw}} Item */

/** @param {string} deadline */
const timeLeft = (deadline) =>
  h("span.left", { class: secondsUntil(deadline) < SOON_SECONDS && "soon" }, `${span(secondsUntil(deadline))} left`);

/** @param {Content} kind @param {Content} what @param {string} why @param {Ticket | Task} item @param {string} deadline */
const row = (kind, what, why, item, deadline) => [
  h("span.line", {}, kind, h("span.what", {}, what)),
  h("span.why", {}, cut(why)),
  h(
    "span.line.muted",
    {},
    h(
      "span.what",
      {},
      h("bdi", {}, cut(item.requester)),
      item.requester && item.chatId && " · ",
      h("bdi", {}, cut(item.chatId)),
    ),
    deadline ? timeLeft(deadline) : h("span.left", {}, `waiting ${span(-secondsUntil(item.createTime))}`),
  ),
];

/** @param {Ticket} ticket @returns {Item} */
function ticketItem(ticket) {
  const risk = ticket.action?.verdict?.finding?.risk ?? "";
  const kind = ticket.changes ? badge("changes") : ticket.action.request ? badge("network") : riskBadge(risk);
  const what = cut(summaryOf(ticket));
  return {
    path: ["inbox", "ticket", ticket.ticketId],
    rank: risk === "RISK_P0" ? 0 : 1,
    deadline: ticket.expireTime,
    since: ticket.createTime,
    draw: () => row(kind, ticket.changes ? what : code(what), reasonOf(ticket), ticket, ticket.expireTime),
  };
}

/** @param {Task} task @returns {Item} */
function taskItem(task) {
  const why = task.unansweredTime
    ? (task.messages.at(-1)?.text ?? task.history.at(-1)?.error)
    : "Waiting for the requester";
  return {
    path: ["inbox", "task", task.taskId],
    rank: task.unansweredTime ? 1 : 2,
    deadline: task.deadlineTime,
    since: task.createTime,
    draw: () => row(badge("task"), cut(asText(task.input)), why ?? "", task, task.deadlineTime),
  };
}

/** P0 first; then by the time that is left; last, the tasks in which the next word is the requester's. */
function byUrgency() {
  const end = (/** @type {Item} */ item) => Date.parse(item.deadline) || Number.MAX_SAFE_INTEGER;
  return [...[...tickets.items.values()].map(ticketItem), ...[...tasks.items.values()].map(taskItem)].sort(
    (a, b) => a.rank - b.rank || end(a) - end(b) || Date.parse(a.since) - Date.parse(b.since),
  );
}

/** @type {View} */
export function inbox(signal, kind, id, ...rest) {
  const detail = id ? (kind === "task" ? taskView : ticketView)(signal, id, ...rest) : undefined;
  const isOpen = (/** @type {Item} */ item) => item.path[2] === id;

  /** @param {Item[]} items */
  const links = (items) =>
    h(
      "ul.items",
      {},
      items.map((item) =>
        h("li", { key: item.path[2] }, h("a", { href: href(...item.path), "aria-current": isOpen(item) }, item.draw())),
      ),
    );

  return () => {
    const items = byUrgency();
    const next = !items.some(isOpen) && items[0];
    const nothing = waiting.isLoaded()
      ? empty(
          "Nothing needs you",
          "Held commands, staged changes and tasks that agents can't finish appear here as they come.",
        )
      : h("p.muted", {}, "Loading…");
    return h(
      "div.inbox",
      { class: detail ? "open" : "" },
      h(
        "div.queue",
        {},
        detail ? h("h2.heading", {}, "Inbox") : heading("Inbox"),
        items.length ? paged(items, links) : nothing,
      ),
      detail &&
        h(
          "article.detail",
          { key: id },
          h(
            "p.line",
            {},
            h("a.back", { href: href("inbox") }, "← Inbox"),
            next && h("a.next", { href: href(...next.path) }, "Next →"),
          ),
          detail(),
        ),
    );
  };
}
