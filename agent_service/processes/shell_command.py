"""A command in a named shell."""

import asyncio
import contextlib
import errno
import itertools
import os
import re
import shlex
import signal
import stat
from collections.abc import AsyncIterator, Mapping

from agent_service.actions.action import Action
from agent_service.actions.output import Stream
from agent_service.actions.path_text import as_text
from agent_service.actions.workspace import workspace
from agent_service.gate.bash.scope import either, fresh_scope, unchanged
from agent_service.gate.judge import Judge
from agent_service.gate.values import UNKNOWN, from_outside
from agent_service.processes import bash_driver
from agent_service.processes.command import GRACE_SECONDS, Command
from agent_service.processes.launch import Launch
from agent_service.processes.pipes import InputPipe, OutputPipe
from agent_service.processes.shell import Bash, Shells
from agent_service.processes.spawner import Spawner, StartFailure
from agent_service.processes.syntax_check import syntax_error
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.agent_pb2 import ExecuteRequest
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire import fields
from sandward.wire.errors import field_refusal

# A mount point, so the workload can't swap it for a link.
_PIPE_FOLDER = "/dev/shm"
_NO_ACTION = 0
# Time for a program that the shell was just starting to appear.
_FORK_SECONDS = 0.05
# Once its command has ended, a shell gets so many looks to answer: more, if it may only lack a processor.
_LOOK_SECONDS, _IDLE_LOOKS, _BUSY_LOOKS = 0.1, 10, 100
_OFFER_SECONDS = 0.5


