"""One kernel: its process, and the conversation with it."""

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import Callable, Mapping
from typing import Any

from agent_service.actions.action import Action
from agent_service.actions.output import OutputLog, Stream
from agent_service.gate.values import UNKNOWN
from agent_service.interpreter.channel import Channel, Message
from agent_service.interpreter.specs import CONNECTION_FILE, Spec
from agent_service.processes.pipes import OutputPipe
from agent_service.processes.spawner import Spawner

# A mount point, so the workload can't swap it for a link.
_SOCKET_FOLDER = "/dev/shm"
_PORTS = {"shell_port": 1, "iopub_port": 2, "stdin_port": 3, "control_port": 4, "hb_port": 5}
_RETRY_SECONDS, _ASK_AGAIN_SECONDS = 0.02, 0.25
_LAST_WORDS_BYTES = 1000


class Kernel:
    def __init__(
        self, action: Action, spawner: Spawner, spec: Spec, cwd: str, env: Mapping[str, str]
    ) -> None:
        """Raises StartFailure or OSError."""
        # Why the agent ended it, if it did.
        self.ended_because = ""
        self.last_words = b""
        self.memory_kills = spawner.memory.kills()
        self._loop = asyncio.get_running_loop()
        self.ready: asyncio.Future[None] = self._loop.create_future()
        # Of the code that is running. What comes between two pieces of code is discarded.
        self._log: OutputLog | None = None
        self._on_message: Callable[[Message], None] | None = None
        self._clear = asyncio.Event()
        self._path, self._key = (
            f"{_SOCKET_FOLDER}/.sandward-kernel-{os.urandom(6).hex()}",
            os.urandom(16).hex(),
        )
        self._pipes: list[OutputPipe] = []
        argv = [each.replace(CONNECTION_FILE, f"{self._path}.json") for each in spec.argv]
        try:
            with open(f"{self._path}.json", "x") as file:
                signing = {"key": self._key, "signature_scheme": "hmac-sha256"}
                json.dump({"transport": "ipc", "ip": self._path, **signing, **_PORTS}, file)
            with contextlib.ExitStack() as theirs:
                streams: list[int | str] = [os.devnull]
                for stream in (Stream.STREAM_STDOUT, Stream.STREAM_STDERR):
                    ours, writing = os.pipe()
                    theirs.callback(os.close, writing)
                    self._pipes.append(OutputPipe(ours, stream, self))
                    streams.append(writing)
                self.child = spawner.spawn(action, argv, cwd, {**env, **spec.env}, streams)
        except BaseException:
            self._remove_files()
            raise
        self._conversation = asyncio.create_task(self._converse())
        self.child.status.add_done_callback(self._close)

    @property
    def alive(self) -> bool:
        return not self.child.status.done()

    def directory(self) -> str:
        try:
            return os.readlink(f"/proc/{self.child.pid}/cwd")
        except OSError:
            return UNKNOWN

    def execute(
        self, code: str, metadata: dict[str, Any], log: OutputLog, on_message: Callable[[Message], None]
    ) -> str:
        """Gives the request's id. Until `detach`, all that the kernel says goes to the caller."""
        self.detach()
        self._log, self._on_message = log, on_message
        options = {"silent": False, "store_history": True, "allow_stdin": False, "stop_on_error": False}
        return self._shell.send(
            "execute_request", {"code": code, "user_expressions": {}, **options}, metadata
        )

    def flush(self) -> None:
        for pipe in self._pipes:
            pipe.flush()

    def detach(self) -> None:
        self._log = self._on_message = None
        self._clear.set()
        self.flush()

    def signal(self, number: int) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def kill(self, because: str) -> None:
        if self.alive:
            self.ended_because = self.ended_because or because
            os.kill(self.child.pid, signal.SIGKILL)

    # The pipes' log, which carries what the kernel's child processes and C libraries print.

    def append(self, stream: Stream.ValueType, data: bytes) -> None:
        if self._log:
            self._log.append(stream, data)
        elif not self.ready.done():
            self.last_words = (self.last_words + data)[-_LAST_WORDS_BYTES:]

    def is_congested(self) -> bool:
        return bool(self._log and self._log.is_congested())

    def when_clear(self, resume: Callable[[], None]) -> None:
        assert self._log
        self._log.when_clear(resume)

    async def _converse(self) -> None:
        try:
            with contextlib.ExitStack() as channels:
                self._shell = channels.enter_context(contextlib.closing(await self._connect(1, b"DEALER")))
                published = channels.enter_context(contextlib.closing(await self._connect(2, b"SUB")))
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._listen(self._shell))
                    tasks.create_task(self._listen(published))
                    # What it publishes before the subscription has reached it is lost.
                    while not self.ready.done():
                        self._shell.send("kernel_info_request", {})
                        await asyncio.wait([self.ready], timeout=_ASK_AGAIN_SECONDS)
        except* (OSError, EOFError):
            await asyncio.wait([self.child.status], timeout=1)  # It is most likely dying, and will say how.
        finally:
            self.kill("the kernel stopped answering")

    async def _connect(self, port: int, socket_type: bytes) -> Channel:
        while True:
            with contextlib.suppress(OSError, EOFError):
                return await Channel.open(f"{self._path}-{port}", socket_type, self._key)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _listen(self, channel: Channel) -> None:
        while True:
            message = await channel.receive()
            if self._on_message:
                self._on_message(message)
            elif not self.ready.done() and (message.content or {}).get("execution_state") == "idle":
                self.ready.set_result(None)
            del message  # It may be large, and the next may be long in coming.
            if self.is_congested():
                self._clear.clear()
                self.when_clear(self._clear.set)
                await self._clear.wait()

    def _close(self, _: object) -> None:
        self._conversation.cancel()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        for pipe in self._pipes:
            pipe.detach()
        self._remove_files()

    def _remove_files(self) -> None:
        for ending in (".json", *(f"-{port}" for port in _PORTS.values())):
            with contextlib.suppress(OSError):
                os.unlink(self._path + ending)
