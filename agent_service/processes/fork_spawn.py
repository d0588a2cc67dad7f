"""Starts a process in the ways that posix_spawn can't.

One is for an agent whose real user is not the workload's. One is for a program that makes a session of its
own, which the leader of a process group may not. And one is for a program that is shown as another user.
"""

import contextlib
import errno
import fcntl
import os
import resource
import select
import signal
import sys
import termios
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from agent_service.confine.process_table import process_ids
from agent_service.processes.reviving import Reviver

_PATIENCE_MILLISECONDS = 20
_PID_BYTES = 4


@dataclass(frozen=True)
class ForkSpawn:
    # The kernel is the sandbox's own, so its count of a user's processes is the sandbox's.
    max_processes: int | None
    # Otherwise its session is made by a parent that ends at once, and the agent, as PID 1, adopts it.
    as_leader: bool = True
    # Called in the child.
    prepare: Callable[[], None] | None = None
    umask: int | None = None

    def __call__(
        self, program: str, argv: Sequence[str], env: Mapping[str, str], streams: Sequence[int | str]
    ) -> int:
        failure, failure_end = os.pipe()
        with open(failure, "rb") as failures:
            with open(failure_end, "wb"):
                if not (pid := os.fork()):
                    self._become(program, argv, env, streams, failure_end)
            exec_done = select.poll()
            exec_done.register(failures, select.POLLHUP)
            reviver = Reviver()
            while not exec_done.poll(_PATIENCE_MILLISECONDS):
                reviver.revive({pid, *_in_group(pid)})
            said = failures.read()
        if len(said) % _PID_BYTES:
            raise OSError(said[-1], os.strerror(said[-1]))
        if not (said or self.as_leader):  # It was killed, and its parent's exit would pass for its own.
            raise OSError(errno.ECANCELED, os.strerror(errno.ECANCELED))
        return int.from_bytes(said, sys.byteorder) or pid

    def _become(
        self,
        program: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        streams: Sequence[int | str],
        failure_end: int,
    ) -> NoReturn:
        try:
            os.setsid()
            if self.prepare:
                self.prepare()
            if self.umask is not None:
                os.umask(self.umask)
            if not self.as_leader:
                if os.fork():
                    os._exit(0)
                os.write(failure_end, os.getpid().to_bytes(_PID_BYTES, sys.byteorder))
            for target, source in enumerate(streams):
                os.dup2(source if isinstance(source, int) else os.open(source, os.O_RDWR), target)
            with contextlib.suppress(OSError):  # It is no terminal, or opening it has done this.
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            os.closerange(len(streams), failure_end)
            os.closerange(failure_end + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if self.max_processes:  # The agent is one, though not of this user.
                resource.setrlimit(resource.RLIMIT_NPROC, (self.max_processes - 1,) * 2)
            if os.getuid() != os.geteuid():
                os.setresuid(*[os.geteuid()] * 3)
            os.execve(program, list(argv), env)
        except OSError as error:
            os.write(failure_end, bytes([error.errno or errno.EIO]))
        finally:
            os._exit(126)


def _in_group(group: int) -> Iterator[int]:
    for pid in process_ids():
        with contextlib.suppress(OSError):  # It has ended.
            if os.getpgid(pid) == group:
                yield pid