class ShellCommand(Command):
    def __init__(
        self,
        request: ExecuteRequest,
        launch: Launch,
        shells: Shells,
        spawner: Spawner,
        environment: Mapping[str, str],
    ) -> None:
        self._script = request.script or " ".join(map(bash_driver.quoted, request.argv))
        super().__init__(launch, request.script or shlex.join(request.argv), spawner)
        self._name = fields.label("shell", request.shell, 128)
        if launch.terminal:
            raise field_refusal("shell", "a command in a named shell can't have a terminal")
        for name in request.env:
            if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
                raise field_refusal("env", f"{name!r} is not a name that a shell can export")
        self._cwd, self._env = request.cwd and launch.cwd, dict(request.env)
        self._shells, self._environment = shells, environment
        self._shell = shells.join(self._name)
        self._outcome = unchanged(None)
        self._begun = asyncio.Event()
        # The command's own, which stands if the shell is then killed for being unusable.
        self._exit_code: int | None = None
        self._unusable = False
        self._cleanup = contextlib.ExitStack()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._shell.turn:
            yield

    def submit_to(self, judge: Judge) -> None:
        bash = self._shell.bash
        scope = bash.scope if bash and bash.alive else fresh_scope(self._environment, workspace.path)
        scope = scope.moved_to([judge.effects.files.resolve(from_outside(self._directory()))])
        given = {name: from_outside(value) for name, value in self._env.items()}
        self._outcome = self._judge_in(judge, scope.assign(given, export=True))

    async def rule_out(self, action: Action) -> bool:
        # The shell reads it whole, in braces, whose end a here-document with no last delimiter would swallow.
        for text in (self._script, f"{{ :; {self._script}\n\n}}"):
            if complaint := await syntax_error(self._spawner, action, text):
                self._syntax_error, self._outcome = complaint, unchanged(None)
                return True
        return False

    def as_held(self) -> HeldAction:
        held = super().as_held()
        held.shell, held.cwd = self._name, as_text(self._directory())
        return held

    def _pid(self) -> int:
        return self._shell.bash.child.pid if self._shell.bash else 0

    def _directory(self) -> str:
        bash = self._shell.bash
        if self._cwd or not bash or not bash.alive:
            return self._cwd or workspace.path
        try:
            return os.readlink(f"/proc/{bash.child.pid}/cwd")
        except OSError:
            return UNKNOWN

    def _remember(self, bash: Bash, exit_code: int) -> None:
        after = self._outcome.after or bash.scope
        if exit_code:
            # It may have stopped anywhere, so whatever it might have changed is no longer known.
            bash.scope = either(bash.scope, after.forget(after.changed_since(bash.scope))) or after
        else:
            bash.scope = self._outcome.succeeded or after

    async def perform(self, action: Action) -> Result:
        died_before = bool(self._shell.bash and not self._shell.bash.alive)
        if died_before:
            self._shell.bash = None
        with self._cleanup:
            result = await super().perform(action)
        bash = self._shell.bash
        if bash and bash.alive:
            bash.last_status = result.exit_code
            self._remember(bash, result.exit_code)
            # Else a later kill of this action would take the shell with it.
            self._spawner.lineage.mark(bash.child.pid, _NO_ACTION)
        else:
            self._shell.bash = None
        if died_before or (bash and not bash.alive):
            when = (
                "had ended, so this ran in a fresh one"
                if died_before
                else f"{'was left unusable' if self._unusable else 'ended'}, "
                "and its next command gets a fresh one"
            )
            note = f"shell {self._name!r} {when}: its directory, variables and functions are gone"
            result.shell_replaced, result.message = True, "; ".join(filter(None, (result.message, note)))
        return result

    def release(self) -> None:
        super().release()
        self._shells.leave(self._name)
        self._script, self._env, self._outcome = "", {}, unchanged(None)

    async def send_signal(self, action: Action, number: int) -> None:
        await action.until(lambda: self._input is not None or action.ended)
        if not action.ended and (bash := self._shell.bash):
            if number == signal.SIGINT:
                await self._interrupt(bash)
                await asyncio.sleep(_FORK_SECONDS)
            await self._spawner.lineage.signal_all(action.number, number, spare=bash.child.pid)

    async def _interrupt(self, bash: Bash) -> None:
        """Not before the shell has read the whole command: it would take the rest for commands."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._begun.wait()
            bash.signal(bash_driver.INTERRUPT)

    async def _end(
        self, action: Action, status: "asyncio.Future[int]", *, gently: bool, spare: int | None = None
    ) -> None:
        bash = self._shell.bash
        assert bash
        await self._interrupt(bash)
        await super()._end(action, status, gently=gently, spare=bash.child.pid)
        if not (await asyncio.wait([status], timeout=GRACE_SECONDS))[0]:
            bash.signal(signal.SIGKILL)
        await status
        # The shell may have started something more before it saw the interruption.
        await super()._end(action, status, gently=False, spare=bash.child.pid)

    def _start(self, action: Action) -> "asyncio.Future[int]":
        bash = self._shell.bash = self._shell.bash or Bash(
            action, self._spawner, self._environment, self.launch.user
        )
        if self.launch.user not in (None, bash.user):
            problem = "is another user's; leave out the user, or use sudo in it"
            raise StartFailure(f"shell {self._name!r}", OSError(errno.EPERM, problem))
        self._spawner.lineage.mark(bash.child.pid, action.number)
        stdin, stdout, stderr = (f"{_PIPE_FOLDER}/.sandward-{action.id}-{fd}" for fd in range(3))
        for path, stream in ((stdout, Stream.STREAM_STDOUT), (stderr, Stream.STREAM_STDERR)):
            self._outputs.append(OutputPipe(self._make_pipe(path), stream, action.output))
            # A writer of the agent's own: without one, the pipe would look finished before it began.
            self._own_writers.append(_open_pipe(path, os.O_WRONLY))
        # And this keeps the shell from waiting for a writer, if the input has all been written and closed.
        until_begun = self._cleanup.enter_context(contextlib.ExitStack())
        until_begun.callback(os.close, self._make_pipe(stdin, os.O_RDWR))
        self._input = InputPipe(
            _open_pipe(stdin, os.O_WRONLY), self.launch.stdin, close=not self.launch.keep_stdin_open
        )

        self._cleanup.callback(asyncio.create_task(_let_reopen(stdin)).cancel)

        status: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        tag = os.urandom(8).hex()

        def finish(code: int) -> None:
            if not status.done():
                status.set_result(code)

        def on_answer(line: str) -> None:
            if line == f"{tag} {bash_driver.BEGUN}":
                until_begun.close()
                self._begun.set()
            elif match := re.fullmatch(f"{tag} {bash_driver.ENDED} ([0-9]{{1,3}})", line):
                self._exit_code = int(match[1])
            elif match := re.fullmatch(tag + " ([0-9]{1,3}) (.*)", line):
                self._exit_code = int(match[1])
                if match[2] == bash_driver.FIT:
                    finish(self._exit_code)
                else:
                    self._give_up_on(bash)

        def on_death(ended: "asyncio.Future[int]") -> None:
            finish(ended.result() if self._exit_code is None else self._exit_code)

        bash.on_answer = on_answer
        bash.child.status.add_done_callback(on_death)
        self._cleanup.callback(bash.child.status.remove_done_callback, on_death)
        line = bash_driver.command_line(
            self._script, self._cwd, self._env, (stdin, stdout, stderr), tag, bash.last_status
        )
        bash.orders.append((line + bash_driver.closing_line(self._script, tag)).encode())
        self._cleanup.callback(asyncio.create_task(self._watch(action, bash, status)).cancel)
        return status

    async def _watch(self, action: Action, bash: Bash, status: "asyncio.Future[int]") -> None:
        """Give up on a shell that is past its command, and doesn't answer."""
        offered = False
        while self._exit_code is None:
            await asyncio.sleep(_OFFER_SECONDS)
            # One that can't print gives itself away by taking an empty line, after all of its orders.
            if not bash.orders.unread():
                if offered:
                    break
                bash.orders.append(b"\n")
                offered = True
        idle_looks = 0
        for _ in range(_BUSY_LOOKS):
            await asyncio.sleep(_LOOK_SECONDS)
            idle_looks += not self._spawner.lineage.activity(action.number).ready
            if idle_looks == _IDLE_LOOKS:
                break
        if not status.done():
            self._give_up_on(bash)

    def _give_up_on(self, bash: Bash) -> None:
        self._unusable = True
        bash.signal(signal.SIGKILL)

    def _make_pipe(self, path: str, flags: int = os.O_RDONLY) -> int:
        os.mkfifo(path, 0o600)
        self._cleanup.callback(_remove, path)
        return _open_pipe(path, flags)


def _open_pipe(path: str, flags: int) -> int:
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
    if not stat.S_ISFIFO(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(0, "a pipe was replaced")
    return fd


async def _let_reopen(path: str) -> None:
    """Once a named pipe's writer has left, opening /dev/stdin waits for another, and no event tells of it."""
    for step in itertools.count(1):
        await asyncio.sleep(min(step / 100, 1))
        with contextlib.suppress(OSError):
            os.close(_open_pipe(path, os.O_WRONLY))


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
