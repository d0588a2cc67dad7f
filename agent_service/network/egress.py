"""Leads a loopback port to the host's proxy, as programs take no unix socket for one. It decides nothing.

Two kinds of connection come to that port. A program that obeys the proxy variables speaks HTTP to the proxy
itself. Any other was redirected (see redirection.py), and the agent asks the proxy for a tunnel for it.
"""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable

from agent_service.network.askers import opening_line
from agent_service.network.own_servers import LOOPBACK, answer_locally
from agent_service.network.ports import dial_own
from agent_service.network.redirection import listed_addresses, original_destination
from agent_service.network.resolver import Resolver
from sandward.policy.v1.policy_pb2 import Network
from sandward.wire.boot import EGRESS_FOLDER, EGRESS_PORT, EGRESS_SOCKET_NAME
from sandward.wire.piping import Stream, join

_URL = f"http://127.0.0.1:{EGRESS_PORT}"
_PROXY_SOCKET = f"{EGRESS_FOLDER}/{EGRESS_SOCKET_NAME}"
# A few more than the proxy takes, so that it is the one to say why.
_MAX_CONNECTIONS = 272
_NO_LINGER = struct.pack("ii", 1, 0)


async def open_egress(network: Network, action_of: Callable[[int], tuple[str, str] | None]) -> dict[str, str]:
    """For a network with an allow-list. Gives the variables by which programs find the proxy."""
    egress = _Egress(network, action_of)
    await egress.listen()
    variables = {"HTTP_PROXY": _URL, "HTTPS_PROXY": _URL, "NO_PROXY": ",".join(egress.unlisted_loopback)}
    variables |= {name.lower(): value for name, value in variables.items()}
    return variables | {
        f"{each.name.upper()}_BASE_URL": f"{_URL}/{each.name}" for each in network.upstreams.values
    }


class _Egress:
    def __init__(self, network: Network, action_of: Callable[[int], tuple[str, str] | None]) -> None:
        allow = self._allow = set(network.allow.values)
        self._any_name = network.unlisted == Network.UNLISTED_ASK
        self._may_ask = self._any_name or any(each.ask.values for each in network.upstreams.values)
        self._action_of = action_of
        self._resolver = Resolver(allow, any_name=self._any_name)
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        listed = {each.rpartition(":")[0].strip("[]") for each in allow}
        # The sandbox's own servers need no proxy. A name that the policy lists may mean the host's.
        self.unlisted_loopback = [each for each in LOOPBACK if each not in listed]

    async def listen(self) -> None:
        await asyncio.start_server(self._lead, "127.0.0.1", EGRESS_PORT)
        if self._allow or self._any_name:
            loop = asyncio.get_running_loop()
            await loop.create_datagram_endpoint(lambda: self._resolver, ("127.0.0.1", EGRESS_PORT))
        if listed_addresses(self._allow, socket.AF_INET6):
            with contextlib.suppress(OSError):  # The sandbox may have no IPv6.
                await asyncio.start_server(self._lead, "::1", EGRESS_PORT)

    async def _lead(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if not self._slots.locked():
                async with self._slots:
                    if place := original_destination(writer.get_extra_info("socket")):
                        await self._lead_redirected((reader, writer), *place)
                    else:
                        await self._lead_request((reader, writer))

    async def _lead_request(self, client: Stream) -> None:
        may_be_own = len(self.unlisted_loopback) < len(LOOPBACK)
        read = await answer_locally(client, self._allow) if may_be_own else b""
        if read is not None:
            proxy = await self._dial_proxy(client)
            proxy[1].write(read)
            await join(client, proxy)

    async def _lead_redirected(self, client: Stream, address: str, port: int) -> None:
        host = self._resolver.name_of(address) or (f"[{address}]" if ":" in address else address)
        if far := await dial_own(LOOPBACK.get(address, ()), port) or await self._tunnel(
            client, f"{host}:{port}"
        ):
            await join(client, far)
        else:
            # Its `connect` has succeeded already. A reset can't be taken for an empty answer.
            client[1].get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)

    async def _tunnel(self, client: Stream, destination: str) -> Stream | None:
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as unless_opened:
            reader, writer = await self._dial_proxy(client)
            unless_opened.callback(writer.close)
            writer.write(f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n\r\n".encode())
            if (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200 "):
                unless_opened.pop_all()
                return reader, writer
        return None

    async def _dial_proxy(self, client: Stream) -> Stream:
        line = opening_line(client[1].get_extra_info("socket"), self._action_of) if self._may_ask else b""
        proxy = await asyncio.open_unix_connection(_PROXY_SOCKET)
        proxy[1].write(line)
        return proxy
