"""A task, and the one table of its states.

A task passes from handler to handler: each agent of its chain in turn, and then a person. Here "agent" is an
AI agent, never the sandbox agent. A "step" is what an agent says that it is doing.
"""

import json
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import Any

from master_service.domain.conversation import File, Message, MessageKind, check_file, check_message
from sandward.wire.errors import Reason, Refusal, field_refusal

HUMAN = "human"
# The status of a task's last event, if it was removed.
DELETED = "DELETED"
LONE_CHAT_PREFIX = "task-"
MAX_DATA_BYTES = 256 * 1024
MAX_MESSAGE_CHARACTERS = 4000
_MAX_CONTEXT_BYTES = 64 * 1024
# So that a task with a long history still fits in a message.
_MAX_HISTORY_CONTEXT_BYTES = 512 * 1024
_MAX_HISTORY_TO_HAND_BACK = 100
_MAX_STEP_CHARACTERS = 200
_MAX_BACKOFF_SECONDS = 300
_MAX_POLL_SECONDS = 10


class TaskState(IntEnum):
    INIT = 1
    AGENT_WORKING = 2
    HUMAN_WORKING = 3
    COMPLETED = 4
    FAILED = 5
    CANCELLED = 6


TRANSITIONS: dict[TaskState, set[TaskState]] = {
    TaskState.INIT: {TaskState.AGENT_WORKING, TaskState.HUMAN_WORKING},
    # To itself: another attempt, or the next agent.
    TaskState.AGENT_WORKING: {
        TaskState.AGENT_WORKING,
        TaskState.HUMAN_WORKING,
        TaskState.COMPLETED,
        TaskState.CANCELLED,
    },
    # To itself: an operator's claim or its release, or a message. To an agent: a hand-back.
    TaskState.HUMAN_WORKING: {
        TaskState.AGENT_WORKING,
        TaskState.HUMAN_WORKING,
        TaskState.COMPLETED,
        TaskState.FAILED,
        TaskState.CANCELLED,
    },
    TaskState.COMPLETED: set(),
    TaskState.FAILED: set(),
    TaskState.CANCELLED: set(),
}


def json_size(data: Any) -> int:
    return len(json.dumps(data, ensure_ascii=False).encode(errors="replace"))


@dataclass(frozen=True)
class AgentLimits:
    """Times are in seconds."""

    max_attempts: int = 3
    # For an attempt, over all its deliveries.
    timeout: float = 600
    # Before the second attempt. It doubles for each later one.
    backoff: float = 1
    concurrency: int = 8
    # A tenant with this many more attempts deferred begins no new one: each may hold a ticket and a sandbox.
    max_deferred: int = 50
    max_redeliveries: int = 5
    # An attempt that is still being deferred after this long has failed.
    max_wait: float = 24 * 3600


def pool_of(pools: Container[str], tenant: str, agent: str) -> str:
    """What an agent's handler and limits are kept under. A tenant's own hides a shared one of its name."""
    return own if (own := own_pool(tenant, agent)) in pools else agent


def own_pool(tenant: str, agent: str) -> str:
    return f"{tenant}/{agent}"


@dataclass(frozen=True)
class Chain:
    agents: tuple[str, ...] = ()
    human_timeout: float | None = None


@dataclass(frozen=True)
class ChainEntry:
    agent: str
    max_attempts: int


@dataclass(frozen=True)
class Attempt:
    agent: str
    number: int
    start_time: float
    end_time: float
    error: str = ""
    context: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Success:
    result: Mapping[str, Any]


@dataclass(frozen=True)
class Failure:
    message: str
    context: Mapping[str, Any] = field(default_factory=dict)
    final: bool = False


@dataclass(frozen=True)
class Deferral:
    reason: str
    retry_after: float | None = None
    checkpoint: Mapping[str, Any] | None = None


class TransitionKind(Enum):
    # To another state, handler or attempt.
    MOVE = auto()
    # A message, a claim or its release. The task stays with a person.
    NOTE = auto()
    # An agent said what it is doing.
    STEP = auto()


@dataclass(frozen=True)
class HandlerEnd:
    """The end of a task's time with one agent, or with a person."""

    handler: str
    seconds: float
    outcome: str


@dataclass(frozen=True)
class Transition:
    status: str
    # Whose work led to it, and how long that took.
    agent: str
    duration: float
    error: str = ""
    kind: TransitionKind = TransitionKind.MOVE
    handler_end: HandlerEnd | None = None


