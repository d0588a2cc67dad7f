"""The one place that starts a process, and PID 1's duty of reaping them all."""

import asyncio
import contextlib
import errno
import functools
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from agent_service.actions.action import Action, State
from agent_service.actions.freezer import Freezer
from agent_service.confine import libc
from agent_service.gate.bash.syntax import CHECK_ARGV
from agent_service.processes.fork_spawn import ForkSpawn
from agent_service.processes.lineage import Lineage
from agent_service.processes.memory import MemoryGuard
from agent_service.processes.processors import as_many_processors_as
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.accounts import Account
from sandward.wire.boot import BASE_ENVIRONMENT

if TYPE_CHECKING:
    from agent_service.processes.users import Users

_BASH = CHECK_ARGV[0]

# Starts a program with its argv, environment and standard streams, and gives its id.
Start = Callable[[str, Sequence[str], Mapping[str, str], Sequence[int | str]], int]


class StartFailure(Exception):
    def __init__(self, what: str, error: OSError) -> None:
        super().__init__(f"{what}: {error.strerror}")
        self.exit_code = 127 if error.errno == errno.ENOENT else 126


@dataclass(frozen=True)
class Child:
    pid: int
    # The exit code, or minus the number of the signal that ended it.
    status: "asyncio.Future[int]"


def open_child_signals() -> int:
    """A descriptor that is readable once a child has ended. Call before any thread starts.

    With a handler instead, the workload could interrupt PID 1 at will by sending it SIGCHLD.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
    return libc.call("signalfd", -1, libc.signal_set([signal.SIGCHLD]), os.O_NONBLOCK | os.O_CLOEXEC)


class Spawner:
    def __init__(
        self,
        start: Start,
        lineage: Lineage,
        child_signals: int,
        memory: MemoryGuard,
        policy: Policy,
        freezer: Freezer,
        users: "Users | None",
    ) -> None:
        self.freezer = freezer
        self.users = users
        self._policy = policy
        self.lineage = lineage
        self.memory = memory
        self._start = start
        self._forking = start if isinstance(start, ForkSpawn) else ForkSpawn(max_processes=None)
        self._children: dict[int, Child] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(child_signals, self._reap, child_signals)

    def spawn(
        self,
        action: Action,
        argv: list[str],
        cwd: str,
        env: Mapping[str, str],
        streams: Sequence[int | str],
        *,
        as_leader: bool = True,
        user: Account | None = None,
    ) -> Child:
        """It gets a new session and process group, which it leads unless told otherwise. That is slower."""
        if action.state != State.STATE_EXECUTING:
            raise RuntimeError(f"action {action.id} may not start a process in state {action.state}")
        return self._spawn(self._starter(user, as_leader=as_leader), action.number, argv, cwd, env, streams)

    def spawn_for(
        self,
        number: int,
        user: Account,
        umask: int,
        argv: list[str],
        cwd: str,
        env: Mapping[str, str],
        streams: Sequence[int],
    ) -> Child:
        """For a process of the workload's, whose action has that number."""
        return self._spawn(
            self._starter(user, as_leader=may_lead(argv), umask=umask), number, argv, cwd, env, streams
        )

    def spawn_parser(self, action: Action, script: str, stderr: int) -> Child:
        """The one process that may start before a verdict: a bash that parses a script, and runs nothing."""
        argv = [*CHECK_ARGV, "-c", "--", script, "bash"]
        return self._spawn(
            self._start, action.number, argv, "/", BASE_ENVIRONMENT, (os.devnull, os.devnull, stderr)
        )

    def _starter(self, user: Account | None, *, as_leader: bool = True, umask: int | None = None) -> Start:
        try:
            enter = self.users.entering(user or self.users.default) if self.users else None
        except OSError as error:
            raise StartFailure("its user can't be shown", error) from None
        if as_leader and not enter and umask is None:
            return self._start
        prepare = functools.partial(self._prepare, self.users.proc, enter) if self.users else None
        return replace(self._forking, as_leader=as_leader, prepare=prepare, umask=umask)

    def _prepare(self, proc: int, enter: Callable[[], None] | None) -> None:
        self.memory.mark_child(proc)
        if enter:
            enter()

    def _spawn(
        self,
        start: Start,
        number: int,
        argv: list[str],
        cwd: str,
        env: Mapping[str, str],
        streams: Sequence[int | str],
    ) -> Child:
        try:
            # posix_spawn has no directory of its own. The agent's threads use no relative path.
            os.chdir(cwd)
            # By way of /proc/self/fd, a path can lead to a folder that is covered, as only the agent may have
            # it.
            if not _is_in_sight():
                os.chdir("/")
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            raise StartFailure(f"cwd {cwd}", error) from None
        try:
            program = argv[0] if "/" in argv[0] else _find(argv[0], env["PATH"])
            if program is None:
                raise FileNotFoundError(errno.ENOENT, "command not found")
            self.lineage.mark(0, number)
            cpus = self._policy.limits.cpus
            # With sudo, the workload chooses when the agent forks, so the agent can't stand in for the child.
            marks_itself = isinstance(start, ForkSpawn) and start.prepare
            with (
                contextlib.nullcontext() if marks_itself else self.memory.spawning(),
                as_many_processors_as(cpus) if cpus else contextlib.nullcontext(),
            ):
                pid = start(program, argv, env, streams)
        except OSError as error:
            if error.errno == errno.ENOENT and argv[0] == _BASH:
                error.strerror = (
                    "the image has no bash, which a script or a shell needs; a program can run as argv"
                )
            raise StartFailure(argv[0], error) from None
        finally:
            with contextlib.suppress(PermissionError):  # In a writable root, the child may have locked it.
                os.chdir("/")
        child = self._children[pid] = Child(pid, self._loop.create_future())
        return child

    def _reap(self, child_signals: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(child_signals, 4096)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                # A stop is reported too, if the child made the agent its tracer.
                if not os.WIFSTOPPED(status) and (child := self._children.pop(pid, None)):
                    child.status.set_result(os.waitstatus_to_exitcode(status))


def may_lead(argv: list[str]) -> bool:
    """As a group's leader, setsid would fork and exit with 0 at once. But `kill -- -$$` needs to be one."""
    words = " ".join(argv)
    return "setsid" not in words or "-$$" in words


def _find(name: str, path: str) -> str | None:
    """As shutil.which, which raises and catches an error for each folder that lacks it."""
    candidates = (f"{folder}/{name}" if folder else name for folder in path.split(":") if path)
    return next((each for each in candidates if os.access(each, os.X_OK) and not os.path.isdir(each)), None)


def _is_in_sight() -> bool:
    """Whether the working directory is the one that its own path leads to."""
    with contextlib.suppress(OSError):
        return os.path.samestat(os.stat("."), os.stat(os.getcwd()))
    return False
