// One ticket: all that it would allow, and the decision.

import { ApiError, get, path, post } from "../api.js";
import { block, h } from "../dom.js";
import { count, secondsUntil, size, span, who, word } from "../format.js";
import { Live } from "../live.js";
import { may, person } from "../session.js";
import {
  ask,
  chatLink,
  checkbox,
  code,
  facts,
  field,
  form,
  heading,
  href,
  loaded,
  notice,
  riskBadge,
  section,
  stateBadge,
  submit,
  when,
} from "../ui.js";
import { noteTicket, tickets } from "../waiting.js";
import { changeList } from "./diff.js";

/** @param {Ticket["changes"]} held */
const total = (held) => held.added + held.modified + held.deleted;

/** @param {Ticket} ticket */
export function summaryOf({ action, changes }) {
  if (changes?.branch) return `Branch ${changes.branch}, with ${count(changes.commitCount, "commit")}`;
  if (changes) return `${count(total(changes), "change")} to ${changes.volumeHostPath || "the chat's own folder"}`;
  const { request } = action;
  return request ? `${request.method || "connect"} ${request.destination}${request.path}` : action.command;
}

/** @param {Ticket} ticket */
export function reasonOf({ action, changes }) {
  if (!changes) return action.verdict?.finding?.reason ?? "";
  if (changes.cautions) return `${count(changes.cautions, "file")} may run on the host`;
  return `It writes to the real ${changes.branch ? "repository" : "folder"}`;
}

/** @param {Finding} found @param {string} whole */
const finding = (found, whole) =>
  h(
    "li",
    {},
    riskBadge(found.risk),
    " ",
    found.reason,
    " ",
    h("span.muted", {}, `(${found.rule})`),
    found.words && found.words !== whole && h("div", {}, code(found.words)),
  );

/** @param {Ticket["action"]} action */
function heldAction({ request, verdict, ...action }) {
  const scripts = Object.keys(action.scripts);
  const lines = action.command.split("\n").length;
  // The reasons and the length come first, as blank lines could push a command's end out of sight.
  const title = request ? "Made by, on the sandbox's word" : "The command";
  return [
    verdict?.finding &&
      section(
        "Why it was held",
        h(
          "ul.findings",
          {},
          [verdict.finding, ...verdict.others].map((found) => finding(found, request?.destination ?? action.command)),
          verdict.omitted > 0 && h("li", {}, `and ${verdict.omitted} more`),
        ),
      ),
    request &&
      section(
        request.method ? "The request" : "The connection",
        block("pre.exact", `${request.method} ${request.destination}${request.path}`.trim()),
        request.inner && notice("warn", "This address is on the master's own host or network."),
        request.body && [
          h("p.muted", {}, `The start of its body, which has ${size(request.bodyBytes)}:`),
          block("pre", request.body),
        ],
      ),
    action.command && section(lines > 1 ? `${title}, in ${lines} lines` : title, block("pre.exact", action.command)),
    facts({
      Upstream: request?.upstream,
      Folder: action.cwd && code(action.cwd),
      Shell: action.shell,
      Variables: action.envNames.join(", "),
      "Scripts that it runs": scripts.length > 0 && scripts.map((name) => h("div", {}, code(name))),
    }),
    action.stdin && section("Its input", block("pre.exact", action.stdin)),
  ];
}

/** @param {Ticket} ticket @param {ReturnType<typeof changeList>} drawChanges */
function heldChanges({ changes: held, chatId, state }, drawChanges) {
  const unshown = total(held) - held.changes.length;
  const review =
    state === "STATE_PENDING" &&
    !held.branch &&
    may("read") &&
    h("a", { href: href("sandboxes", chatId, "review") }, "Review all of them");
  return [
    held.warnings.map((warning) => notice("warn", warning)),
    held.restarts && state === "STATE_PENDING" && notice("", "Applying this restarts the sandbox."),
    held.commits.length > 0 &&
      section(
        "Commits",
        h(
          "ul.findings",
          {},
          held.commits.map((each) =>
            h("li", {}, code(each.id.slice(0, 10)), ` ${each.subject} `, h("bdi.muted", {}, each.author)),
          ),
        ),
      ),
    section(
      `${held.added} added, ${held.modified} modified, ${held.deleted} deleted`,
      unshown > 0 && notice("warn", h("span", {}, `${count(unshown, "more change")} can't be shown here.`), review),
      drawChanges(held.changes),
    ),
  ];
}