@dataclass
class Progress:
    """Of the attempt in hand."""

    start_time: float
    spent: float = 0
    interruptions: int = 0
    waiting_for: str = ""
    step: str = ""
    # The agent's own saved state, as the proto names it. It is no checkpoint of files.
    checkpoint: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EarlierTask:
    """The fields of a completed Task that the agents of its chat's later tasks are told."""

    input: Any
    result: Mapping[str, Any] | None = None
    messages: tuple[Message, ...] = ()


@dataclass
class Task:
    id: str
    tenant: str
    input: Any
    chain: str
    # Its chain's agents. These are stored by name, so `stages`, `stage` and `stage_time` keep the old word.
    stages: tuple[ChainEntry, ...]
    create_time: float
    update_time: float
    chat_id: str = ""
    agent_id: str = ""
    profile: str = ""
    request_id: str = ""
    request_digest: str = ""
    # Its submitter's, so that every attempt is in one trace.
    trace_parent: str = ""
    human_timeout: float | None = None
    state: TaskState = TaskState.INIT
    # Its handler's index in `stages`. The person is one past the last.
    stage: int = 0
    attempt: int = 1
    history: list[Attempt] = field(default_factory=list)
    result: Mapping[str, Any] | None = None
    reason: str = ""
    claimant: str = ""
    on_behalf_of: str = ""
    requester: str = ""
    messages: list[Message] = field(default_factory=list)
    # All that were uploaded, whether or not a message names them.
    files: list[File] = field(default_factory=list)
    hand_backs: int = 0
    # When it came to its handler.
    stage_time: float | None = None
    progress: Progress | None = None
    # When something next has to happen: a delivery, the end of a worker's claim, or the deadline.
    due_time: float | None = None
    # Whether a worker has it. Its answer counts only while the fence is the one that it was given.
    claimed: bool = False
    fence: int = 0
    # Those that are not stored yet.
    transitions: list[Transition] = field(default_factory=list)

    @property
    def agent(self) -> str:
        return self.stages[self.stage].agent if self.state == TaskState.AGENT_WORKING else ""

    @property
    def status(self) -> str:
        if self.state != TaskState.AGENT_WORKING:
            return self.state.name
        return f"AGENT_{self.agent.upper().replace('-', '_').removeprefix('AGENT_')}_WORKING"

    @property
    def idempotency_key(self) -> str:
        return f"{self.id}-{self.stage + 1}-{self.attempt}" + (
            f"-{self.hand_backs}" if self.hand_backs else ""
        )

    @property
    def own_chat_id(self) -> str:
        """A task that names no chat has one to itself."""
        return self.chat_id or f"{LONE_CHAT_PREFIX}{self.id}"

    @property
    def instruction(self) -> str:
        return next((each.text for each in self.messages[::-1] if each.kind == MessageKind.HAND_BACK), "")

    @property
    def unanswered_time(self) -> float | None:
        """Since when it has waited for an operator's word."""
        if self.state != TaskState.HUMAN_WORKING:
            return None
        since: float | None = self._handler_start
        for message in self.messages:
            if message.kind == MessageKind.HAND_BACK:
                since = self._handler_start
            elif message.kind == MessageKind.REPLY:
                since = None
            elif since is None:
                since = message.create_time
        return since

    @property
    def _handler_start(self) -> float:
        if self.stage_time is not None:
            return self.stage_time
        # An earlier release stored it. Its handler got it when the last attempt of the one before ended.
        earlier = [each for each in self.history if each.agent != (self.agent or HUMAN)]
        return earlier[-1].end_time if earlier else self.create_time

    def begin(self, now: float) -> None:
        self.transitions.append(Transition(self.status, "", 0))
        self._pass_to(0, now, Transition("", "", 0))

    def claim(self, now: float, until: float, limits: AgentLimits) -> bool:
        """A worker's claim. Whether to deliver it: an attempt that was interrupted too often fails."""
        progress = self.progress = self.progress or Progress(now)
        progress.interruptions += self.claimed
        if progress.interruptions > limits.max_redeliveries:
            self.settle(Failure(f"it was interrupted {progress.interruptions} times"), now, 0, limits)
            return False
        self.claimed, self.fence, self.due_time = True, self.fence + 1, until
        return True

    def release(self, now: float) -> None:
        """Its worker is shutting down, which is not the attempt's fault."""
        self.claimed, self.fence, self.due_time = False, self.fence + 1, now

    def recover(self, now: float) -> None:
        if self.state == TaskState.AGENT_WORKING:
            self.fence, self.due_time = self.fence + 1, now

    def save_progress(self, checkpoint: Mapping[str, Any]) -> None:
        """Text under "current_step" is shown to watchers, so progress takes no write of its own."""
        assert self.progress
        self.progress.checkpoint, step = checkpoint, checkpoint.get("current_step")
        if isinstance(step, str) and step[:_MAX_STEP_CHARACTERS] != self.progress.step:
            self.progress.step = step[:_MAX_STEP_CHARACTERS]
            self.transitions.append(Transition(self.status, self.agent, 0, kind=TransitionKind.STEP))

    def settle(
        self, outcome: Success | Failure | Deferral, now: float, spent: float, limits: AgentLimits
    ) -> None:
        """Take an agent's answer: complete the task, wait, try again, or pass it to the next handler."""
        progress = self.progress = self.progress or Progress(now)
        if isinstance(outcome, Success) and json_size(outcome.result) > MAX_DATA_BYTES:
            outcome = Failure(f"its result is larger than {MAX_DATA_BYTES} bytes")
        if isinstance(outcome, Deferral) and now - progress.start_time > limits.max_wait:
            outcome = Failure(f"it waited more than {limits.max_wait:g} s for {outcome.reason}", final=True)
        if isinstance(outcome, Deferral):
            waited = now - progress.start_time
            progress.waiting_for, progress.spent = (
                outcome.reason[:MAX_MESSAGE_CHARACTERS],
                progress.spent + spent,
            )
            self.save_progress(outcome.checkpoint or progress.checkpoint)
            self.release(
                now + min(outcome.retry_after or min(1 + waited / 10, _MAX_POLL_SECONDS), limits.max_wait)
            )
            return
        if isinstance(outcome, Success):
            self.result = outcome.result
            self._move(TaskState.COMPLETED, now, self._record(self.agent, progress.start_time, now))
            return
        left = progress.checkpoint.get("context")
        context = outcome.context or (left if isinstance(left, Mapping) else {})
        done = self._record(self.agent, progress.start_time, now, outcome.message or "it failed", context)
        if outcome.final or self.attempt >= self.stages[self.stage].max_attempts:
            self._pass_to(self.stage + 1, now, done)
        else:
            pause = min(limits.backoff * 2 ** (self.attempt - 1), max(limits.backoff, _MAX_BACKOFF_SECONDS))
            self.attempt += 1
            self._move(TaskState.AGENT_WORKING, now, done, due_time=now + pause)

    def claim_for_operator(
        self, operator: str, now: float, *, take_over: bool, on_behalf_of: str = ""
    ) -> None:
        self.require_person()
        if not take_over:
            self._require_operator(operator, on_behalf_of)
        if (self.claimant, self.on_behalf_of) != (operator, on_behalf_of):
            self.claimant, self.on_behalf_of = operator, on_behalf_of
            self._note(now, HUMAN)

    def release_from_operator(self, operator: str, now: float, on_behalf_of: str) -> None:
        self._require_operator(operator, on_behalf_of)
        if self.claimant:
            self.claimant = self.on_behalf_of = ""
            self._note(now, HUMAN)

    def add_file(self, file: File) -> bool:
        """Whether it is new."""
        if file in self.files:
            return False
        self.require_person()
        check_file(file, self.files)
        self.files.append(file)
        return True

    def say(self, message: Message, now: float) -> None:
        if not message.repeats_one_of(self.messages):
            self._add_message(message, now)
            self._note(now, HUMAN if message.is_operators else "")

    def hand_back(self, message: Message, now: float, agent: str) -> None:
        if message.repeats_one_of(self.messages):
            return
        self._add_message(message, now)
        if not (agents := [each.agent for each in self.stages]):
            raise Refusal(Reason.WRONG_STATE, f"the chain of task {self.id} has no agent to hand it back to")
        if agent and agent not in agents:
            raise field_refusal("agent", f"the task's chain has no {agent!r}; use {', '.join(agents)}")
        if len(self.history) >= _MAX_HISTORY_TO_HAND_BACK:
            raise Refusal(
                Reason.WRONG_STATE, f"task {self.id} has had {len(self.history)} attempts; submit another"
            )
        why = ": ".join(filter(None, ("handed back", message.text)))
        done = self._record_person(now, why, message.sender, message.on_behalf_of)
        self.claimant, self.on_behalf_of, self.hand_backs = "", "", self.hand_backs + 1
        self._pass_to(agents.index(agent) if agent else 0, now, done)

    def resolve_or_fail(
        self, operator: str, now: float, result: Mapping[str, Any] | None, reason: str, on_behalf_of: str = ""
    ) -> None:
        """A person's answer: a result, or else the reason for failing."""
        answer = (operator, on_behalf_of, result, reason)
        if (
            not TRANSITIONS[self.state]
            and (self.claimant, self.on_behalf_of, self.result, self.reason) == answer
        ):
            return
        self._require_operator(operator, on_behalf_of)
        self.claimant, self.on_behalf_of, self.result, self.reason = answer
        done = self._record_person(now, reason, operator, on_behalf_of)
        self._move(TaskState.FAILED if result is None else TaskState.COMPLETED, now, done)

    def expire(self, now: float) -> None:
        self.reason = f"no person settled it within {self.human_timeout:g} s"
        self.on_behalf_of = ""
        self._move(TaskState.FAILED, now, Transition("", HUMAN, self.human_timeout or 0, self.reason))

    def cancel(self, now: float, reason: str) -> None:
        if self.state != TaskState.CANCELLED:
            agent, started = self.agent, self.progress and self.progress.start_time
            self._move(TaskState.CANCELLED, now, Transition("", agent, now - self.update_time, reason))
            if started:
                self._record(agent, started, now, reason)
            self.reason, self.on_behalf_of = reason, ""

    def require_person(self) -> None:
        if self.state != TaskState.HUMAN_WORKING:
            raise Refusal(Reason.WRONG_STATE, f"task {self.id} is {self.status}, not with a person")

    def _require_operator(self, operator: str, on_behalf_of: str) -> None:
        """A claim that names no person is shared by all for whom its key acts."""
        self.require_person()
        if self.claimant not in ("", operator) or self.on_behalf_of not in ("", on_behalf_of):
            holder = " for ".join(filter(None, (self.claimant, self.on_behalf_of)))
            raise Refusal(Reason.TASK_CLAIMED, f"task {self.id} is claimed by {holder}")

    def _add_message(self, message: Message, now: float) -> None:
        self.require_person()
        if message.is_operators:
            self._require_operator(message.sender, message.on_behalf_of)
        check_message(message, self.messages, self.files)
        self.messages.append(replace(message, create_time=now))

    def _record_person(self, now: float, error: str, operator: str, on_behalf_of: str) -> Transition:
        who = {"operator": operator} | ({"on_behalf_of": on_behalf_of} if on_behalf_of else {})
        return self._record(HUMAN, self._handler_start, now, error, who)

    def _record(
        self, agent: str, start: float, now: float, error: str = "", context: Mapping[str, Any] | None = None
    ) -> Transition:
        room = min(
            _MAX_CONTEXT_BYTES,
            _MAX_HISTORY_CONTEXT_BYTES - sum(json_size(each.context) for each in self.history),
        )
        if context and (size := json_size(context)) > room:
            context = {"left_out": f"a context of {size} bytes was too large to keep"}
        error = error[:MAX_MESSAGE_CHARACTERS]
        self.history.append(
            Attempt(agent, 1 if agent == HUMAN else self.attempt, start, now, error, context or {})
        )
        return Transition("", agent, now - start, error)

    def _pass_to(self, index: int, now: float, cause: Transition) -> None:
        if self.state != TaskState.INIT:
            cause = self._ending_handler(cause, now, "escalated" if self.agent else "handed_back")
        self.stage, self.attempt, self.stage_time = index, 1, now
        if index < len(self.stages):
            self._move(TaskState.AGENT_WORKING, now, cause, due_time=now)
        else:
            self._move(
                TaskState.HUMAN_WORKING, now, cause, due_time=self.human_timeout and now + self.human_timeout
            )

    def _ending_handler(self, cause: Transition, now: float, outcome: str) -> Transition:
        return replace(cause, handler_end=HandlerEnd(self.agent or HUMAN, now - self._handler_start, outcome))

    def _note(self, now: float, agent: str) -> None:
        cause = Transition("", agent, 0, kind=TransitionKind.NOTE)
        self._move(TaskState.HUMAN_WORKING, now, cause, due_time=self.due_time)

    def _move(self, state: TaskState, now: float, cause: Transition, due_time: float | None = None) -> None:
        if state not in TRANSITIONS[self.state]:
            raise Refusal(Reason.WRONG_STATE, f"task {self.id} is already {self.status}")
        if not TRANSITIONS[state]:
            cause = self._ending_handler(cause, now, state.name.lower())
        self.state, self.update_time, self.due_time = state, now, due_time
        self.progress, self.claimed, self.fence = None, False, self.fence + 1
        self.transitions.append(replace(cause, status=self.status))
