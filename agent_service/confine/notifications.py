"""Answers the system calls that the seccomp filter hands to the agent, while their callers wait."""

import asyncio
import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import resource
import struct
import threading
from dataclasses import dataclass, field

from agent_service.confine import libc
from agent_service.confine.modes import CHMODS, change_mode
from agent_service.confine.opening import Caller, Opener
from agent_service.confine.renaming import Renamer
from agent_service.confine.seccomp import RLIMIT_LOCKS, set_id_bits
from agent_service.confine.syscalls import SYSCALLS

_RECEIVE, _SEND, _ID_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QI4xi12x5Q8x")
_RENAMES = {SYSCALLS.get(name) for name in ("rename", "renameat", "renameat2")}


@dataclass
class Notifications:
    _listener: int
    _key: int
    # The marks of the actions in which a process has used Landlock, which doesn't bind what the agent opens.
    _restricted: set[int] = field(default_factory=set)

    def serve(self) -> None:
        """Call on the event loop, when one is waiting. From then on a thread answers them."""
        try:
            threading.Thread(target=self.answer_all, daemon=True).start()
        except RuntimeError:  # The workload has taken every process id.
            self._answer_one()
        else:
            asyncio.get_running_loop().remove_reader(self._listener)

    def answer_all(self) -> None:
        while True:
            self._answer_one()

    def _answer_one(self) -> None:
        with contextlib.suppress(OSError):  # Its caller was interrupted or killed.
            call, thread, syscall, *arguments = _NOTIFICATION.unpack(
                fcntl.ioctl(self._listener, _RECEIVE, bytes(_NOTIFICATION.size))
            )
            value = error = flags = 0
            try:
                mark = resource.prlimit(thread, RLIMIT_LOCKS)[0]
                if syscall == SYSCALLS["landlock_restrict_self"]:
                    self._restricted.add(mark)
                    flags = _CONTINUE
                elif syscall in _RENAMES:
                    check = functools.partial(self._check, call)
                    done = mark not in self._restricted and Renamer(self._key).serve(
                        thread, syscall, arguments, check
                    )
                    flags = 0 if done else _CONTINUE
                elif syscall in CHMODS:
                    check = functools.partial(self._check, call)
                    flags = 0 if change_mode(self._key, thread, syscall, arguments, check) else _CONTINUE
                elif mark in self._restricted:
                    error = errno.ENOSYS
                else:
                    value = self._open(call, thread, arguments)
            except Exception as failure:  # Whatever a caller passed, this thread must go on.
                error = getattr(failure, "errno", None) or errno.ENOSYS
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", call, value, -error, flags))

    def _check(self, call: int) -> None:
        """Or else its caller's id may have been another's by the time that its memory was read."""
        fcntl.ioctl(self._listener, _ID_VALID, struct.pack("Q", call))

    def _open(self, call: int, thread: int, arguments: list[int]) -> int:
        """Gives the new descriptor's number in the caller."""
        with Caller.of(thread, ctypes.c_int(arguments[0]).value, *arguments[1:4]) as caller:
            self._check(call)
            opened = Opener(self._key, set_id_bits()).open(caller)
        try:
            request = struct.pack("Q4I", call, 0, opened, 0, caller.flags & os.O_CLOEXEC)
            return libc.call("ioctl", self._listener, _ADD_FD, request)
        finally:
            os.close(opened)  # Before the caller goes on: it may close the file, and then run it.
