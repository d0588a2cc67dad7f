"""Tickets and tasks as text for an operator. Control characters in them are made visible."""

import json
import posixpath
import stat
import textwrap

from sandward.agent.v1.action_pb2 import Action, Result
from sandward.agent.v1.file_pb2 import FileInfo
from sandward.agent.v1.verdict_pb2 import Finding, HeldAction
from sandward.escalation.v1.task_pb2 import Task, TaskMessage
from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.change_pb2 import Change, HeldChanges
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire.json_values import as_text, from_message
from sandward.wire.text import enum_word, visible, visible_lines

_ERASED = "its chat was erased"


def describe_finding(finding: Finding) -> str:
    return visible(
        f"{enum_word(Risk, finding.risk).upper()}, {finding.rule}: `{finding.words}` {finding.reason}"
    )


def describe_wait(action: Action) -> str:
    finding = describe_finding(action.verdict.finding)
    return f"waiting for approval of ticket {visible(action.ticket_id)} ({finding})"


def describe_action(action: Action) -> str:
    result, state = action.result, enum_word(Action.State, action.state)
    if action.state == Action.STATE_FINISHED:
        exited = result.outcome == Result.OUTCOME_EXITED
        state = f"exit {result.exit_code}" if exited else enum_word(Result.Outcome, result.outcome)
    return visible(f"[{state}] {action.summary}")


def describe_entry(entry: FileInfo) -> str:
    notes: dict[int, str] = {
        FileInfo.TYPE_DIRECTORY: "/",
        FileInfo.TYPE_SYMLINK: f" -> {entry.link_target}",
        FileInfo.TYPE_FILE: f"  ({entry.size} bytes)",
    }
    return visible(posixpath.basename(entry.path) + notes.get(entry.type, ""))


def describe_held(action: HeldAction) -> str:
    request = action.request
    facts = {
        "host": request.destination + " (an inner address)" * request.inner,
        "request": request.upstream
        and f"{request.method} {request.path}, with {request.body_bytes} bytes of body",
        "made by action": action.action_id if action.HasField("request") else "",
        "in": action.cwd,
        "shell": action.shell,
        "variables": ", ".join(action.env_names),
        "scripts": ", ".join(sorted(action.scripts)),
    }
    lines = [f"{name}: {visible(value)}" for name, value in facts.items() if value]
    texts = {"command": action.command, "input": action.stdin, "body": request.body}
    lines += [_quoted(name, text) for name, text in texts.items() if text]
    lines += [describe_finding(each) for each in (action.verdict.finding, *action.verdict.others)]
    lines += [f"and {action.verdict.omitted} more"] if action.verdict.omitted else []
    return "\n".join(lines) + "\n"


def ticket_heading(ticket: Ticket) -> str:
    state = enum_word(Ticket.State, ticket.state) + _by(ticket.decider, ticket.on_behalf_of)
    state += (ticket.comment and f": {ticket.comment}") + " (its rule no longer asks)" * ticket.remembered
    asker = ticket.requester and f", asked for by {ticket.requester},"
    return visible(f"ticket {ticket.ticket_id} of chat {ticket.chat_id}{asker} is {state}")


def describe_ticket(ticket: Ticket) -> str:
    if _is_erased(ticket):
        return f"{ticket_heading(ticket)}\n{_ERASED}\n"
    return f"{ticket_heading(ticket)}\n{describe_subject(ticket)}{describe_explanation(ticket)}"


def describe_subject(ticket: Ticket) -> str:
    return describe_changes(ticket.changes) if ticket.HasField("changes") else describe_held(ticket.action)


def _is_erased(ticket: Ticket) -> bool:
    return not (ticket.action.ByteSize() or ticket.HasField("changes"))


def describe_explanation(ticket: Ticket) -> str:
    if not ticket.HasField("explanation"):
        return ""
    heading = f"a model ({visible(ticket.explanation.model)}), which may be wrong or misled, says"
    return _quoted(heading, ticket.explanation.text) + "\n"


def ticket_summary(ticket: Ticket) -> tuple[str, str, str]:
    """Its class, why it waits, and what for. They are not yet made visible."""
    if _is_erased(ticket):
        return "", _ERASED, ""
    if ticket.HasField("changes"):
        held = ticket.changes
        what = f"make branch {held.branch} in" if held.branch else "apply changes to"
        return "APPLY", _counts(held), f"{what} {held.volume_host_path or 'the workspace'}"
    action, finding = ticket.action, ticket.action.verdict.finding
    what = finding.words if action.HasField("request") else action.command
    return enum_word(Risk, finding.risk).upper(), finding.reason, what


