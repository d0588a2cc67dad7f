"""The master's end of the process from which agents are forked. See agent_service/parent.py."""

import contextlib
import ctypes
import fcntl
import functools
import json
import os
import socket
import subprocess
import threading
from collections.abc import Sequence

from master_service.adapter.runtime.process.agent_code import agent_code

_PR_SET_CHILD_SUBREAPER = 36
_NS_GET_USERNS = 0xB701
# Paths come over the socket: a workload can read its agent's command line.
_START = """
import gc, json, socket, sys
gc.disable()
requests = socket.socket(fileno=int(sys.argv[1]))
search_path, places = json.loads(requests.recv(65536))
sys.path += search_path
# Others import these if they can, and the agent has no use for them.
sys.modules.update(dict.fromkeys(["ssl", "bz2", "lzma", "grpc_tools"]))
from agent_service.parent import serve
serve(requests, places)
"""


class Parent:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
        """Doesn't wait for it to be ready. It ends when this process does."""
        with self._lock:
            if self._running is None or self._running[0].poll() is not None:
                # Each agent then becomes this process's child, so that it learns how one ended.
                ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
                code, (ours, theirs) = agent_code(), socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    process = subprocess.Popen(
                        [*code.host_python, "-c", _START, str(theirs.fileno()), "sandward-agent"],
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        cwd="/",
                        env=code.environment,
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,
                    )
                    ours.send(json.dumps([code.search_path, code.places]).encode())
                self._running = (process, ours)
            return self._running[1]

    def fork(self, holder: int, own_fds: Sequence[int], masked: Sequence[str], *, share_network: bool) -> int:
        """Fork an agent into the namespaces of a process, all but its PID one. Gives the agent's id."""
        with contextlib.ExitStack() as stack:

            def closing(fd: int) -> int:
                stack.callback(os.close, fd)
                return fd

            kinds = ("user", "mnt", "ipc", "uts", "cgroup", *(() if share_network else ("net",)))
            namespaces = [closing(os.open(f"/proc/{holder}/ns/{kind}", os.O_RDONLY)) for kind in kinds]
            owner = closing(fcntl.ioctl(namespaces[1], _NS_GET_USERNS))
            answer, answer_end = os.pipe()
            closing(answer)
            with open(answer_end, "wb"):
                request = json.dumps({"own": len(own_fds), "masked": masked}).encode()
                socket.send_fds(self.start(), [request], [answer_end, owner, *namespaces, *own_fds])
            if pid := os.read(answer, 32):
                return int(pid)
        raise ChildProcessError("no agent was forked")


@functools.cache
def agents_parent() -> Parent:
    """One for this process, so that a command can start it before it imports anything slow."""
    return Parent()
