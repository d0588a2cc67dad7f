"""Connections to the workload's own servers."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from agent_service.startup.profile import Profile
from sandward.policy.v1.policy_pb2 import Network
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.piping import Stream

MAX_CONNECTIONS = 256
# Keeps a connection from being redirected to the host. It needs no capability, and no IP_TOS gives it.
OWN_PRIORITY = 5
_CONNECT_SECONDS = 10
_LISTENING = "0A"
# Loopback and wildcard addresses as /proc/net writes them, and where to dial a server bound to each.
_DIAL = {
    "0100007F": "127.0.0.1",
    "00000000": "127.0.0.1",
    "0000000000000000FFFF00000100007F": "127.0.0.1",
    "00000000000000000000000001000000": "::1",
    "00000000000000000000000000000000": "::1",
}


class Ports:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._open = 0

    @contextlib.asynccontextmanager
    async def connect(
        self, port: int, *, for_outsider: bool = False
    ) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        if not 0 < port < 65536:
            raise field_refusal("port", "must be from 1 to 65535")
        if self._open >= MAX_CONNECTIONS:
            raise Refusal(
                Reason.TOO_MANY_CONNECTIONS, f"{MAX_CONNECTIONS} connections are open, which is the limit"
            )
        self._open += 1
        try:
            reader, writer = await self._dial(port, for_outsider)
            try:
                yield reader, writer
            finally:
                writer.transport.abort()
        finally:
            self._open -= 1

    async def _dial(self, port: int, for_outsider: bool) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        hosts = ["127.0.0.1", "::1"]
        mode = self._profile.policy.network.mode
        if mode == Network.MODE_OPEN or (for_outsider and mode == Network.MODE_ALLOWLIST):
            # The loopback then has the proxy, with its keys; or the agent's own port; or is the host's.
            hosts = await asyncio.to_thread(_hosts_served_by_workload, port)
        if stream := await dial_own(hosts, port):
            return stream
        raise Refusal(Reason.PORT_CLOSED, f"no server in the sandbox listens on loopback port {port}")


async def dial_own(addresses: Iterable[str], port: int) -> Stream | None:
    """Connects to the first of them at which a server listens."""
    for address in addresses:
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_opened:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            own = unless_opened.enter_context(socket.socket(family, proto=socket.IPPROTO_TCP))
            own.setblocking(False)
            with contextlib.suppress(OSError):  # gVisor has no such option, and redirects nothing.
                own.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, OWN_PRIORITY)
            async with asyncio.timeout(_CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(own, (address, port))
            if own.getsockname() != own.getpeername():  # With no server there, TCP can connect to itself.
                unless_opened.pop_all()
                return await asyncio.open_connection(sock=own, limit=2**18)
    return None


def _hosts_served_by_workload(port: int) -> list[str]:
    listeners = {}
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            address, _, bound_port = row[1].partition(":")
            if row[3] == _LISTENING and int(bound_port, 16) == port and address in _DIAL:
                listeners[f"socket:[{row[9]}]"] = _DIAL[address]
    held = set()
    for process in Path("/proc").glob("[0-9]*") if listeners else ():
        with contextlib.suppress(OSError):
            for fd in (process / "fd").iterdir() if process.name != str(os.getpid()) else ():
                with contextlib.suppress(OSError):
                    held.add(os.readlink(fd))
    return sorted({listeners[name] for name in listeners.keys() & held})