def describe_changes(held: HeldChanges) -> str:
    commits = "1 commit" if held.commit_count == 1 else f"{held.commit_count} commits"
    what = f"branch {held.branch}, with {commits}, in" if held.branch else "changes to"
    lines = [visible(f"{what} {held.volume_host_path or 'the workspace'}: {_counts(held)}")]
    lines += [visible(f"warning: {each}") for each in held.warnings]
    lines += ["applying them restarts the sandbox, if it is running"] * held.restarts
    lines += [visible(f"commit {each.id[:12]} by {each.author}: {each.subject}") for each in held.commits]
    lines += ["applied"] * held.applied + [visible(f"not applied: {held.problem}")] * bool(held.problem)
    for change in held.changes:
        lines.append(change_line(change))
        lines += [_barred(change.diff.expandtabs(4).removesuffix("\n"))] if change.diff else []
    if omitted := held.added + held.modified + held.deleted - len(held.changes):
        lines.append(f"and {omitted} more" + ", which `sandward changes` lists" * (not held.branch))
    return "\n".join(lines) + "\n"


def change_line(change: Change) -> str:
    """As `git status --short` has it, with any warnings."""
    folder = "/" * stat.S_ISDIR(change.new_mode or change.old_mode)
    notes = []
    if change.old_mode and change.new_mode and change.old_mode != change.new_mode:
        notes.append(f"mode {change.old_mode:o} to {change.new_mode:o}")
    if change.caution:
        notes.append(f"caution: {change.caution}")
    if change.conflict:
        notes.append("changed on the host too")
    if change.merged:
        notes.append("merged with the host's edits")
    line = f"{enum_word(Change.Kind, change.kind)[0].upper()} {change.path}{folder}"
    return visible(line + (f"  ({'; '.join(notes)})" if notes else ""))


def _counts(held: HeldChanges) -> str:
    counts = f"{held.added} added, {held.modified} modified, {held.deleted} deleted"
    return counts + (f"; {held.cautions} may run on the host" if held.cautions else "")


def task_heading(task: Task) -> str:
    heading = f"task {task.task_id}" + (task.chat_id and f" of chat {task.chat_id}") + f" is {task.status}"
    with_person = task.state == Task.STATE_HUMAN_WORKING
    heading += _by(task.claimant, task.on_behalf_of) if task.on_behalf_of and not with_person else ""
    heading += task.waiting_for and f", waiting for {task.waiting_for}"
    heading += task.reason and f": {task.reason}"
    if task.claimant and with_person:
        heading += f", claimed{_by(task.claimant, task.on_behalf_of)}"
    return visible(heading)


def describe_message(message: TaskMessage) -> str:
    heading = enum_word(TaskMessage.Kind, message.kind).replace("_", "-")
    sender = message.sender if message.kind != TaskMessage.KIND_FOLLOW_UP else ""
    heading = visible(heading + _by(sender, message.on_behalf_of))
    lines = [_quoted(heading, message.text) if message.text else heading]
    lines += [visible(f"  file: {each.name} ({each.size} bytes)") for each in message.files]
    return "\n".join(lines)


def describe_task(task: Task) -> str:
    facts = {"asked by": task.requester, "step": task.step}
    lines = [task_heading(task), *(f"{name}: {visible(value)}" for name, value in facts.items() if value)]
    lines.append(_quoted("input", as_text(from_message(task.input))))
    for attempt in task.history:
        seconds = (attempt.end_time.ToMilliseconds() - attempt.start_time.ToMilliseconds()) / 1000
        lines.append(
            visible(
                f"{attempt.agent}, attempt {attempt.number}, {seconds:.1f} s: {attempt.error or 'succeeded'}"
            )
        )
        for name, value in from_message(attempt.context).items():
            text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
            lines += [_barred(f"{name}: {text.rstrip()}")] if text else []
    lines += map(describe_message, task.messages)
    if task.HasField("result"):
        lines.append(_quoted("result", as_text(from_message(task.result))))
    return "\n".join(lines) + "\n"


def _by(key: str, person: str) -> str:
    return (key and f" by {key}") + (person and f" for {person}")


def _quoted(name: str, text: str) -> str:
    return f"{name}:\n{_barred(text)}"


def _barred(text: str) -> str:
    """The bar keeps a line of untrusted text from passing for one of Sandward's own."""
    return textwrap.indent(visible_lines(text), "  | ", lambda _: True)
