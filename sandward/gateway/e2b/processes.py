"""process.Process: commands and terminals, each an action."""

import asyncio
import base64
import os
import shlex
import signal
import time
import zlib
from typing import Any, Literal

from pydantic import Base64Bytes, Field

from sandward.agent.v1 import agent_pb2 as pb
from sandward.agent.v1.action_pb2 import Action, Result
from sandward.client.connection import duration
from sandward.client.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from sandward.gateway.e2b import connect
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.errors import gone
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.inside import Inside
from sandward.gateway.upstream import Answers
from sandward.wire.boot import STOPPED

_BASH, _SCRIPT, _TERMINAL = "/bin/bash", ["-l", "-c"], ["-i", "-l"]
_INPUT_BYTES = 2**20
# Linux gives no process a higher one.
_HIGHEST_PID = 2**22
_EXITS_REMEMBERED_SECONDS = 30
# A caller's own clock started a little sooner than ours.
_CLOCKS_APART_SECONDS = 1
_STREAMS = {pb.Output.STREAM_STDOUT: "stdout", pb.Output.STREAM_STDERR: "stderr"}


class _Config(Body):
    cmd: str
    args: list[str] = []
    envs: dict[str, str] = {}
    cwd: str = ""


class _Size(Body):
    rows: int = Field(default=24, lt=2**31, ge=0)
    cols: int = Field(default=80, lt=2**31, ge=0)


class _Pty(Body):
    size: _Size = _Size()

    def terminal(self) -> pb.TerminalSize:
        return pb.TerminalSize(rows=self.size.rows, columns=self.size.cols)


class _Start(Body):
    process: _Config
    pty: _Pty | None = None
    tag: str = ""
    stdin: bool = True


class _Selector(Body):
    pid: int = 0
    tag: str = ""


class _Input(Body):
    stdin: Base64Bytes = b""
    pty: Base64Bytes = b""


class _About(Body):
    process: _Selector = _Selector()
    input: _Input = _Input()
    pty: _Pty = _Pty()
    signal: Literal["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"] = "SIGNAL_SIGKILL"


class _InputEvent(Body):
    start: _About | None = None
    data: _About = _About()


async def start(exchange: Exchange, inside: Inside) -> None:
    wanted, timeout = connect.only_message(exchange, _Start), connect.timeout_of(exchange)
    config, fields = wanted.process, dict[str, Any]()
    if config.cmd == _BASH and config.args[:-1] == _SCRIPT:
        form, fields["script"] = "script", config.args[-1] or ":"
    elif config.cmd == _BASH and config.args == _TERMINAL:
        form, fields["script"] = "shell", f"exec {_BASH} -i"
    else:
        form, fields["argv"] = "argv", [config.cmd, *config.args]
    request = inside.command(
        config.cwd,
        config.envs,
        terminal=wanted.pty and wanted.pty.terminal(),
        keep_stdin_open=wanted.stdin and not wanted.pty,
        timeout=duration(timeout),
        lossless=True,
        # It is all of a request that an action keeps.
        request_id=f"e2b {os.urandom(6).hex()} {form} {'pty' if wanted.pty else 'pipes'} {wanted.tag}",
        **fields,
    )
    follower = _Follower(exchange, inside)
    deadline = timeout and time.monotonic() + timeout - _CLOCKS_APART_SECONDS
    try:
        await follower.follow("Execute", request, timeout)
    finally:
        if follower.is_waiting and deadline and time.monotonic() >= deadline:
            # Its caller has been told that it failed, so a later approval must not run it.
            await inside.signal_on_leaving(follower.action.action_id, "KILL")


async def reconnect(exchange: Exchange, inside: Inside) -> None:
    selector = connect.only_message(exchange, _About).process
    action = await _find(inside, selector, ended_too=True)
    request = pb.AttachRequest(chat_id=inside.chat_id, action_id=action.action_id, offset=action.output_bytes)
    await _Follower(exchange, inside).follow("Attach", request, connect.timeout_of(exchange))


async def list_processes(exchange: Exchange, inside: Inside) -> None:
    await exchange.json({"processes": list(map(_described, await _actions(inside, live_only=True)))})


async def send_input(exchange: Exchange, inside: Inside) -> None:
    wanted = exchange.body(_About)
    await _write(inside, await _find(inside, wanted.process), wanted.input)
    await exchange.json({})


async def stream_input(exchange: Exchange, inside: Inside) -> None:
    action = None
    async for event in connect.messages(exchange, _InputEvent):
        if event.start:
            action = await _find(inside, event.start.process)
        elif action is None:
            raise InvalidArgumentError("the first message must name the process")
        else:
            await _write(inside, action, event.data.input)
    await connect.send(exchange, {}, end={})


async def close_stdin(exchange: Exchange, inside: Inside) -> None:
    await _tell(exchange, inside, "WriteInput", pb.WriteInputRequest(close=True))


async def send_signal(exchange: Exchange, inside: Inside) -> None:
    name = exchange.body(_About).signal.removeprefix("SIGNAL_")
    await _tell(exchange, inside, "Signal", pb.SignalRequest(signal=name))


async def update(exchange: Exchange, inside: Inside) -> None:
    await _tell(exchange, inside, "Resize", pb.ResizeRequest(terminal=exchange.body(_About).pty.terminal()))


