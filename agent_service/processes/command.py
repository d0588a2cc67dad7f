"""A command's life: start, input, signals, timeout and result."""

import asyncio
import contextlib
import os
import shlex
import signal

from agent_service.actions.action import SHOWN_COMMAND_BYTES, Action, Kind, Work, cancellation
from agent_service.actions.output import Stream
from agent_service.gate.bash.scanner import lines_before_error
from agent_service.gate.bash.scope import Outcome, Scope, fresh_scope
from agent_service.gate.judge import Judge
from agent_service.gate.programs.variables import check_variable
from agent_service.gate.values import from_outside
from agent_service.processes.launch import Launch
from agent_service.processes.pipes import InputPipe, OutputPipe, drain
from agent_service.processes.spawner import Child, Spawner, StartFailure, may_lead
from agent_service.processes.syntax_check import syntax_error
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire.errors import Reason, Refusal

GRACE_SECONDS = 1.0
_SHOWN_INPUT_BYTES = 16 * 1024
_RELEASED = Launch([], "", {})


class Command(Work):
    """On pipes. Subclasses start it in other ways."""

    def __init__(
        self, launch: Launch, summary: str, spawner: Spawner, kind: Kind.ValueType = Kind.KIND_COMMAND
    ) -> None:
        self.kind = kind
        self.summary = summary
        self.launch = launch
        self.given_env = launch.given_env
        self._spawner = spawner
        self._child: Child | None = None
        self._input: InputPipe | None = None
        self._outputs: list[OutputPipe] = []
        # Writing ends that the agent holds while the command runs.
        self._own_writers: list[int] = []
        self._syntax_error = b""
        self._cancelled = asyncio.get_running_loop().create_future()

    def submit_to(self, judge: Judge) -> None:
        environment = {name: from_outside(value) for name, value in self.launch.env.items() if name != "PWD"}
        directory = judge.effects.files.resolve(from_outside(self.launch.cwd))
        self._judge_in(judge, fresh_scope(environment, directory))

    async def rule_out(self, action: Action) -> bool:
        """Bash runs each whole line before it reads the next. Only those are then left to run."""
        script = self.launch.script
        if not script or not (complaint := await syntax_error(self._spawner, action, script)):
            return False
        before = await asyncio.to_thread(lines_before_error, script) if "\n" in script.strip() else ""
        if before and before.strip():
            # Were the rest still there, an alias or an option might yet make sense of it.
            said = shlex.quote(complaint.decode(errors="replace"))
            self.launch = self.launch.with_script(f"{before}printf %s {said} >&2; exit 2")
        elif before is not None:
            self._syntax_error = complaint
        return bool(self._syntax_error)

    def size(self) -> int:
        return len(self.summary) + len(self.launch.stdin) + sum(map(len, self.given_env.values()))

    def is_too_long_to_show(self) -> bool:
        return len(" ".join(self.launch.argv).encode()) > SHOWN_COMMAND_BYTES

    def as_held(self) -> HeldAction:
        stdin = self.launch.stdin[:_SHOWN_INPUT_BYTES].decode(errors="replace")
        names = [name[:100] for name in sorted(self.given_env)[:100]]
        return HeldAction(
            command=self.summary.encode()[:SHOWN_COMMAND_BYTES].decode(errors="ignore"),
            cwd=self.launch.cwd,
            env_names=names,
            stdin=stdin,
        )

    def _judge_in(self, judge: Judge, scope: Scope) -> Outcome:
        launch = self.launch
        for name, value in self.given_env.items():
            with judge.reading(f"{name}=..."):
                check_variable(judge, name, from_outside(value), scope)
        stdin = (
            None
            if launch.keep_stdin_open or launch.terminal
            else from_outside(launch.stdin.decode(errors="replace"))
        )
        if launch.script:
            return judge.script(from_outside(launch.script), scope, stdin)
        return judge.command(list(map(from_outside, launch.argv)), scope, stdin)

    async def perform(self, action: Action) -> Result:
        if self._syntax_error:  # The gate has passed it on the promise that nothing starts.
            stream = Stream.STREAM_STDOUT if self.launch.terminal else Stream.STREAM_STDERR
            action.output.append(stream, self._syntax_error)
            return Result(outcome=Result.OUTCOME_EXITED, exit_code=2)
        kills_before = self._spawner.memory.kills()
        try:
            status = self._start(action)
        except (StartFailure, OSError) as error:
            failure = error if isinstance(error, StartFailure) else StartFailure("its streams", error)
            return Result(
                outcome=Result.OUTCOME_FAILED_TO_START, exit_code=failure.exit_code, message=str(failure)
            )

        action.record.pid = self._pid()
        ends = (status, self._cancelled)
        timed_out = not await self._spawner.freezer.wait(ends, self.launch.timeout)
        cancelled = self._cancelled.done()
        if timed_out or cancelled:
            await self._end(action, status, gently=timed_out)
        code = await status
        _close_all(self._own_writers)
        await drain(self._outputs, lambda: self._spawner.lineage.activity(action.number))

        if timed_out:
            message = f"timed out after {self.launch.timeout:g} s"
            return Result(outcome=Result.OUTCOME_TIMED_OUT, exit_code=124, message=message)
        if cancelled:
            return cancellation()
        if code and self._spawner.memory.kills() > kills_before:
            if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
                message = "killed: the sandbox ran out of memory"
                return Result(
                    outcome=Result.OUTCOME_OUT_OF_MEMORY, exit_code=128 + signal.SIGKILL, message=message
                )
            if code > 0:
                message = (
                    f"exit code {code}; meanwhile the sandbox ran out of memory, and a process was killed"
                )
                return Result(outcome=Result.OUTCOME_EXITED, exit_code=code, message=message)
        if code < 0:
            message = f"ended by signal {-code} ({signal.strsignal(-code)})"
            return Result(outcome=Result.OUTCOME_SIGNALED, exit_code=128 - code, message=message)
        return Result(outcome=Result.OUTCOME_EXITED, exit_code=code)

    def release(self) -> None:
        _close_all(self._own_writers)
        if self._input:
            self._input.close()
        self.summary, self.launch, self.given_env, self._outputs = "", _RELEASED, _RELEASED.env, []

    async def write(self, action: Action, data: bytes, *, close: bool, request_id: str) -> None:
        await action.until(lambda: self._input is not None or action.ended)
        if self._input is None:
            raise Refusal(Reason.INPUT_CLOSED, "the command never started")
        await self._input.write(data, close=close, request_id=request_id)

    async def cancel(self, action: Action) -> None:
        """For an action that is executing or has ended."""
        if not self._cancelled.done():
            self._cancelled.set_result(None)
        await action.finished()
        await self._spawner.lineage.signal_all(action.number, signal.SIGKILL)

    async def send_signal(self, action: Action, number: int) -> None:
        if self._child and not self._child.status.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._foreground_group(self._child), number)

    def _pid(self) -> int:
        return self._child.pid if self._child else 0

    def _foreground_group(self, child: Child) -> int:
        return os.getpgid(child.pid)

    async def _end(
        self, action: Action, status: "asyncio.Future[int]", *, gently: bool, spare: int | None = None
    ) -> None:
        if gently:
            await self._spawner.lineage.signal_all(action.number, signal.SIGTERM, spare=spare)
            await asyncio.wait([status], timeout=GRACE_SECONDS)
        await self._spawner.lineage.signal_all(action.number, signal.SIGKILL, spare=spare)

    def _start(self, action: Action) -> "asyncio.Future[int]":
        launch, streams, outputs = self.launch, list[int](), {}
        try:
            stdin, input_fd = os.pipe()
            streams.append(stdin)
            self._input = InputPipe(input_fd, launch.stdin, close=not launch.keep_stdin_open)
            for stream in (Stream.STREAM_STDOUT, Stream.STREAM_STDERR):
                outputs[stream], child_fd = os.pipe()
                streams.append(child_fd)
            self._child = self._spawner.spawn(
                action,
                launch.argv,
                launch.cwd,
                launch.env,
                streams,
                as_leader=may_lead(launch.argv),
                user=launch.user,
            )
        finally:
            _close_all(streams)
            # Only now, while the program is loading.
            self._outputs += [OutputPipe(fd, stream, action.output) for stream, fd in outputs.items()]
        return self._child.status


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
