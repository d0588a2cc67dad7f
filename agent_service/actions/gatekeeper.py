"""Puts each action to the gate, holds those that must wait, and takes signed decisions on them.

A held action's ticket goes into the outbox, from which the master pulls it. The master's signed decision
comes back through `decide`. An approved action is judged once more, as files may have changed while it
waited.
"""

import asyncio
import contextlib
import functools
import hashlib
import itertools
import json
import os
import time
from collections.abc import Sequence
from dataclasses import replace

from agent_service.actions.action import Action, State
from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.workspace import workspace
from agent_service.approvals.outbox import Outbox
from agent_service.approvals.provenance import Provenance
from agent_service.confine.passages import passages
from agent_service.gate.file_view import FileView, Folders, OutOfLooks
from agent_service.gate.findings import Finding
from agent_service.gate.judge import OutOfSteps
from agent_service.gate.verdict import RULED_OUT, Gate, Verdict
from sandward.agent.v1 import verdict_pb2
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.control_pb2 import AgentEvent, DecideRequest, Decision
from sandward.policy.v1.policy_pb2 import CommandRule, Policy
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire.boot import HOME
from sandward.wire.decisions import verified
from sandward.wire.errors import Reason, Refusal

# A verdict within these takes about a millisecond, and is made on the event loop. Others get a thread.
_QUICK_STEPS, _QUICK_LOOKS, _QUICK_CHARACTERS = 64, 256, 4096
# A small workspace is surveyed before the first action that may write, and a large one while actions run.
# So is one on a file system that takes longer than this.
_SURVEY_SECONDS = 5
_SHOWN_OTHERS = 4
_AUDITED_CHARACTERS = 2000
_SHORTEST_SECRET = 4


