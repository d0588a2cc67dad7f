"""What a handler function gets and raises, and how that becomes Handle's messages."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from sandward.client.connection import duration
from sandward.escalation.v1 import task_pb2
from sandward.escalation.v1.handler_pb2 import Deferral, Failure, HandleRequest, HandleResponse
from sandward.wire.json_values import from_message, to_struct
from sandward.wire.text import whole

Save: TypeAlias = Callable[[Mapping[str, Any]], Awaitable[None]]

logger = logging.getLogger("sandward.handlers")


class AgentError(Exception):
    """A failed attempt. `context` goes to the next stage; with `final`, there is no retry."""

    def __init__(
        self, message: str, context: Mapping[str, Any] | None = None, *, final: bool = False
    ) -> None:
        super().__init__(message)
        self.context = context or {}
        self.final = final


class Defer(Exception):
    """Wait for capacity, a quota or an approval. The same attempt comes again, with the checkpoint."""

    def __init__(
        self, reason: str, retry_after: float | None = None, checkpoint: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.checkpoint = checkpoint or {}


@dataclass(frozen=True)
class Attempt:
    agent: str
    number: int
    # Empty if it succeeded.
    error: str
    context: dict[str, Any]


@dataclass(frozen=True)
class Task:
    id: str
    input: Any
    status: str
    history: list[Attempt]
    chat_id: str = ""
    agent_id: str = ""
    profile: str = ""
    result: dict[str, Any] | None = None
    reason: str = ""
    # The rest is set only for a handler.
    tenant: str = ""
    attempt: int = 0
    # The same whenever one attempt is delivered again.
    idempotency_key: str = ""
    checkpoint: dict[str, Any] = field(default_factory=dict)
    # The inputs and results of the chat's last completed tasks.
    earlier_turns: list[tuple[str, str]] = field(default_factory=list)

    @classmethod
    def from_message(cls, task: task_pb2.Task, **delivery: Any) -> Self:
        history = [
            Attempt(each.agent, each.number, each.error, from_message(each.context)) for each in task.history
        ]
        result = from_message(task.result) if task.HasField("result") else None
        chat = (task.chat_id, task.agent_id, task.profile)
        return cls(
            task.task_id,
            from_message(task.input),
            task.status,
            history,
            *chat,
            result,
            task.reason,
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
        )


HandlerFunction: TypeAlias = Callable[[Task], Awaitable[Mapping[str, Any]]]


class Agent:
    """Answers Handle by calling `run`."""

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        raise NotImplementedError

    async def abandon(self, request: HandleRequest) -> None:
        """End what an attempt left running."""

    async def answer(self, request: HandleRequest, save: Save) -> HandleResponse:
        try:
            try:
                result = await self.run(Task.from_request(request), save)
            except AgentError as error:
                return _failure(str(error), error.context, final=error.final)
            except Defer as wait:
                after, checkpoint = duration(wait.retry_after), to_struct(wait.checkpoint)
                return HandleResponse(
                    deferral=Deferral(reason=str(wait), retry_after=after, checkpoint=checkpoint)
                )
            if not isinstance(result, Mapping):
                return _failure(f"it returned {type(result).__name__}, not a dict", {})
            return HandleResponse(result=to_struct(result))
        except (Exception, SystemExit, asyncio.CancelledError) as crash:
            if (running := asyncio.current_task()) and running.cancelling():
                raise  # Otherwise the cancellation is that of something that the handler awaited.
            logger.exception("task %s: its handler crashed", request.task.task_id)
            return _failure(f"it crashed: {crash!r}", {})


class FunctionAgent(Agent):
    def __init__(self, function: HandlerFunction) -> None:
        if not callable(function):
            raise TypeError(f"an agent is a function that takes a task, and {function!r} is not")
        self._function = function

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(task)
        # A plain function must not block the other tasks.
        answer: Any = await asyncio.to_thread(self._function, task)
        return await answer if inspect.isawaitable(answer) else answer  # type: ignore[no-any-return]


def _failure(message: str, context: Mapping[str, Any], *, final: bool = False) -> HandleResponse:
    try:
        kept = to_struct(context)
    except (TypeError, ValueError):
        kept = to_struct({"not_json": ascii(context)[:2000]})
    return HandleResponse(failure=Failure(message=whole(message), context=kept, final=final))
