"""One action, as its caller follows it."""

import codecs
import collections
import contextlib
import functools
import io
import logging
import os
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from google.protobuf.empty_pb2 import Empty

from sandward.agent.v1 import agent_pb2 as pb
from sandward.agent.v1.action_pb2 import Action, Result
from sandward.client import outages
from sandward.client.connection import Connection
from sandward.client.descriptions import describe_wait
from sandward.client.errors import UnavailableError
from sandward.wire.text import enum_word

if TYPE_CHECKING:
    from sandward.agent.v1.interpreter_pb2 import RunCodeRequest

logger = logging.getLogger("sandward.client")

_INPUT_CHUNK_BYTES = 2**20
_CAPTURE_BYTES = 64 * 2**20


def exit_code_of(action: Action) -> int:
    """0 only on success. For an action that has not ended it is -1, where the unset field would read 0."""
    return action.result.exit_code if action.HasField("result") else -1


@dataclass(frozen=True)
class Completed:
    action: Action
    stdout: bytes
    stderr: bytes
    # Output that was no longer retained, or came after the capture was full.
    missing_bytes: int

    @property
    def exit_code(self) -> int:
        """0 only on success, whatever the outcome. -1 if it has not ended, as a snapshot may find."""
        return exit_code_of(self.action)

    @property
    def outcome(self) -> str:
        """Such as "exited", "failed_to_start", "timed_out" or "cancelled"."""
        return enum_word(Result.Outcome, self.action.result.outcome)

    @property
    def text(self) -> str:
        """stdout, as UTF-8."""
        return self.stdout.decode(errors="replace")


class AsyncProcess:
    """Each way of reading goes on from where the last one stopped."""

    def __init__(self, agent: Connection, chat_id: str, action: Action, cursor: str, snapshot: bool) -> None:
        # As last seen. Has `result` once all the output has been read.
        self.action = action
        # Keeps alive what writes a large stdin.
        self._feeding: object = None
        self._agent = agent
        self._patience = outages.with_agent(agent, chat_id)
        self._chat_id = chat_id
        self._cursor = cursor
        self._snapshot = snapshot
        self._stream: AsyncGenerator[pb.ActionEvent, None] | None = None
        # Kept here, so that a `wait` that is interrupted loses nothing.
        self._captured = {pb.Output.STREAM_STDOUT: io.BytesIO(), pb.Output.STREAM_STDERR: io.BytesIO()}
        self._missing = 0
        self._decoders = collections.defaultdict[int, codecs.IncrementalDecoder](
            functools.partial(codecs.getincrementaldecoder("utf-8"), "replace")
        )

    @classmethod
    async def open(
        cls, agent: Connection, method: str, request: "pb.ExecuteRequest | pb.AttachRequest | RunCodeRequest"
    ) -> Self:
        stream = agent.stream(method, request, pb.ActionEvent)
        first = await anext(stream)
        process = cls(agent, request.chat_id, first.action, first.cursor, getattr(request, "snapshot", False))
        process._stream = stream
        return process

    @classmethod
    async def attach(cls, agent: Connection, request: pb.AttachRequest) -> Self:
        return await outages.with_agent(agent, request.chat_id).call(
            lambda: cls.open(agent, "Attach", request)
        )

    async def events(self) -> AsyncGenerator[pb.ActionEvent, None]:
        """Output, gaps and changes of state. A broken stream is resumed, with no gap or repeat."""
        resumed = False
        while not self.action.HasField("result"):
            if self.action.state == Action.STATE_PENDING_APPROVAL and not self._snapshot and not resumed:
                logger.warning("%s", describe_wait(self.action))
            if self._stream is None:
                request = pb.AttachRequest(
                    chat_id=self._chat_id,
                    action_id=self.action.action_id,
                    cursor=self._cursor,
                    snapshot=self._snapshot,
                )
                self._stream = self._agent.stream("Attach", request, pb.ActionEvent)
            # Whatever interrupts the read ends that stream, and the next read starts another.
            stream, self._stream = self._stream, None
            try:
                event = await anext(stream, None)
            except UnavailableError as error:
                if self._patience.covers(error):
                    await self._patience.outlast(error)
                elif resumed:
                    raise
                resumed = True
                continue
            if event is None:
                return
            self._stream, self._cursor = stream, event.cursor
            if event.HasField("action"):
                self.action = event.action
            else:
                resumed = False
            yield event
        await self.detach()

    async def next_state(self) -> Action:
        """For an action that has not started: wait until it is held, starts or ends."""
        if not self.action.HasField("start_time"):
            async with contextlib.aclosing(self.events()) as events:
                await anext(events, None)
        return self.action

    async def output(self) -> AsyncGenerator[pb.Output | pb.Gap, None]:
        """Exact bytes, and a Gap for any that were no longer retained."""
        async with contextlib.aclosing(self.events()) as events:
            async for event in events:
                if event.WhichOneof("event") in ("output", "gap"):
                    yield event.output if event.HasField("output") else event.gap

    async def text(self) -> AsyncGenerator[str, None]:
        """Both streams as UTF-8, in which a character that was split between chunks is whole."""
        async with contextlib.aclosing(self.output()) as items:
            async for item in items:
                if isinstance(item, pb.Gap):
                    yield f"{self._undecoded()}\n[{item.size} bytes of output were lost]\n"
                elif decoded := self._decoders[item.stream].decode(item.data):
                    yield decoded
        if rest := self._undecoded():
            yield rest

    async def wait(self, *, capture_bytes: int = _CAPTURE_BYTES) -> Completed:
        """Wait for the end, and collect the output that was not read in another way, up to a limit."""
        async for item in self.output():
            if isinstance(item, pb.Gap):
                self._missing += item.size
            else:
                data = item.data
                kept = data[: max(0, capture_bytes - sum(each.tell() for each in self._captured.values()))]
                self._captured[item.stream].write(kept)
                self._missing += len(data) - len(kept)
        stdout, stderr = (each.getvalue() for each in self._captured.values())
        return Completed(self.action, stdout, stderr, self._missing)

    async def write(self, data: bytes | str, *, close: bool = False) -> None:
        """Write to the stdin of a command that was started with a terminal or keep_stdin_open."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data) or 1, _INPUT_CHUNK_BYTES):
            end = start + _INPUT_CHUNK_BYTES
            request = pb.WriteInputRequest(
                chat_id=self._chat_id,
                action_id=self.action.action_id,
                data=data[start:end],
                close=close and end >= len(data),
                request_id=os.urandom(16).hex() if self._agent.reconnect_timeout else "",
            )
            await self._patience.call(functools.partial(self._agent.call, "WriteInput", request, Empty))

    async def resize(self, rows: int, columns: int) -> None:
        size = pb.TerminalSize(rows=rows, columns=columns)
        request = pb.ResizeRequest(chat_id=self._chat_id, action_id=self.action.action_id, terminal=size)
        await self._agent.call("Resize", request, Empty)

    async def signal(self, name: str) -> Action:
        request = pb.SignalRequest(chat_id=self._chat_id, action_id=self.action.action_id, signal=name)
        return await self._agent.call("Signal", request, Action)

    async def kill(self) -> Action:
        """End the command and everything that descends from it."""
        return await self.signal("KILL")

    async def detach(self) -> None:
        """Stop reading for now. The command goes on, and no longer waits for this reader."""
        if self._stream:
            stream, self._stream = self._stream, None
            await stream.aclose()

    def _undecoded(self) -> str:
        return "".join(decoder.decode(b"", final=True) for decoder in self._decoders.values())
