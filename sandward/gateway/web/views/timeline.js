// What was done in a chat's sandbox, newest first: its actions, and the checkpoints that they left.

import { ApiError, get, list, path, post } from "../api.js";
import { block, h } from "../dom.js";
import { count, cut, word } from "../format.js";
import { executing } from "../leases.js";
import { Live } from "../live.js";
import { may, person } from "../session.js";
import {
  ask,
  badge,
  button,
  code,
  empty,
  field,
  form,
  go,
  href,
  loaded,
  pager,
  riskBadge,
  say,
  submit,
  when,
} from "../ui.js";
import { changeList } from "./diff.js";
import { output } from "./output.js";

/** @typedef {{id: string, time: string, summary: string, risk?: string, verdict?: string, status?: string,
 *   message?: string, ticket?: string, action?: Action, checkpoint?: Checkpoint, from?: Checkpoint}} Entry */

/** @param {string} outcome @param {unknown} exitCode */
const ending = (outcome, exitCode) => (outcome === "exited" ? `exit ${exitCode}` : outcome.replaceAll("_", " "));

/** @param {Checkpoint} checkpoint */
function nameOf({ cause, name, summary }) {
  if (cause === "CAUSE_FOUND") return "The files as they were found";
  return name ? `Checkpoint “${name}”` : summary || "A checkpoint";
}

/** The sandbox forgets its actions when it stops, and not every role may ask it. The audit log has the rest.
 * @param {AuditRecord[]} records @param {Action[]} actions @param {Checkpoint[]} checkpoints */
function entriesOf(records, actions, checkpoints) {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  for (const { actionId: id, kind, time, details } of records.toReversed()) {
    const verdict = [details.decision, details.rule].filter(Boolean).join(" · ");
    if (kind === "verdict")
      entries.set(id, {
        id,
        time,
        summary: details.command ?? "(erased)",
        risk: details.class,
        verdict,
        ticket: details.ticket,
      });
    const entry = entries.get(id);
    if (kind === "outcome" && entry)
      Object.assign(entry, { status: ending(details.outcome, details.exit_code), message: details.message });
  }
  for (const action of actions) {
    const { actionId: id, result, verdict } = action;
    entries.set(id, {
      id,
      action,
      time: action.createTime,
      summary: action.summary,
      risk: verdict?.finding?.risk,
      verdict: verdict && [word(verdict.decision), verdict.finding?.reason].filter(Boolean).join(" · "),
      status: result ? ending(word(result.outcome), result.exitCode) : word(action.state),
      message: result?.message,
      ticket: action.ticketId,
    });
  }
  let later = Number.POSITIVE_INFINITY;
  for (const checkpoint of checkpoints.toReversed()) {
    const { checkpointId: id, actionId, createTime } = checkpoint;
    const entry = checkpoint.cause !== "CAUSE_FOUND" && entries.get(actionId);
    // The files are found once an action has been proposed, but it runs on what was found.
    const time = new Date(Math.min(Date.parse(createTime), later - 1)).toISOString();
    if (entry && !entry.checkpoint) entry.checkpoint = checkpoint;
    else entries.set(id, { id, time, summary: nameOf(checkpoint), checkpoint });
    later = Date.parse(entry ? entry.time : time);
  }
  const sorted = [...entries.values()].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  sorted.forEach((entry, at) => {
    entry.from = entry.checkpoint ?? sorted[at - 1]?.from;
  });
  return sorted.reverse();
}

/** @param {string} status */
const statusBadge = (status) =>
  badge(
    status,
    status === "exit 0" ? "good" : /^(executing|pending|proposed|evaluating|approved)/.test(status) ? "warn" : "bad",
  );