/** @param {Ticket} ticket @param {boolean} isMine */
function outcome(ticket, isMine) {
  const { decider, changes, comment } = ticket;
  const by = decider ? ` by ${isMine ? "you" : who(decider, ticket.onBehalfOf)}` : "";
  const result = changes?.problem
    ? ` It was not applied: ${changes.problem}`
    : changes?.applied
      ? " The changes were applied."
      : "";
  return notice(
    changes?.problem ? "bad" : ticket.state === "STATE_APPROVED" ? "good" : "",
    h(
      "span",
      {},
      h("strong", {}, `${isMine ? "It was" : "This was already"} ${word(ticket.state)}${by}.`),
      ticket.remembered && " The sandbox won't ask about this again.",
      result,
    ),
    comment && block("p.prose", comment),
  );
}

/** @param {Ticket} ticket */
async function isConfirmed(ticket) {
  const found = ticket.action?.verdict?.finding;
  if (found?.risk !== "RISK_P0") return true;
  const understood = checkbox("I have read it, and know that it can't be undone", { required: true });
  return !!(await ask(
    "Approve a P0?",
    "Approve it",
    h("p", {}, `It ${found.reason}.`),
    h("p", {}, code(found.words)),
    understood,
  ));
}

/** @type {View} */
export function ticketView(signal, id) {
  /** @type {Live<Ticket>} */
  const live = new Live(signal, () => get(path`tickets/${id}`, { signal }), 5);
  const drawChanges = changeList();
  let isMine = false;
  let streamed = tickets.items.get(id);

  /** @param {Ticket} ticket @param {FormData} data @param {string} decision */
  async function decide(ticket, data, decision) {
    const approves = decision === "STATE_APPROVED";
    if (approves && !(await isConfirmed(ticket))) return;
    const answer = {
      decision,
      comment: data.get("comment"),
      remember: approves && data.has("remember"),
      onBehalfOf: person(),
    };
    isMine = true;
    try {
      live.value = await post(path`tickets/${id}:decide`, answer);
      if (live.value) noteTicket(live.value);
    } catch (error) {
      isMine = false;
      const reason = error instanceof ApiError && error.reason;
      if (reason === "SELF_APPROVAL" && !person())
        throw new Error("An approval must name its person here. Press “Name…”, then approve again.");
      if (reason !== "TICKET_CLOSED") throw error;
    } finally {
      live.refresh();
    }
    document.querySelector("h1")?.focus();
  }

  /** @param {Ticket} ticket */
  function decision(ticket) {
    if (!may("decide")) return notice("", "Only a key with the operator role can decide this.");
    const subject = ticket.action?.request ? "host" : "rule";
    return form(
      "form.decision",
      (data, pressed) => decide(ticket, data, pressed),
      // Not an input, in which Enter would press the first button.
      field("Comment (a rejection's goes to the agent)", h("textarea", { name: "comment", rows: 1, maxlength: 2000 })),
      h(
        "div.buttons",
        {},
        ticket.action &&
          !ticket.action.request?.upstream &&
          checkbox(`Remember this ${subject} for the sandbox's life`, {
            name: "remember",
            onkeydown: (/** @type {KeyboardEvent} */ event) => event.key !== "Enter",
          }),
        submit("Reject", "STATE_REJECTED"),
        submit(ticket.changes ? "Approve and apply" : "Approve", "STATE_APPROVED", "primary"),
      ),
    );
  }

  return () => {
    if (streamed !== tickets.items.get(id)) live.refresh();
    streamed = tickets.items.get(id);
    return loaded(live, (ticket) => {
      const isPending = ticket.state === "STATE_PENDING";
      const title = ticket.changes
        ? summaryOf(ticket)
        : ticket.action.request
          ? "A request to another machine"
          : "A held command";
      return [
        heading(title, stateBadge(ticket.state)),
        !isPending && outcome(ticket, isMine),
        facts({
          "Asked by": ticket.requester || "nobody named",
          Chat: may("read") ? chatLink(ticket.chatId) : ticket.chatId,
          Opened: when(ticket.createTime),
          "Rejected if unanswered": isPending && `in ${span(secondsUntil(ticket.expireTime))}`,
        }),
        ticket.changes ? heldChanges(ticket, drawChanges) : heldAction(ticket.action),
        ticket.explanation &&
          section(
            "A model's explanation",
            block("p.prose", ticket.explanation.text),
            h("p.muted", {}, `By ${ticket.explanation.model}. It may be wrong, or misled by the command.`),
          ),
        isPending && decision(ticket),
      ];
    });
  };
}
