// The tenant's tasks, by state.

import { list } from "../api.js";
import { h } from "../dom.js";
import { asText, cut } from "../format.js";
import { Live } from "../live.js";
import { code, empty, heading, href, loaded, notice, pager, stateBadge, table, when } from "../ui.js";

const MAX_LISTED = 500;
const STATES = new Map([
  ["human_working", "With a person"],
  ["agent_working", "With an agent"],
  ["completed", "Completed"],
  ["failed", "Failed"],
  ["cancelled", "Cancelled"],
]);

/** @param {Task} task */
const row = (task) => ({
  key: task.taskId,
  cells: [
    h("a", { href: href("inbox", "task", task.taskId) }, cut(asText(task.input)) || task.taskId),
    stateBadge(task.state),
    h("bdi.prose", {}, task.requester),
    h("bdi.prose", {}, task.chatId),
    when(task.createTime),
  ],
});

/** @type {View} */
export function taskList(signal, state = "human_working") {
  const paged = pager();
  const query = { states: `STATE_${state.toUpperCase()}`, newestFirst: true };
  /** @type {Live<Schemas["sandward.escalation.v1.ListTasksResponse"]>} */
  const live = new Live(signal, () => list("tasks", "tasks", { query, signal }, MAX_LISTED), 10);
  const tabs = [...STATES].map(([name, title]) =>
    h("a", { href: href("tasks", name), "aria-current": name === state ? "page" : undefined }, title),
  );
  return () => [
    heading("Tasks"),
    h("nav.tabs", { "aria-label": "States" }, tabs),
    loaded(live, ({ tasks, nextPageToken }) => [
      nextPageToken &&
        notice("", h("span", {}, `These are the newest ${tasks.length}. `, code("sandward task list"), " has all.")),
      tasks.length
        ? paged(tasks, (shown) => table(["Task", "State", "Asked by", "Chat", "Submitted"], shown.map(row)))
        : empty("No such tasks", "A bot, a service or ", code("sandward task submit"), " brings one."),
    ]),
  ];
}
