"""The master's end of the process from which agents are forked. See agent_service/parent.py."""

import contextlib
import ctypes
import fcntl
import functools
import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence

from master_service.adapter.runtime.agent_code import AgentCode, agent_code

_PR_SET_CHILD_SUBREAPER = 36
_NS_GET_USERNS = 0xB701
# Enough for a new parent's imports on a busy machine.
_ANSWER_SECONDS = 8
_END_SECONDS = 1
# Paths come over the socket, and the Python's is relative: a workload can read its agent's command line.
_START = """
import gc, json, socket, sys
gc.disable()
requests = socket.socket(fileno=int(sys.argv[1]))
search_path, *rest = json.loads(requests.recv(65536))
sys.path += search_path
# Others import these if they can, and the agent has no use for them.
sys.modules.update(dict.fromkeys(["ssl", "bz2", "lzma", "_pickle", "grpc_tools"]))
from sandward.wire.imports import defer_imports
defer_imports("tempfile")
from agent_service.parent import serve
serve(requests, *rest)
"""


class _Process:
    """One parent, and its process group: its helper, and any agent whose id has not been told yet."""

    def __init__(self, code: AgentCode, for_many: bool) -> None:
        # Each agent then becomes this process's child, so that it learns how one ended.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self.code = code
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.requests.setblocking(False)
        folder, python = os.path.split(code.host_python[0])
        argv = code.host_python if code.bundle else [f"./{python}", *code.host_python[1:]]
        with theirs:
            self._process = subprocess.Popen(
                [*argv, "-c", _START, str(theirs.fileno()), "sandward-agent"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=code.bundle or folder,
                env=code.environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self.requests.send(json.dumps([code.search_path, code.places, for_many, code.bundle]).encode())

    def has_ended_or_stopped(self) -> bool:
        # It isn't reaped here, so its id can't become another group's before `end`.
        return bool(
            os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        )

    def end(self) -> None:
        """Requests that wait are dropped with it, so none is served late."""
        self.requests.close()
        os.killpg(self._process.pid, signal.SIGKILL)
        deadline = time.monotonic() + _END_SECONDS
        with contextlib.suppress(ChildProcessError, subprocess.TimeoutExpired):
            self._process.wait(_END_SECONDS)
            while time.monotonic() < deadline:
                if not os.waitpid(-self._process.pid, os.WNOHANG)[0]:
                    time.sleep(0.001)


class Parent:
    def __init__(self) -> None:
        # What agents are forked with. It must be what their sandboxes mount.
        self.code = agent_code()
        self.for_many = True
        self._lock = threading.RLock()
        self._running: _Process | None = None

    def start(self) -> _Process:
        """Doesn't wait for it to be ready. It ends when this process does."""
        with self._lock:
            if (running := self._running) and (running.code != self.code or running.has_ended_or_stopped()):
                self._discard(running)
            self._running = self._running or _Process(self.code, self.for_many)
            return self._running

    def fork(self, holder: int, own_fds: Sequence[int], masked: Sequence[str], *, share_network: bool) -> int:
        """Fork an agent for the namespaces of a process, all but its PID one. Gives the agent's id.

        They may be unfinished: the agent enters them only when its boot line comes.
        """
        with contextlib.ExitStack() as stack:

            def closing(fd: int) -> int:
                stack.callback(os.close, fd)
                return fd

            namespaces = closing(os.open(f"/proc/{holder}/ns", os.O_PATH))
            mounts = closing(os.open("mnt", os.O_RDONLY, dir_fd=namespaces))
            owner = closing(fcntl.ioctl(mounts, _NS_GET_USERNS))
            kinds = ("mnt", "ipc", "uts", "cgroup", *(() if share_network else ("net",)))
            request = json.dumps({"kinds": kinds, "masked": masked}).encode()
            # A stuck parent fails every request that waits for it, so each gets to try the next one too.
            for _ in range(2):
                if pid := self._ask(request, [owner, namespaces, *own_fds]):
                    return pid
        raise ChildProcessError("no agent was forked")

    def _ask(self, request: bytes, fds: Sequence[int]) -> int | None:
        """If no id comes in time, the parent is ended with all that it has begun."""
        reading, writing = os.pipe()
        with open(reading, "rb", 0) as answer:
            with open(writing, "wb"), self._lock:
                running = self.start()
                with contextlib.suppress(OSError):  # The pipe then closes with no answer.
                    socket.send_fds(running.requests, [request], [writing, *fds])
            answered = select.poll()
            answered.register(answer, select.POLLIN)
            if answered.poll(_ANSWER_SECONDS * 1000) and (pid := answer.read(32)):
                return int(pid)
            self._discard(running)
            # An agent that told its id at the last moment may have left the group, and would be a stray.
            if answered.poll(0) and (pid := answer.read(32)):
                return int(pid)
        return None

    def _discard(self, running: _Process) -> None:
        with self._lock:
            if self._running is running:
                self._running = None
                running.end()


@functools.cache
def agents_parent(*, for_images: bool = False) -> Parent:
    """One of each for this process, so that a command can start it before it imports anything slow."""
    return Parent()
