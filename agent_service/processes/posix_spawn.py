"""posix_spawn that the workload can't hang.

The caller is suspended until its child has exec'd, and a workload can stop that child first. So a
watchdog thread continues it, which os.posix_spawn would prevent by holding the GIL.
"""

import contextlib
import ctypes
import os
import signal
import struct
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from agent_service.confine import libc
from agent_service.processes.reviving import Reviver

_SETSIGDEF, _SETSIGMASK, _SETSID = 0x04, 0x08, 0x80
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
# Room for posix_spawnattr_t and posix_spawn_file_actions_t in any C library.
_OPAQUE_BYTES = 1024
_PATIENCE_NANOSECONDS = 20_000_000
_ARMED = struct.pack("4q", 0, _PATIENCE_NANOSECONDS, 0, _PATIENCE_NANOSECONDS)
_DISARMED = bytes(len(_ARMED))


class PosixSpawn:
    def __init__(self, newest: Callable[[], Iterable[int]], hidden: Sequence[int]) -> None:
        """`hidden` descriptors are closed before the exec, or its path could lead through one."""
        self._hidden = hidden
        self._reviver = Reviver()
        self._attributes = ctypes.create_string_buffer(_OPAQUE_BYTES)
        libc.call("posix_spawnattr_init", self._attributes)
        libc.call("posix_spawnattr_setflags", self._attributes, _SETSIGDEF | _SETSIGMASK | _SETSID)
        libc.call("posix_spawnattr_setsigmask", self._attributes, libc.signal_set(()))
        libc.call("posix_spawnattr_setsigdefault", self._attributes, libc.signal_set(_IGNORED_BY_PYTHON))
        self._timer = libc.call("timerfd_create", time.CLOCK_MONOTONIC, os.O_CLOEXEC)
        threading.Thread(target=self._watch, args=(newest,), daemon=True).start()

    def __call__(
        self, program: str, argv: Sequence[str], env: Mapping[str, str], streams: Sequence[int | str]
    ) -> int:
        """Start it in a session of its own. Each stream is a descriptor to copy, or a path to open."""
        with contextlib.ExitStack() as stack:
            actions, pid = ctypes.create_string_buffer(_OPAQUE_BYTES), ctypes.c_int()
            libc.call("posix_spawn_file_actions_init", actions)
            stack.callback(libc.call, "posix_spawn_file_actions_destroy", actions)
            for target, source in enumerate(streams):
                if isinstance(source, int):
                    libc.call("posix_spawn_file_actions_adddup2", actions, source, target)
                else:
                    libc.call(
                        "posix_spawn_file_actions_addopen", actions, target, source.encode(), os.O_RDWR, 0
                    )
            for fd in self._hidden:
                libc.call("posix_spawn_file_actions_addclose", actions, fd)
            variables = _strings(f"{name}={value}" for name, value in env.items())
            self._reviver = Reviver()
            libc.call("timerfd_settime", self._timer, 0, _ARMED, None)
            stack.callback(libc.call, "timerfd_settime", self._timer, 0, _DISARMED, None)
            arguments = (
                ctypes.byref(pid),
                os.fsencode(program),
                actions,
                self._attributes,
                _strings(argv),
                variables,
            )
            if error := libc.call("posix_spawn", *arguments):
                raise OSError(error, os.strerror(error))
        return pid.value

    def _watch(self, newest: Callable[[], Iterable[int]]) -> None:
        while os.read(self._timer, 8):
            self._reviver.revive(newest())


def _strings(texts: Iterable[str]) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = [*map(os.fsencode, texts), None]
    return (ctypes.c_char_p * len(encoded))(*encoded)
