"""A task as a handler or a chain's caller sees it: plain data, read by attribute or as a mapping."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from sandward.client import AsyncSandbox
from sandward.escalation.v1 import task_pb2
from sandward.escalation.v1.handler_pb2 import HandleRequest
from sandward.wire.json_values import from_message
from sandward.wire.text import enum_word


class _Record(Mapping[str, Any]):
    """A dataclass's fields as keys. Values are JSON data, so `json.dumps(dict(record))` works."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    # Further keys, each for an attribute.
    _aliases: ClassVar[Mapping[str, str]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter([*(each.name for each in dataclasses.fields(self)), *self._aliases])

    def __len__(self) -> int:
        return len(dataclasses.fields(self)) + len(self._aliases)

    def __getitem__(self, key: str) -> Any:
        if key not in iter(self):
            raise KeyError(key)
        value = getattr(self, self._aliases.get(key, key))
        if isinstance(value, list) and value and isinstance(value[0], _Record):
            return list(map(dict, value))
        return value


@dataclass(frozen=True)
class Attempt(_Record):
    agent: str
    number: int
    # Empty if it succeeded.
    error: str
    context: dict[str, Any]


@dataclass(frozen=True)
class Message(_Record):
    """Something that was said while the task was with a person."""

    # "follow_up" is the requester's; "reply" and "hand_back" are an operator's.
    kind: str
    text: str
    on_behalf_of: str
    # For each file, its path in the task's sandbox, and the id by which the SDK reads it.
    files: dict[str, str]


@dataclass(frozen=True)
class Task(_Record):
    id: str
    input: Any
    status: str
    history: list[Attempt]
    chat_id: str = ""
    agent_id: str = ""
    profile: str = ""
    result: dict[str, Any] | None = None
    reason: str = ""

    # These are set only for a handler.
    tenant: str = ""
    attempt: int = 0
    # The same whenever one attempt is delivered again.
    idempotency_key: str = ""
    checkpoint: dict[str, Any] = field(default_factory=dict)
    # The inputs and results of the chat's last completed tasks.
    earlier_turns: list[tuple[str, str]] = field(default_factory=list)
    # The handler's own name in the chain.
    agent: str = ""
    # Of the person who last handed the task back.
    instruction: str = ""

    requester: str = ""
    messages: list[Message] = field(default_factory=list)
    # In RFC 3339, and UTC.
    created_at: str = ""
    # Of the agent that has the task, or had it last.
    max_attempts: int = 0

    _aliases = {"state": "status"}  # noqa: RUF012

    @property
    def sandbox(self) -> AsyncSandbox | None:
        """The chat's, while a handler with `lease: true` runs."""
        sandbox: AsyncSandbox | None = vars(self).get("_sandbox")
        return sandbox

    def progress(self, step: str) -> None:
        """Says what the handler is doing. It doesn't block, and works from any thread."""
        if report := vars(self).get("_report"):
            report(str(step))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @classmethod
    def from_message(cls, task: task_pb2.Task, **delivery: Any) -> Self:
        history = [
            Attempt(each.agent, each.number, each.error, from_message(each.context)) for each in task.history
        ]
        allowed = {each.agent: each.max_attempts for each in task.stages}
        agents = [delivery.get("agent", ""), *(each.agent for each in reversed(history)), *allowed]
        return cls(
            task.task_id,
            from_message(task.input),
            task.status,
            history,
            task.chat_id,
            task.agent_id,
            task.profile,
            from_message(task.result) if task.HasField("result") else None,
            task.reason,
            requester=task.requester,
            messages=[_message(task.task_id, each) for each in task.messages],
            created_at=task.create_time.ToJsonString(),
            max_attempts=next((allowed[each] for each in agents if each in allowed), 0),
            **delivery,
        )

    @classmethod
    def from_request(cls, request: HandleRequest) -> Self:
        return cls.from_message(
            request.task,
            tenant=request.tenant,
            attempt=request.attempt,
            idempotency_key=request.idempotency_key,
            checkpoint=from_message(request.checkpoint),
            earlier_turns=[(turn.input, turn.result) for turn in request.earlier_turns],
            agent=request.agent,
            instruction=request.instruction,
        )


def attach(task: Task, report: Callable[[str], object], sandbox: AsyncSandbox | None) -> None:
    """They are no fields, so that a task can still be copied, logged and stored."""
    vars(task).update(_report=report, _sandbox=sandbox)


def _message(task_id: str, message: task_pb2.TaskMessage) -> Message:
    files = {f"/chat/tasks/{task_id}/{message.number}/{each.name}": each.file_id for each in message.files}
    return Message(enum_word(message.Kind, message.kind), message.text, message.on_behalf_of, files)
