"""A command's life: start, input, signals, timeout and result."""

import asyncio
import contextlib
import os
import signal

from agent_service.actions import Action, Kind, Work
from agent_service.output import Stream
from agent_service.processes.launch import Launch
from agent_service.processes.pipes import InputPipe, OutputPipe
from agent_service.processes.spawner import Child, Spawner, StartFailure
from sandward.agent.v1.action_pb2 import Result
from sandward.wire.errors import Reason, Refusal

_TERMINATION_GRACE_SECONDS = 1.0


class Command(Work):
    kind = Kind.KIND_COMMAND

    def __init__(self, launch: Launch, summary: str, spawner: Spawner) -> None:
        self.summary = summary
        self._launch = launch
        self._spawner = spawner
        self._child: Child | None = None
        self._input: InputPipe | None = None
        self._outputs: list[OutputPipe] = []
        self._cancelled = False

    async def perform(self, action: Action) -> Result:
        if self._cancelled:
            return _cancellation()
        try:
            child = self._child = self._start(action)
        except StartFailure as failure:
            outcome = Result.OUTCOME_FAILED_TO_START
            return Result(outcome=outcome, exit_code=failure.exit_code, message=str(failure))

        timed_out = not await _ends_within(child, self._launch.timeout)
        if timed_out:
            await self._spawner.lineage.signal_all(action.number, signal.SIGTERM)
            await _ends_within(child, _TERMINATION_GRACE_SECONDS)
        if timed_out or self._cancelled:
            await self._spawner.lineage.signal_all(action.number, signal.SIGKILL)
        status = await child.status
        for pipe in self._outputs:
            pipe.detach()

        if timed_out:
            message = f"timed out after {self._launch.timeout:g} s"
            return Result(outcome=Result.OUTCOME_TIMED_OUT, exit_code=124, message=message)
        if self._cancelled:
            return _cancellation()
        if status < 0:
            message = f"ended by signal {-status} ({signal.strsignal(-status)})"
            return Result(outcome=Result.OUTCOME_SIGNALED, exit_code=128 - status, message=message)
        return Result(outcome=Result.OUTCOME_EXITED, exit_code=status)

    def release(self) -> None:
        if self._input:
            self._input.close()
        self.summary, self._launch, self._outputs = "", Launch([], "", {}), []

    async def write(self, action: Action, data: bytes, *, close: bool, request_id: str) -> None:
        await action.until(lambda: self._input is not None or action.ended)
        if self._input is None:
            raise Refusal(Reason.INPUT_CLOSED, "the command never started")
        await self._input.write(data, close=close, request_id=request_id)

    async def cancel(self, action: Action) -> None:
        self._cancelled = True
        await self._spawner.lineage.signal_all(action.number, signal.SIGKILL)
        await action.finished()

    def send_signal(self, number: int) -> None:
        if self._child and not self._child.status.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    def _start(self, action: Action) -> Child:
        launch = self._launch
        with contextlib.ExitStack() as child_ends:

            def pipe(child_end: int) -> tuple[int, int]:
                ends = os.pipe()
                child_ends.callback(os.close, ends[child_end])
                return ends

            stdin, input_fd = pipe(child_end=0)
            self._input = InputPipe(input_fd, launch.stdin, close=not launch.keep_stdin_open)
            file_actions = [(os.POSIX_SPAWN_DUP2, stdin, 0)]
            for target, stream in ((1, Stream.STREAM_STDOUT), (2, Stream.STREAM_STDERR)):
                output_fd, child_fd = pipe(child_end=1)
                self._outputs.append(OutputPipe(output_fd, stream, action.output))
                file_actions.append((os.POSIX_SPAWN_DUP2, child_fd, target))
            return self._spawner.spawn(action, launch.argv, launch.cwd, launch.env, file_actions)


async def _ends_within(child: Child, seconds: float | None) -> bool:
    await asyncio.wait([child.status], timeout=seconds)
    return child.status.done()


def _cancellation() -> Result:
    return Result(outcome=Result.OUTCOME_CANCELLED, exit_code=128 + signal.SIGKILL, message="cancelled")
