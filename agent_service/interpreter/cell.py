"""One piece of code as an action: its verdict, its kernel's start, its timeout and its result."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from agent_service.actions.action import SHOWN_COMMAND_BYTES, Action, Kind, cancellation
from agent_service.actions.path_text import as_text
from agent_service.gate.bash.scope import Outcome, Scope, unchanged
from agent_service.gate.code.cells import Namespace, judge_cell, judge_other
from agent_service.gate.code.ipython import as_python
from agent_service.gate.judge import Judge
from agent_service.gate.programs.variables import check_variable
from agent_service.gate.values import UNKNOWN, from_outside
from agent_service.interpreter.contexts import Contexts
from agent_service.interpreter.kernel import Kernel
from agent_service.interpreter.outputs import Outputs
from agent_service.interpreter.specs import NO_IPYKERNEL, python_specs
from agent_service.processes.command import Command
from agent_service.processes.launch import Launch
from agent_service.processes.spawner import Spawner, StartFailure
from agent_service.reports.cleaning import clean
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.agent_pb2 import CodeError
from sandward.agent.v1.interpreter_pb2 import RunCodeRequest
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire import fields
from sandward.wire.boot import MAX_COMMAND_BYTES
from sandward.wire.errors import Reason, Refusal, field_refusal

_MAX_CODE_BYTES = 512 * 1024
_START_SECONDS, _INTERRUPT_SECONDS, _REPLY_SECONDS = 60, 2, 1
_NO_ACTION = 0
_LOST = "the context's variables are gone, and its next code gets a fresh kernel"


class Cell(Command):
    def __init__(
        self,
        request: RunCodeRequest,
        contexts: Contexts,
        spawner: Spawner,
        environment: Mapping[str, str],
        command_env: Mapping[str, str],
        for_a_model: bool,
    ) -> None:
        """`for_a_model`, displays and errors are in the output too, as text."""
        fields.check_size("code", len(request.code.encode()), _MAX_CODE_BYTES)
        self._env = fields.variables("env", request.env, MAX_COMMAND_BYTES)
        timeout = fields.seconds("timeout", request.timeout)
        if request.context_id and request.language:
            raise field_refusal("language", "a context has its own; give only one of the two")
        context = (
            contexts.get(request.context_id) if request.context_id else contexts.default_of(request.language)
        )
        if self._env and context.spec:
            raise field_refusal(
                "env", f"only Python takes variables for one call, not {context.record.language}"
            )
        cwd = context.record.cwd
        env = {**environment, "PWD": cwd, **command_env}
        launch = Launch([], cwd, env, timeout=timeout, given_env={**command_env, **self._env})
        super().__init__(launch, request.code.removeprefix("\ufeff"), spawner, Kind.KIND_CODE)
        self._context, self.context_id = context, context.record.context_id
        self._retained, self._for_a_model = contexts.retained, for_a_model
        # What the gate has read, which is what the kernel runs.
        self._python = ""
        self._interrupted = asyncio.get_running_loop().create_future()
        self._running: Kernel | None = None

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._context.turn:
            yield

    def _judge_in(self, judge: Judge, scope: Scope) -> Outcome:
        context, kernel = self._context, self._live_kernel()
        given = {name: from_outside(value) for name, value in self.given_env.items()}
        for name, value in given.items():
            with judge.reading(f"{name}=..."):
                check_variable(judge, name, value, scope)
        scope = scope.assign(given, export=True)
        if kernel:
            scope = replace(scope, knows_all_variables=False).moved_to([from_outside(kernel.directory())])
        if context.spec:
            if not kernel:  # The workload may have written its kernelspec.
                judge.command(list(map(from_outside, context.spec.argv)), scope, "")
            judge_other(
                judge, context.spec.language, self.summary, scope.after_unknown_code() if kernel else scope
            )
        else:
            self._python = self._python or as_python(self.summary)
            judge_cell(judge, self.summary, self._python, context.namespace if kernel else Namespace(), scope)
        return unchanged(scope)

    def is_too_long_to_show(self) -> bool:
        return len(self.summary.encode()) > SHOWN_COMMAND_BYTES

    def as_held(self) -> HeldAction:
        held = super().as_held()
        if (kernel := self._live_kernel()) and (directory := kernel.directory()) != UNKNOWN:
            held.cwd = as_text(directory)
        return held

    async def perform(self, action: Action) -> Result:
        context, earlier = self._context, self._context.kernel
        if context.deleted:
            return cancellation("the context was deleted")
        died_before = self._death(earlier).message if earlier and not earlier.alive else ""
        try:
            kernel = self._live_kernel() or await self._start_kernel(action)
            result = kernel if isinstance(kernel, Result) else await self._run(action, kernel)
        finally:
            if kernel_left := self._live_kernel():
                with contextlib.suppress(OSError):  # Else a later kill of this action would take it along.
                    self._spawner.lineage.mark(kernel_left.child.pid, _NO_ACTION)
            else:
                context.forget_kernel()
        if died_before:
            note = f"before this code, {died_before}; so it ran in a fresh one, without the earlier variables"
            result.context_reset, result.message = True, "; ".join(filter(None, (result.message, note)))
        return result

    def release(self) -> None:
        super().release()
        self._python, self._env, self._running = "", {}, None

    async def write(self, action: Action, data: bytes, *, close: bool, request_id: str) -> None:
        raise Refusal(Reason.INPUT_CLOSED, "code has no stdin")

    async def cancel(self, action: Action) -> None:
        if not self._context.spec:
            await super().cancel(action)
        elif not self._cancelled.done():  # What another kernel has started may be a part of it, and stays.
            self._cancelled.set_result(None)
        await action.finished()

    async def send_signal(self, action: Action, number: int) -> None:
        if number == signal.SIGINT and not self._interrupted.done():
            self._interrupted.set_result(None)
        elif self._running:
            self._running.signal(number)

    def _live_kernel(self) -> Kernel | None:
        kernel = self._context.kernel
        return kernel if kernel and kernel.alive else None

    async def _start_kernel(self, action: Action) -> Kernel | Result:
        context, launch, problems = self._context, self.launch, []
        for spec in [context.spec] if context.spec else python_specs(launch.cwd, launch.env):
            context.forget_kernel()
            try:
                kernel = context.kernel = Kernel(action, self._spawner, spec, launch.cwd, launch.env)
            except (StartFailure, OSError) as error:
                problems.append(str(error))
                continue
            await self._spawner.freezer.wait(
                (kernel.ready, kernel.child.status, self._cancelled), _START_SECONDS
            )
            if kernel.ready.done() and kernel.alive:
                return kernel
            kernel.kill(
                "cancelled" if self._cancelled.done() else f"no kernel answered in {_START_SECONDS} s"
            )
            await asyncio.wait([kernel.child.status])
            if self._cancelled.done() or context.kernel is not kernel:
                return cancellation(kernel.ended_because or "cancelled")
            if (death := self._death(kernel)).outcome == Result.OUTCOME_OUT_OF_MEMORY:
                return death
            if kernel.child.status.result():  # With 0, a Python says that it has no ipykernel.
                problems.append(f"{spec.argv[0]}: {death.message}\n{clean(kernel.last_words)}".strip())
        missing = "the kernel exited at once" if context.spec else NO_IPYKERNEL
        message = as_text("; ".join(dict.fromkeys(problems))) or missing
        return Result(
            outcome=Result.OUTCOME_FAILED_TO_START, exit_code=126 if problems else 127, message=message
        )

    async def _run(self, action: Action, kernel: Kernel) -> Result:
        outputs, namespace = Outputs(action, self._retained, self._for_a_model), self._context.namespace
        if self._interrupted.done():  # While its kernel started.
            outputs.fail(CodeError(name="KeyboardInterrupt"))
            return Result(outcome=Result.OUTCOME_EXITED, exit_code=1, message="raised KeyboardInterrupt")
        action.record.pid, kernel.memory_kills = kernel.child.pid, self._spawner.memory.kills()
        with contextlib.suppress(ProcessLookupError):
            self._spawner.lineage.mark(kernel.child.pid, action.number)
        if not self._context.spec:
            self._python = self._python or as_python(self.summary)
        metadata = {"python": self._python, "env": self._env}
        outputs.request_id = kernel.execute(self.summary, metadata, action.output, outputs.take)
        try:
            stopped = await self._see_through(action, kernel, outputs)
            kernel.flush()
        finally:
            kernel.detach()
        succeeded = outputs.reply.done() and outputs.reply.result()
        with contextlib.suppress(RecursionError):  # Where the gate is on, it has refused such code.
            await asyncio.to_thread(namespace.learn, self._python, succeeded=succeeded)

        if stopped:
            result = stopped
            name = "TimeoutError" if stopped.outcome == Result.OUTCOME_TIMED_OUT else "Cancelled"
        elif not kernel.alive:
            result, name = self._death(kernel), "DeadKernelError"
        elif succeeded:
            return Result(outcome=Result.OUTCOME_EXITED, exit_code=0)
        else:
            # An interrupt that comes just before the code, or just after, leaves the request unanswered.
            outputs.fail(error := outputs.error or CodeError(name="KeyboardInterrupt"))
            return Result(outcome=Result.OUTCOME_EXITED, exit_code=1, message=f"raised {error.name}")
        if not kernel.alive:
            result.context_reset, result.message = True, f"{result.message}; {_LOST}"
        outputs.fail(
            CodeError(name=name, value=result.message, traceback=(outputs.error or CodeError()).traceback)
        )
        return result

    async def _see_through(self, action: Action, kernel: Kernel, outputs: Outputs) -> Result | None:
        """Returns once the kernel is idle or dead, with a result if the code had to be stopped."""
        freezer, ends = self._spawner.freezer, (outputs.idle, kernel.child.status)

        def interrupt(_: object) -> None:
            if not outputs.idle.done():
                kernel.signal(signal.SIGINT)

        # A kernel ignores an interrupt until it has begun.
        outputs.begun.add_done_callback(lambda _: setattr(self, "_running", kernel))
        self._interrupted.add_done_callback(lambda _: outputs.begun.add_done_callback(interrupt))
        stopped = None
        if not await freezer.wait((*ends, self._cancelled), self.launch.timeout):
            message = f"timed out after {self.launch.timeout:g} s"
            stopped = Result(outcome=Result.OUTCOME_TIMED_OUT, exit_code=124, message=message)
        elif self._cancelled.done():
            stopped = cancellation()
        if stopped:
            outputs.begun.add_done_callback(interrupt)
            if not await freezer.wait(ends, _INTERRUPT_SECONDS):
                kernel.kill(stopped.message)
                await asyncio.wait([kernel.child.status])
            if not self._context.spec:  # Another kernel's children may be parts of it.
                await self._spawner.lineage.signal_all(action.number, signal.SIGKILL, spare=kernel.child.pid)
        if not outputs.reply.done():
            await freezer.wait((outputs.reply, kernel.child.status), _REPLY_SECONDS)
        return stopped

    def _death(self, kernel: Kernel) -> Result:
        code = kernel.child.status.result()
        if kernel.ended_because:
            return cancellation(kernel.ended_because)
        if code == -signal.SIGKILL and self._spawner.memory.kills() > kernel.memory_kills:
            message = "the kernel was killed: the sandbox ran out of memory"
            return Result(outcome=Result.OUTCOME_OUT_OF_MEMORY, exit_code=128 - code, message=message)
        if code < 0:
            message = f"the kernel was ended by signal {-code} ({signal.strsignal(-code)})"
            return Result(outcome=Result.OUTCOME_SIGNALED, exit_code=128 - code, message=message)
        return Result(
            outcome=Result.OUTCOME_EXITED, exit_code=code or 1, message=f"the kernel exited with code {code}"
        )