class _Follower:
    def __init__(self, exchange: Exchange, inside: Inside) -> None:
        self._exchange, self._inside = exchange, inside
        self.action = Action()

    @property
    def is_waiting(self) -> bool:
        action = self.action
        return bool(action.action_id) and not (action.HasField("start_time") or action.HasField("result"))

    async def follow(self, method: str, request: Any, timeout: float | None) -> None:
        try:
            async with (
                asyncio.timeout(timeout),
                self._inside.calls.stream(method, request) as events,
                connect.kept_alive(self._exchange, {"event": {"keepalive": {}}}),
            ):
                last = await self._relay(events)
                await events.next()
        except TimeoutError:
            held = f", while ticket {self.action.ticket_id} waited for a person" * self.is_waiting
            raise DeadlineExceededError(f"timed out after {timeout:g} s{held}") from None
        await connect.send(self._exchange, *({"event": each} for each in last), end={})

    async def _relay(self, events: Answers) -> list[dict[str, Any]]:
        """Gives the last events, which go out with the stream's end."""
        while event := await events.next():
            news = []
            if event.HasField("action"):
                self.action = action = event.action
                if action.result.outcome == Result.OUTCOME_FAILED_TO_START and not self._exchange.streaming:
                    raise InvalidArgumentError(action.result.message)
                is_known = not self.is_waiting or action.state == Action.STATE_PENDING_APPROVAL
                if is_known and not self._exchange.streaming:
                    news.append({"start": {"pid": action.pid or _stand_in_pid(action)}})
                if action.HasField("result"):
                    return news + self._ending(action.result)
            elif event.HasField("gap"):
                news.append(self._data("stderr", f"\n[{event.gap.size} bytes were lost]\n".encode()))
            else:
                news.append(self._data(_STREAMS.get(event.output.stream, "stdout"), event.output.data))
            if news:
                await connect.send(self._exchange, *({"event": each} for each in news))
        raise UnavailableError("the command's stream ended before the command")

    def _ending(self, result: Result) -> list[dict[str, Any]]:
        if result.message == STOPPED:
            raise gone(self._inside.sandbox.sandbox_id, "it was stopped while the command ran")
        if result.outcome == Result.OUTCOME_TIMED_OUT:
            raise DeadlineExceededError(result.message)
        if result.outcome in (
            Result.OUTCOME_SIGNALED,
            Result.OUTCOME_CANCELLED,
            Result.OUTCOME_OUT_OF_MEMORY,
        ):
            name = signal.strsignal(result.exit_code - 128) if 128 < result.exit_code < 160 else "killed"
            status = f"signal: {name}".lower()
            return [{"end": {"exitCode": -1, "status": status, "error": result.message or status}}]
        end = {"exitCode": result.exit_code, "exited": True, "status": f"exit status {result.exit_code}"}
        if result.exit_code:
            end["error"] = result.message or end["status"]
        # The SDKs' exceptions show stderr, and not `error`.
        said = [self._data("stderr", f"{result.message}\n".encode())] * (
            result.outcome != Result.OUTCOME_EXITED
        )
        return [*said, {"end": end}]

    def _data(self, stream: str, data: bytes) -> dict[str, Any]:
        return {
            "data": {"pty" if _notes(self.action)[1] == "pty" else stream: base64.b64encode(data).decode()}
        }


def _notes(action: Action) -> list[str]:
    """The form, the kind of streams and the tag, from `start`."""
    return [*action.request_id.split(" ", 4), "", "", "", ""][2:5]


def _stand_in_pid(action: Action) -> int:
    """For a command that is held, as no SDK gives its caller a handle before it has a pid."""
    return _HIGHEST_PID + 1 + zlib.crc32(action.action_id.encode()) % 2**30


def _described(action: Action) -> dict[str, Any]:
    form, _, tag = _notes(action)
    try:
        words = shlex.split(action.summary) if form == "argv" else []
    except ValueError:  # It was cut inside quotes.
        words = action.summary.split()
    cmd, *args = words or [_BASH, *(_TERMINAL if form == "shell" else [*_SCRIPT, action.summary])]
    described = {"pid": action.pid or _stand_in_pid(action), "config": {"cmd": cmd, "args": args}}
    return described | ({"tag": tag} if tag else {})


async def _actions(inside: Inside, *, live_only: bool) -> list[Action]:
    request = pb.ListActionsRequest(chat_id=inside.chat_id, live_only=live_only)
    found = await inside.calls.all_of("ListActions", request, "actions")
    return [each for each in found if each.request_id.startswith("e2b ")]


async def _find(inside: Inside, selector: _Selector, *, ended_too: bool = False) -> Action:
    for action in reversed(await _actions(inside, live_only=not ended_too)):
        if action.HasField("end_time") and time.time() - action.end_time.seconds > _EXITS_REMEMBERED_SECONDS:
            continue
        if (
            selector.pid in (action.pid or None, _stand_in_pid(action))
            or (_notes(action)[2] or None) == selector.tag
        ):
            return action
    raise NotFoundError(
        f"process with {f'tag {selector.tag}' if selector.tag else f'pid {selector.pid}'} not found"
    )


async def _tell(exchange: Exchange, inside: Inside, method: str, request: Any) -> None:
    action = await _find(inside, exchange.body(_About).process)
    request.chat_id, request.action_id = inside.chat_id, action.action_id
    await inside.calls.ask(method, request)
    await exchange.json({})


async def _write(inside: Inside, action: Action, given: _Input) -> None:
    data = given.stdin or given.pty
    for at in range(0, len(data), _INPUT_BYTES):
        part = data[at : at + _INPUT_BYTES]
        request = pb.WriteInputRequest(chat_id=inside.chat_id, action_id=action.action_id, data=part)
        await inside.calls.ask("WriteInput", request)