class Gatekeeper:
    def __init__(
        self, outbox: Outbox, provenance: Provenance, checkpointer: Checkpointer, root_time: float
    ) -> None:
        self._root_time = root_time
        self._checkpointer = checkpointer
        self.provenance = provenance
        self._outbox = outbox
        self._gate = Gate(Policy())
        self._folders = Folders.of(Policy().filesystem, workspace.path)
        self._public_key = b""
        # Ends with the survey, or when that turns out to be long.
        self._surveying: asyncio.Task[object] | None = None
        self._approved_rules: set[str] = set()
        # By ticket: the digest that its decision must have, and who waits for it.
        self._held: dict[str, tuple[str, asyncio.Future[Decision]]] = {}

    def configure(self, policy: Policy, public_key: bytes, host_folder: str) -> None:
        self._gate, self._public_key = Gate(policy), public_key
        self._folders = Folders.of(policy.filesystem, workspace.path, os.path.realpath)
        roots = [HOME, *itertools.filterfalse(os.path.islink, self._folders.granted)]
        self.provenance.begin(kept=[HOME, *[workspace.path] * (not host_folder)], host_folder=host_folder)
        if all(map(_is_empty, roots)):  # As a new chat's are; a thread would cost more than the survey.
            self.provenance.survey(roots)
            return
        loop = asyncio.get_running_loop()
        large: asyncio.Future[None] = loop.create_future()
        on_large = functools.partial(loop.call_soon_threadsafe, large.set_result, None)
        survey = loop.run_in_executor(None, self.provenance.survey, roots, on_large)
        self._surveying = asyncio.create_task(
            asyncio.wait([survey, large], timeout=_SURVEY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        )

    async def evaluate(self, action: Action) -> bool:
        """Whether the action may execute. If the gate asks, this returns only once someone has decided."""
        action.advance(State.STATE_EVALUATING)
        surveying = self._surveying if self._surveying and not self._surveying.done() else None
        verdict = await self._judge(action)
        if surveying and not verdict.passes_as_a_read:
            await asyncio.shield(surveying)
            verdict = await self._judge(action)
        if verdict.decision == "ask" and verdict.unparsed:
            verdict = RULED_OUT if await action.work.rule_out(action) else await self._judge(action)
        if verdict.decision == "ask" and self._checkpointer.automatic:
            undoable = await self._judge(action, self._folders.in_checkpoints)
            if undoable.decision == "allow" and await self._checkpointer.secure(undoable.undoable_paths):
                verdict, action.undoable_paths = undoable.in_place_of(verdict), undoable.undoable_paths
        if verdict.decision == "ask" and action.work.is_too_long_to_show():
            reason = f"{verdict.finding.reason}, and is too long for a person to be shown"
            verdict = replace(verdict, decision="deny", finding=replace(verdict.finding, reason=reason))
        action.record.verdict.CopyFrom(_verdict_message(verdict))
        if verdict.decision == "ask":
            return await self._hold(action, verdict)
        self._audit_verdict(action)
        if verdict.decision == "deny":
            action.advance(State.STATE_DENIED, _refused(f"denied: it {verdict.finding.reason}"))
            return False
        self.provenance.adopt(verdict.adopted)
        return True

    def audit_outcome(self, action: Action) -> None:
        if not action.record.HasField("verdict"):
            self._audit_verdict(action)
        event = AgentEvent(
            action_id=action.id,
            ticket_id=action.record.ticket_id,
            outcome=action.record.result,
            create_time=action.record.create_time,
            trace_parent=action.trace_parent,
        )
        event.outcome.message = _without_secrets(event.outcome.message, action)[:_AUDITED_CHARACTERS]
        self._outbox.add(event)

    def decide(self, signed: DecideRequest) -> bool:
        """Whether an action was waiting for it."""
        decision = verified(signed, self._public_key)
        if decision.boot_id != self._outbox.boot_id:
            raise Refusal(
                Reason.DECISION_INVALID, "the decision is for another agent, or an earlier boot of this one"
            )
        if decision.expire_time.ToNanoseconds() <= time.time_ns():
            raise Refusal(Reason.DECISION_INVALID, "the decision has expired")
        digest, waiting = self._held.get(decision.ticket_id, (decision.digest, None))
        if digest != decision.digest:
            raise Refusal(Reason.DECISION_INVALID, "the decision is for another request")
        if decision.approved and decision.remembered_rule:
            self._approved_rules.add(decision.remembered_rule)
        if waiting is None or waiting.done():
            return False
        waiting.set_result(decision)
        return True

    async def _judge(self, action: Action, checkpointed: Sequence[str] = ()) -> Verdict:
        passages.open()
        subject, provenance = action.work.submit_to, self.provenance
        view = functools.partial(
            FileView,
            provenance.is_own,
            self._folders,
            checkpointed=checkpointed,
            is_untouched=provenance.is_untouched,
            is_from_image=functools.partial(provenance.was_born_by, self._root_time),
        )
        # With checkpoints to count on, it may search whole folders for a socket.
        if action.work.size() <= _QUICK_CHARACTERS and not checkpointed:
            with contextlib.suppress(OutOfSteps, OutOfLooks):
                files = view(looks_left=_QUICK_LOOKS)
                return self._gate.judge(subject, files, self._approved_rules, _QUICK_STEPS)
        return await asyncio.to_thread(self._gate.judge, subject, view(), self._approved_rules)

    async def _hold(self, action: Action, verdict: Verdict) -> bool:
        ticket_id = action.record.ticket_id = os.urandom(6).hex()
        # The digest is stored, so without a secret salt it would let someone guess at env values.
        salt = os.urandom(16)
        digest, waiting = _digest(salt, action, verdict), asyncio.get_running_loop().create_future()
        held = action.work.as_held()
        held.MergeFrom(
            verdict_pb2.HeldAction(action_id=action.id, verdict=action.record.verdict, digest=digest)
        )
        held.scripts.update({_text(path): each for path, each in list(verdict.scripts.items())[:32]})
        self._held[ticket_id] = (digest, waiting)
        self._audit_verdict(action, held)
        action.advance(State.STATE_PENDING_APPROVAL)
        try:
            decision: Decision = await waiting
        finally:
            del self._held[ticket_id]

        if not decision.approved:
            refusal = "rejected" + (decision.decider and f" by {decision.decider}")
            refusal += decision.comment and f": {decision.comment}"
        elif _digest(salt, action, now := await self._judge(action)) != digest:
            refusal = "not run: a script or the directory changed after the ticket was made"
        elif set(now.objections) - set(verdict.objections):
            refusal = "not run: it would now do more than its ticket said"
        else:
            self.provenance.adopt(now.adopted)
            action.advance(State.STATE_APPROVED)
            return True
        action.advance(State.STATE_REJECTED, _refused(refusal))
        return False

    def _audit_verdict(self, action: Action, held: verdict_pb2.HeldAction | None = None) -> None:
        event = AgentEvent(action_id=action.id, ticket_id=action.record.ticket_id, held=held)
        judged, verdict = event.judged, action.record.verdict
        judged.kind, judged.lease_id = action.record.kind, action.record.lease_id
        judged.command = _text(action.work.summary[:_AUDITED_CHARACTERS])
        judged.decision = verdict.decision
        judged.risk, judged.rule = verdict.finding.risk, verdict.finding.rule
        # The reason names resolved paths, which variables may have given, so the log has only the words.
        judged.words = _without_secrets(verdict.finding.words, action)
        self._outbox.add(event)


def _is_empty(folder: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return not any(entries)
    return False


def _digest(salt: bytes, action: Action, verdict: Verdict) -> str:
    held = action.work.as_held()
    facts = json.dumps([held.command, held.cwd, sorted(verdict.scripts.items())]).encode()
    return hashlib.sha256(salt + action.request_digest + facts).hexdigest()


def _without_secrets(text: str, action: Action) -> str:
    for name, value in action.work.given_env.items():
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    return text


def _text(text: str) -> str:
    """A file's name need not be UTF-8, and a message's fields must be."""
    return text.encode(errors="backslashreplace").decode()


def _finding_message(finding: Finding) -> verdict_pb2.Finding:
    risk = Risk.Value(f"RISK_{finding.risk.name}")
    return verdict_pb2.Finding(
        risk=risk, rule=_text(finding.rule), reason=_text(finding.reason), words=_text(finding.words)
    )


def _verdict_message(verdict: Verdict) -> verdict_pb2.Verdict:
    first_of_rule = {finding.rule: finding for finding in reversed(verdict.objections)}
    others = sorted(verdict.objections[1:], key=lambda finding: first_of_rule[finding.rule] is not finding)
    return verdict_pb2.Verdict(
        decision=CommandRule.Decision.Value(f"DECISION_{verdict.decision.upper()}"),
        finding=_finding_message(verdict.finding),
        others=map(_finding_message, others[:_SHOWN_OTHERS]),
        omitted=len(others[_SHOWN_OTHERS:]),
        wall=verdict_pb2.Verdict.Wall.Value(f"WALL_{verdict.finding.wall.name}"),
        only_strict=verdict.only_strict,
    )


def _refused(message: str) -> Result:
    return Result(outcome=Result.OUTCOME_REFUSED, exit_code=126, message=_text(message))
