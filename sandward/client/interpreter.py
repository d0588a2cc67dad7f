"""Code in a sandbox's lasting kernels."""

import codecs
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypedDict, Unpack

from google.protobuf.empty_pb2 import Empty

from sandward.agent.v1 import interpreter_pb2 as pb
from sandward.agent.v1.action_pb2 import Action, Result
from sandward.agent.v1.agent_pb2 import AttachRequest, CodeError, Display, Output
from sandward.client.arguments import PathText, message
from sandward.client.connection import Connection, duration
from sandward.client.errors import UnimplementedError, error_of
from sandward.client.process import AsyncProcess, exit_code_of
from sandward.wire.errors import Reason, Refusal
from sandward.wire.text import enum_word

_CAPTURE_BYTES = 64 * 2**20


class CodeOptions(TypedDict, total=False):
    """The fields of RunCodeRequest."""

    context_id: str
    language: str
    env: Mapping[str, str] | None
    timeout: float | None
    request_id: str
    lossless: bool


@dataclass(frozen=True)
class Printed:
    # "stdout" or "stderr".
    stream: str
    text: str


CodeEvent: TypeAlias = Action | Printed | Display | CodeError


@dataclass(frozen=True)
class Executed:
    action: Action
    stdout: str
    stderr: str
    displays: list[Display]
    # Set unless the code ran to its end.
    error: CodeError | None

    @property
    def exit_code(self) -> int:
        return exit_code_of(self.action)

    @property
    def execution_count(self) -> int:
        return self.action.execution_count

    @property
    def text(self) -> str | None:
        """The value of the code's last expression, as plain text."""
        values = (each.data.get("text/plain", b"") for each in self.displays if each.is_main_result)
        return next((each.decode() for each in values), None)


class AsyncExecution:
    """One piece of code, as its caller follows it. Each way of reading goes on where the last one stopped."""

    def __init__(self, process: AsyncProcess) -> None:
        self._process = process
        self._decoders = {
            stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in Output.Stream.values()
        }
        self._begun = self._failed = False
        # Kept here, so that a `wait` that is interrupted loses nothing.
        self._captured: list[CodeEvent] = []
        self._captured_bytes = 0

    @property
    def action(self) -> Action:
        """As last seen. Has `result` once everything has been read."""
        return self._process.action

    async def events(self) -> AsyncGenerator[CodeEvent, None]:
        """The action, first, last and at each change of state; and in order, what the code prints and shows.

        Code that doesn't run to its end gives one CodeError. If the kernel raised none, it is named after
        the action's outcome, such as "Refused" or "FailedToStart".
        """
        if not self._begun:
            self._begun = True
            for each in self._state(self.action):
                yield each
        async with contextlib.aclosing(self._process.events()) as events:
            async for event in events:
                match event.WhichOneof("event"):
                    case "action":
                        for each in self._state(event.action):
                            yield each
                    case "output" if text := self._decoders[event.output.stream].decode(event.output.data):
                        yield Printed(enum_word(Output.Stream, event.output.stream), text)
                    case "gap":
                        yield Printed("stderr", f"\n[{event.gap.size} bytes of output were lost]\n")
                    case "display":
                        yield event.display
                    case "error":
                        self._failed = True
                        yield event.error

    async def wait(self, *, capture_bytes: int = _CAPTURE_BYTES) -> Executed:
        """Wait for the end, and collect what was not read in another way, up to a limit."""
        async for event in self.events():
            if isinstance(event, Printed | Display):
                self._captured_bytes += len(event.text) if isinstance(event, Printed) else event.ByteSize()
            if self._captured_bytes <= capture_bytes or isinstance(event, CodeError):
                self._captured.append(event)
        printed = [each for each in self._captured if isinstance(each, Printed)]
        if self._captured_bytes > capture_bytes:
            printed.append(Printed("stderr", f"\n[what came after {capture_bytes} bytes was not kept]\n"))
        return Executed(
            self.action,
            "".join(each.text for each in printed if each.stream == "stdout"),
            "".join(each.text for each in printed if each.stream == "stderr"),
            [each for each in self._captured if isinstance(each, Display)],
            next((each for each in self._captured if isinstance(each, CodeError)), None),
        )

    async def interrupt(self) -> Action:
        """As Ctrl-C does, which the code may catch. Code that has not started is withdrawn."""
        return await self._process.signal("INT")

    async def cancel(self) -> Action:
        """Interrupt it, kill its kernel if it goes on for two more seconds, and end what it started."""
        return await self._process.kill()

    async def detach(self) -> None:
        """Stop reading for now. The code goes on."""
        await self._process.detach()

    def _state(self, action: Action) -> list[CodeEvent]:
        if exit_code_of(action) <= 0 or self._failed:
            return [action]
        name = enum_word(Result.Outcome, action.result.outcome).title().replace("_", "")
        return [CodeError(name=name, value=action.result.message), action]


class AsyncInterpreter:
    """Runs code in contexts, each of which keeps its variables between calls."""

    def __init__(self, agent: Callable[[], Awaitable[Connection]], chat_id: str) -> None:
        self._agent = agent
        self._chat_id = chat_id

    async def run(self, code: str, **options: Unpack[CodeOptions]) -> Executed:
        """Run it to its end. If it is held, that takes until a person decides."""
        options.setdefault("lossless", True)
        return await (await self.start(code, **options)).wait()

    async def start(self, code: str, **options: Unpack[CodeOptions]) -> AsyncExecution:
        """Doesn't wait for it."""
        fields = {**options, "timeout": duration(options.get("timeout"))}
        request = message(pb.RunCodeRequest, chat_id=self._chat_id, code=code, **fields)
        async with self._connected() as agent:
            return AsyncExecution(await AsyncProcess.open(agent, "RunCode", request))

    async def attach(self, action_id: str, *, offset: int = 0, snapshot: bool = False) -> AsyncExecution:
        """Follow code from an offset in its output. With `snapshot`, only as far as it has come."""
        request = AttachRequest(chat_id=self._chat_id, action_id=action_id, offset=offset, snapshot=snapshot)
        async with self._connected() as agent:
            return AsyncExecution(await AsyncProcess.attach(agent, request))

    async def create_context(
        self, *, language: str = "", cwd: PathText = "", request_id: str = ""
    ) -> pb.CodeContext:
        request = message(
            pb.CreateContextRequest, chat_id=self._chat_id, language=language, cwd=cwd, request_id=request_id
        )
        async with self._connected() as agent:
            return await agent.call("CreateContext", request, pb.CodeContext)

    async def list_contexts(self) -> list[pb.CodeContext]:
        request = pb.ListContextsRequest(chat_id=self._chat_id)
        async with self._connected() as agent:
            pages = agent.pages("ListContexts", request, pb.ListContextsResponse)
            return [context async for page in pages for context in page.contexts]

    async def restart_context(self, context_id: str) -> pb.CodeContext:
        request = message(pb.RestartContextRequest, chat_id=self._chat_id, context_id=context_id)
        async with self._connected() as agent:
            return await agent.call("RestartContext", request, pb.CodeContext)

    async def delete_context(self, context_id: str, *, allow_missing: bool = False) -> None:
        request = message(
            pb.DeleteContextRequest, chat_id=self._chat_id, context_id=context_id, allow_missing=allow_missing
        )
        async with self._connected() as agent:
            await agent.call("DeleteContext", request, Empty)

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[Connection]:
        try:
            yield await self._agent()
        except UnimplementedError:
            problem = "this sandbox's agent is older than the interpreter; restart the sandbox"
            raise error_of(Refusal(Reason.AGENT_OUTDATED, problem)) from None
