"""What must be true of any history. Each check yields a line for each breach."""

import collections
import itertools

from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket


def one_live_sandbox(history, after):
    for call in history.named("doubled"):
        yield f"storage {call.subject} was in two sandboxes at once"
    for earlier, later in itertools.pairwise(sorted(after.sandboxes, key=lambda each: each.chat_id)):
        if (
            earlier.chat_id == later.chat_id
            and not 0 < earlier.end_time.ToNanoseconds() <= later.create_time.ToNanoseconds()
        ):
            yield f"sandbox {later.sandbox_id} was made while {earlier.sandbox_id} was live"


def no_orphan(history, after):
    yield from after.leftovers


def nothing_acknowledged_is_lost(history, after):
    known = {each.sandbox_id for each in after.sandboxes}
    recorded = {(each.sandbox_id, each.action_id) for each in after.audit if each.kind == "outcome"}
    with_gap = {each.sandbox_id for each in after.audit if each.kind == "gap"}

    def is_kept(call):
        mark, facts, ticket = call.subject, call.facts, after.tickets.get(call.facts.get("ticket"))
        match call.name:
            case "create":
                return facts["sandbox"] in known
            case "write":
                return after.kept.get(mark) == mark
            case "stage":
                return mark in after.staged or after.on_host.get(mark) == mark
            case "execute":
                audited = (facts["sandbox"], facts["action"]) in recorded or facts["sandbox"] in with_gap
                return audited and (facts["exit_code"] or after.ran[mark])
            case "propose":
                applied = ticket and ticket.changes.applied and after.on_host.get(mark) == mark
                return applied or (ticket and ticket.state != Ticket.STATE_APPROVED)
            case "approve" | "reject":
                return ticket and ticket.state == (
                    Ticket.STATE_APPROVED if call.name == "approve" else Ticket.STATE_REJECTED
                )
            case "submit" | "task":
                task = after.tasks.get(facts["task"], Task())
                settled = task.state in (Task.STATE_COMPLETED, Task.STATE_HUMAN_WORKING)
                return settled and len(task.history) >= len(facts["finished"])
        return True

    yield from (f"{call} left nothing" for call in history.calls if call.acknowledged and not is_kept(call))
    yield from _lost_leases(history)
    if not after.audit_holds:
        yield "the audit log's chain is broken"


def _lost_leases(history):
    """Each listing of a sandbox's leases must show all that was granted before it began."""
    sandbox_of, granted = {}, collections.defaultdict(list)
    for call in history.acknowledged("create", "renew"):
        lease = call.facts.get("lease", call.subject)
        granted[sandbox_of.setdefault(lease, call.facts.get("sandbox"))].append((lease, call))
    released = {call.subject: call.begun for call in history.named("release")}
    for listing in history.acknowledged("leases"):
        for sandbox in {sandbox_of[lease] for lease in listing.facts if lease in sandbox_of}:
            for lease, call in granted[sandbox]:
                held = call.ended < listing.begun and released.get(lease, listing.ended) >= listing.ended
                if held and listing.facts.get(lease, 0) < call.facts["expiry"]:
                    yield f"{call} is not in the listing at {listing.begun}"


def nothing_held_runs_unapproved(history, after):
    asked = {call.subject for call in history.named("approve")}
    tickets = {
        call.subject: after.tickets.get(call.facts["ticket"])
        for call in history.acknowledged("hold", "propose")
    }
    for call in history.named("hold", "stage"):
        mark = call.subject
        approved = mark in asked and tickets[mark] and tickets[mark].state == Ticket.STATE_APPROVED
        if (after.ran[mark] or mark in after.on_host) and not approved:
            yield f"{call} took effect"
    for name in after.on_host.keys() - {call.subject for call in history.named("stage")}:
        yield f"{name} appeared in a caller's folder"


def nothing_runs_twice(history, after):
    yield from (f"command {mark} ran {count} times" for mark, count in after.ran.items() if count > 1)
    inputs = collections.Counter(task.input.string_value for task in after.tasks.values())
    yield from (f"request {mark} made {count} tasks" for mark, count in inputs.items() if count > 1)
    finished, keys = {}, {}
    for call in history.acknowledged("submit", "task"):
        for attempt in call.facts["finished"]:
            finished[attempt] = min(call.ended, finished.get(attempt, call.ended))
    for call in history.named("delivery"):
        if call.begun > finished.get(call.subject, call.begun):
            yield f"attempt {call.subject} was delivered after it had finished"
        if keys.setdefault(call.subject, call.facts["key"]) != call.facts["key"]:
            yield f"attempt {call.subject} was delivered with two keys"


def no_checkpoint_is_lost_or_wrong(history, after):
    for call in history.named("undo", "restore", "forked", "pause", "kept"):
        if call.facts.get("found") != call.subject and (call.acknowledged or call.name == "kept"):
            yield str(call)
    for call in history.named("open", "checkpoint", "undo", "restore", "fork"):
        if call.error.startswith(("CHECKPOINT_NOT_FOUND", "STORE_DAMAGED")):
            yield str(call)


def every_error_names_its_cause(history, after):
    vague = ("INTERNAL", "UNTYPED", "SandwardError")
    for call in history.calls:
        misnamed = "No space left" in call.error and not call.error.startswith("NO_SPACE")
        if misnamed or call.error.startswith(vague):
            yield str(call)


def the_untouched_keep_working(history, after):
    """All that a fault owes is done while it is held, in time, and at every try."""
    work = history.named("bystander")
    for fault in history.acknowledged("fault"):
        during = f"during fault {fault.subject}, which touches {fault.facts['touches']}"
        calls = [call for call in work if fault.begun < call.begun < fault.ended]
        failed = [
            call
            for call in calls
            if not (
                call.acknowledged and call.ended < fault.ended and call.seconds <= fault.facts["deadline"]
            )
        ]
        yield from (f"{during}: {call} failed or was late" for call in failed)
        for chat, kinds in fault.facts["owed"].items():
            missing = set(kinds) - {call.subject for call in calls if call.chat == chat}
            if missing and not any(call.chat == chat for call in failed):
                yield f"{during}: chat {chat} got no {' or '.join(sorted(missing))} done"
    for call in history.named("casualty"):
        earlier = [fault.subject for fault in history.named("fault") if fault.begun < call.begun]
        yield f"after fault {''.join(earlier[-1:])}, which did not touch its sandbox: {call}"


CHECKS = [
    one_live_sandbox,
    no_orphan,
    nothing_acknowledged_is_lost,
    nothing_held_runs_unapproved,
    nothing_runs_twice,
    no_checkpoint_is_lost_or_wrong,
    every_error_names_its_cause,
    the_untouched_keep_working,
]


def breaches(history, after):
    return {check.__name__: found for check in CHECKS if (found := list(check(history, after)))}
