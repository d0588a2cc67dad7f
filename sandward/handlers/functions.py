"""What a handler function raises and reports, and how that becomes Handle's messages."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeAlias

from sandward.client import AsyncSandbox
from sandward.client.connection import duration
from sandward.client.transport import AsyncTransport
from sandward.escalation.v1.handler_pb2 import Deferral, Failure, HandleRequest, HandleResponse
from sandward.handlers.task import Task as Task
from sandward.handlers.task import attach
from sandward.wire.json_values import to_struct
from sandward.wire.text import whole

Save: TypeAlias = Callable[[Mapping[str, Any]], Awaitable[None]]

# The key of a checkpoint that the service shows as the task's step.
CURRENT_STEP = "current_step"
_STEP_CHARACTERS, _STEP_SECONDS = 200, 0.5

logger = logging.getLogger("sandward.handlers")


class AgentError(Exception):
    """A failed attempt. `context` goes to the next handler; with `final`, there is no retry."""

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


HandlerFunction: TypeAlias = Callable[[Task], Awaitable[Mapping[str, Any]]]


class HandlerObject(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, task: Task, /) -> Awaitable[Mapping[str, Any]]: ...


class Agent:
    """Answers Handle by calling `run`."""

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        raise NotImplementedError

    async def _deliver(self, request: HandleRequest, save: Save) -> Mapping[str, Any]:
        return await self.run(Task.from_request(request), save)

    async def abandon(self, request: HandleRequest) -> None:
        """End what an attempt left running."""

    async def answer(self, request: HandleRequest, save: Save) -> HandleResponse:
        try:
            try:
                result = await self._deliver(request, save)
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
    def __init__(self, handler: HandlerFunction | HandlerObject) -> None:
        function = handler if callable(handler) else getattr(handler, "run", None)
        if not callable(function):
            raise TypeError(
                f"an agent is a function that takes a task, or has one as `run`, and {handler!r} is neither"
            )
        self._function: HandlerFunction = function

    async def _deliver(self, request: HandleRequest, save: Save) -> Mapping[str, Any]:
        task, sandbox = Task.from_request(request), None
        if request.HasField("lease"):
            sandbox = AsyncSandbox(AsyncTransport(), request.sandbox, request.lease)
        steps = _Steps(task.checkpoint, save)
        attach(task, steps.report, sandbox)
        try:
            return await self.run(task, save)
        finally:
            await steps.aclose()
            if sandbox:
                await sandbox.close()

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(task)
        # A plain function must not block the other tasks.
        answer: Any = await asyncio.to_thread(self._function, task)
        return await answer if inspect.isawaitable(answer) else answer  # type: ignore[no-any-return]


class _Steps:
    """Saves the latest step that a handler has reported, at most twice a second."""

    def __init__(self, checkpoint: Mapping[str, Any], save: Save) -> None:
        self._checkpoint, self._save = dict(checkpoint), save
        self._loop = asyncio.get_running_loop()
        self._latest, self._closed = "", False
        self._saving: asyncio.Task[None] | None = None

    def report(self, step: str) -> None:
        self._latest = whole(step[:_STEP_CHARACTERS])
        if not self._closed:  # A thread can outlive its attempt.
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if not self._closed and (self._saving is None or self._saving.done()):
            self._saving = self._loop.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        saved = self._checkpoint.get(CURRENT_STEP)
        while saved != self._latest:
            saved = self._checkpoint[CURRENT_STEP] = self._latest
            try:
                await self._save(dict(self._checkpoint))
            except Exception as error:  # Not worth the attempt.
                logger.warning("a handler's step could not be saved: %r", error)
            await asyncio.sleep(_STEP_SECONDS)

    async def aclose(self) -> None:
        self._closed = True
        if self._saving:
            self._saving.cancel()
            await asyncio.wait([self._saving])


def _failure(message: str, context: Mapping[str, Any], *, final: bool = False) -> HandleResponse:
    try:
        kept = to_struct(context)
    except (TypeError, ValueError):
        kept = to_struct({"not_json": ascii(context)[:2000]})
    return HandleResponse(failure=Failure(message=whole(message), context=kept, final=final))
