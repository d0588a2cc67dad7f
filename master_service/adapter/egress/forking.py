"""A process that has imported the proxy, and forks one for each sandbox, so that they share their memory.

It is given no secret: a proxy reads its rules only after the fork, from a pipe of its own. One that gets no
rules exits, so a request that is served late leaves nothing behind.
"""

import asyncio
import contextlib
import gc
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

# Enough for its imports on a busy machine.
_ANSWER_SECONDS = 5
_MAX_PATH_BYTES = 4096
_PASSED_FDS = 4


class ProxyForker:
    """The master's end. The process starts at the first request, and ends when the master does."""

    def __init__(self, start: Callable[[int], "subprocess.Popen[bytes]"]) -> None:
        """`start` runs `serve_forks` on that descriptor, in a new process."""
        self._start = start
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def fork(self, spool: Path, fds: Sequence[int]) -> int | None:
        """`fds` are the proxy's listener, stdin and log. Gives its id, or None if none came in time."""
        if self._running and self._running[0].poll() is not None:
            self._end()
        if not self._running:
            requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
            with theirs:
                self._running = self._start(theirs.fileno()), requests
        asked = self._running
        answer, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        with answer, contextlib.suppress(OSError):  # TimeoutError is one.
            with theirs:
                socket.send_fds(asked[1], [os.fsencode(spool)], [theirs.fileno(), *fds])
            async with asyncio.timeout(_ANSWER_SECONDS):
                if pid := await asyncio.get_running_loop().sock_recv(answer, 32):
                    return int(pid)
        if self._running is asked:
            self._end()
        return None

    def _end(self) -> None:
        assert self._running
        (process, requests), self._running = self._running, None
        requests.close()
        process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.1)


def serve_forks(requests: socket.socket) -> tuple[int, Path]:
    """Returns only in each new proxy, with its listener and its spool."""
    requests.setblocking(True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps them.
    # A collection would write to every object, and so give each proxy its own copy of them.
    gc.freeze()
    while True:
        spool, fds, _, _ = socket.recv_fds(requests, _MAX_PATH_BYTES, _PASSED_FDS)
        if not spool:
            raise SystemExit
        if not os.fork():
            break
        for fd in fds:
            os.close(fd)
    answer, listener, stdin, log = fds
    requests.close()
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.write(answer, b"%d" % os.getpid())
    for number, fd in enumerate((stdin, log, log)):
        os.dup2(fd, number)
    for fd in (answer, stdin, log):
        os.close(fd)
    return listener, Path(os.fsdecode(spool))
