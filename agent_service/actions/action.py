"""An action, and the one table of states that every action passes through."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TypeAlias

from agent_service.actions.output import OutputBudget, OutputLog
from agent_service.gate.judge import Judge
from sandward.agent.v1 import action_pb2
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.agent_pb2 import ActionEvent
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire.boot import MAX_COMMAND_BYTES
from sandward.wire.tracing import trace_parent

Kind: TypeAlias = action_pb2.Action.Kind
State: TypeAlias = action_pb2.Action.State
# Protobuf finds an enum's value only after an ordinary lookup has failed, dozens of times for each action.
for _name, _number in State.items():
    setattr(State, _name, _number)

TRANSITIONS: dict[State.ValueType, tuple[State.ValueType, ...]] = {
    State.STATE_PROPOSED: (State.STATE_EVALUATING,),
    State.STATE_EVALUATING: (State.STATE_EXECUTING, State.STATE_PENDING_APPROVAL, State.STATE_DENIED),
    State.STATE_PENDING_APPROVAL: (State.STATE_APPROVED, State.STATE_REJECTED),
    # It may be cancelled while it waits for a checkpoint, or for the end of a pause.
    State.STATE_APPROVED: (State.STATE_EXECUTING, State.STATE_REJECTED),
    State.STATE_EXECUTING: (State.STATE_FINISHED,),
    State.STATE_FINISHED: (),
    State.STATE_REJECTED: (),
    State.STATE_DENIED: (),
}
_SUMMARY_CHARACTERS = 1000
# In a ticket.
SHOWN_COMMAND_BYTES = 3 * MAX_COMMAND_BYTES // 2


def cancellation(message: str = "cancelled") -> Result:
    return Result(outcome=Result.OUTCOME_CANCELLED, exit_code=128 + signal.SIGKILL, message=message)


class Work:
    """What an action does once it may."""

    # Once begun it can't be called back, so a stop waits to record what became of it.
    runs_to_its_end = False
    # With `checkpoints: auto`, what it changes gets a checkpoint.
    is_checkpointed = True
    # Its output quotes files, so a report doesn't read it as a terminal would.
    quotes_files = False
    kind: Kind.ValueType
    summary: str
    context_id = ""
    # The request's own variables, whose values stay out of the audit log.
    given_env: Mapping[str, str] = MappingProxyType({})

    def submit_to(self, judge: Judge) -> None:
        """Tell the gate what performing would do, as things are now. Changes nothing."""
        raise NotImplementedError

    async def rule_out(self, action: "Action") -> bool:
        """For code that the gate can't parse: whether it is bound to fail. If so, it will only say why.

        Otherwise it may have been cut down to the part that can run, and is to be judged again.
        """
        return False

    def size(self) -> int:
        """Roughly how many characters the gate will have to read."""
        return len(self.summary)

    def is_too_long_to_show(self) -> bool:
        return False

    def as_held(self) -> HeldAction:
        return HeldAction(command=self.summary)

    def turn(self) -> contextlib.AbstractAsyncContextManager[object]:
        """Held from before the action is evaluated until it ends."""
        return contextlib.nullcontext()

    async def perform(self, action: "Action") -> Result:
        raise NotImplementedError

    def release(self) -> None:
        """Let go of what only performing needs. Called at the action's end, performed or not."""


class Action:
    def __init__(self, number: int, work: Work, lease_id: str, request_id: str, budget: OutputBudget) -> None:
        self.number = number
        # Random, so that an id from before a restart never names a new action.
        self.id = os.urandom(6).hex()
        self.work = work
        self.request_digest = b""
        # The caller's paths that the gate let it change unasked, as a checkpoint has them.
        self.undoable_paths: frozenset[str] = frozenset()
        self.trace_parent = trace_parent()
        self.output = OutputLog(budget, self._notify)
        # Of code: its displays and its error, each with the offset of the output that follows it.
        self.shown: list[tuple[int, ActionEvent]] = []
        # Where the latest report ended: an offset, and the number of newlines before it.
        self.reported = (0, 0)
        self._waiters: list[asyncio.Future[None]] = []
        self.record = action_pb2.Action(
            action_id=self.id,
            kind=work.kind,
            summary=work.summary[:_SUMMARY_CHARACTERS],
            state=State.STATE_PROPOSED,
            lease_id=lease_id,
            request_id=request_id,
            context_id=work.context_id,
        )
        self.record.create_time.FromNanoseconds(time.time_ns())

    @property
    def state(self) -> State.ValueType:
        return self.record.state

    @property
    def ended(self) -> bool:
        return not TRANSITIONS[self.state]

    def message(self) -> action_pb2.Action:
        snapshot = action_pb2.Action(output_bytes=self.output.end)
        snapshot.MergeFrom(self.record)
        return snapshot

    def advance(self, state: State.ValueType, result: Result | None = None) -> None:
        if state not in TRANSITIONS[self.state]:
            raise RuntimeError(f"an action can't go from {State.Name(self.state)} to {State.Name(state)}")
        self.record.state = state
        if state == State.STATE_EXECUTING:
            self.record.start_time.FromNanoseconds(time.time_ns())
        if result:
            self.record.result.CopyFrom(result)
            self.record.end_time.FromNanoseconds(time.time_ns())
            self.output.close()
        self._notify()

    def show(self, event: ActionEvent) -> None:
        self.shown.append((self.output.end, event))
        self._notify()

    def abandon(self, result: Result) -> None:
        """End by the table's shortest way that starts nothing."""
        if self.state == State.STATE_PROPOSED:
            self.advance(State.STATE_EVALUATING)
        self.advance(next(state for state in TRANSITIONS[self.state] if not TRANSITIONS[state]), result)

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition on the action's state or output."""
        while not condition():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)

    async def finished(self) -> None:
        await self.until(lambda: self.ended)

    def _notify(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