/** @param {AbortSignal} signal @param {import("./sandbox.js").Inside} inside @param {string} firstOpen @returns {Draw} */
export function timeline(signal, inside, firstOpen) {
  const { chat, access, canEnter } = inside;
  const [paged, runner] = [pager(50), executing(chat)];
  const workspace = path`workspaces/${chat}`;
  /** @type {{id: string, ending: AbortController, output?: Draw, changes?: Draw}} */
  let open = { id: firstOpen, ending: new AbortController() };

  /** @param {unknown} error */
  const noneIfMissing = (error) =>
    error instanceof ApiError && error.status === "NOT_FOUND" ? { checkpoints: [] } : Promise.reject(error);
  const live = new Live(
    signal,
    async () => {
      const [log, known, stored] = await Promise.all([
        may("audit")
          ? get("auditRecords", { query: { chatId: chat, newestFirst: true, pageSize: 250 }, signal })
          : { records: [] },
        canEnter()
          ? access.use((token) => list(path`sandboxes/${chat}/actions`, "actions", { token, signal }))
          : { actions: [] },
        list(`${workspace}/checkpoints`, "checkpoints", { signal }).catch(noneIfMissing),
      ]);
      return entriesOf(log.records, known.actions, stored.checkpoints);
    },
    2,
  );

  /** One at a time, as each holds a connection. @param {string} id */
  function unfold(id) {
    open.ending.abort();
    open = { id, ending: new AbortController() };
    history.replaceState(null, "", href("sandboxes", chat, "timeline", id));
  }

  /** @param {FormData} data @param {string} _ @param {HTMLFormElement} box */
  async function run(data, _, box) {
    const request = { command: { script: data.get("script") }, yieldAfter: "0s" };
    const report = await runner.use((token) => post(path`sandboxes/${chat}/actions:run`, request, { token }));
    if (signal.aborted) return; // The address is another page's by now.
    box.reset();
    unfold(report.action.actionId);
    live.refresh();
  }

  async function undo(to = "") {
    const why = "A checkpoint is taken first, so this can be undone too.";
    if (
      !(await ask(
        to ? "Restore the files to this point?" : "Undo the last change to files?",
        to ? "Restore" : "Undo",
        h("p", {}, why),
      ))
    )
      return;
    await post(`${workspace}:undo`, { to, requester: person() });
    say(to ? "The files were restored." : "The last change was undone.");
    live.refresh();
  }

  async function fork(checkpoint = "") {
    const data = await ask(
      "Fork into a new chat",
      "Fork",
      field("The new chat's id", h("input", { name: "chat", required: true })),
    );
    if (!data) return;
    const newChatId = String(data.get("chat")).trim();
    await post(path`sandboxes/${chat}:fork`, { newChatId, checkpoint, requester: person() });
    go("sandboxes", newChatId);
  }

  /** @param {AbortSignal} until @param {Checkpoint} checkpoint @returns {Draw} */
  function changesOf(until, { checkpointId }) {
    const [drawChanges, route] = [changeList(), path`workspaces/${chat}/checkpoints/${checkpointId}:diff`];
    const diff = new Live(until, () => get(route, { signal: until }));
    return () =>
      loaded(diff, (page) => [
        drawChanges(page.changes),
        page.nextPageToken && h("p.muted", {}, `Only the first ${page.changes.length} are shown.`),
      ]);
  }

  /** @param {Entry} entry */
  function body({ action, checkpoint, from, ...entry }) {
    const until = AbortSignal.any([signal, open.ending.signal]);
    if (action) open.output ??= output(until, inside, action);
    if (checkpoint) open.changes ??= changesOf(until, checkpoint);
    const kill = () => runner.use((token) => post(path`sandboxes/${chat}/actions/${entry.id}:signal`, {}, { token }));
    const point = checkpoint ? "here" : "the checkpoint before";
    return h(
      "div.stack",
      {},
      entry.summary.length > 80 && block("pre.exact", entry.summary),
      entry.verdict &&
        h(
          "p.muted",
          {},
          `Verdict: ${entry.verdict}. `,
          entry.ticket && h("a", { href: href("inbox", "ticket", entry.ticket) }, "Its ticket"),
        ),
      entry.message && block("p.prose", entry.message),
      open.output?.(),
      open.changes?.(),
      may("work") &&
        h(
          "div.buttons",
          {},
          action && !action.result && button("Kill", kill),
          from && [
            button(`Restore to ${point}`, () => undo(from.checkpointId)),
            button(`Fork from ${point}`, () => fork(from.checkpointId)),
          ],
        ),
    );
  }

  /** @param {Entry} entry */
  function item(entry) {
    const { id, checkpoint: stored } = entry;
    const changed = stored && stored.added + stored.modified + stored.deleted;
    const label = [
      h("span.what", {}, entry.status || entry.verdict ? code(cut(entry.summary)) : cut(entry.summary)),
      h(
        "span.marks",
        {},
        !!changed && badge(count(changed, "file")),
        /P[01]/.test(entry.risk ?? "") && riskBadge(entry.risk ?? ""),
        entry.status && statusBadge(entry.status),
        h("span.muted", {}, when(entry.time)),
      ),
    ];
    return h(
      "li",
      { key: id },
      button(label, () => unfold(open.id === id ? "" : id), { class: "entry", "aria-expanded": open.id === id }),
      open.id === id && body(entry),
    );
  }

  return () => [
    canEnter() &&
      form(
        "form.toolbar",
        run,
        h("input.command", {
          name: "script",
          required: true,
          placeholder: "Run a command",
          "aria-label": "Command",
          autocomplete: "off",
          autocapitalize: "off",
          spellcheck: "false",
        }),
        h(
          "div.buttons",
          {},
          submit("Run", "", "primary"),
          button("Undo", () => undo()),
          button("Fork", () => fork()),
        ),
      ),
    loaded(live, (entries) =>
      entries.length
        ? paged(entries, (shown) => h("ol.timeline", {}, shown.map(item)))
        : empty(
            "Nothing has run here",
            canEnter() ? "Type a command above." : "Commands appear here, with their verdicts.",
          ),
    ),
  ];
}
