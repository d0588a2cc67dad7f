"""Keeps the sandbox's own servers reachable when the policy lists a port of the host's loopback.

NO_PROXY can't name all ports but one, so clients then send every loopback request to the proxy's port.
Those that a server of the workload's can answer are taken out here, and never leave the sandbox.
"""

import asyncio
import contextlib
import re
from collections.abc import Container

from agent_service.network.ports import dial_own
from sandward.wire.boot import EGRESS_PORT
from sandward.wire.piping import Stream, join

# Each name for the loopback, and the addresses that it stands for.
LOOPBACK = {"localhost": ("127.0.0.1", "::1"), "127.0.0.1": ("127.0.0.1",), "::1": ("::1",)}
_REQUEST_LINE = re.compile(
    rb"([A-Z-]+) (?i:(?:http://)?(localhost|127\.0\.0\.1|\[::1\]))(?::([0-9]{1,5}))?"
    rb"([/?]\S*)? (HTTP/\S+\r?\n)"
)
_HOP_HEADERS = (b"connection:", b"keep-alive:", b"proxy-connection:", b"proxy-authorization:")
_MAX_HEADERS = 200


async def answer_locally(client: Stream, allow: Container[str]) -> bytes | None:
    """Gives None if it has done so. Otherwise gives what it has read, which the proxy must be sent."""
    try:
        line = await client[0].readuntil(b"\n")
    except asyncio.IncompleteReadError as error:
        return error.partial
    except asyncio.LimitOverrunError:
        return b""
    if not (request := _REQUEST_LINE.fullmatch(line)):
        return line
    host, port, tunnel = request[2].decode().lower(), int(request[3] or 80), request[1] == b"CONNECT"
    # On its own port the proxy serves upstreams itself, but can't be tunnelled to.
    for_proxy = port == EGRESS_PORT and (not tunnel or f"{host}:{port}" in allow)
    if for_proxy or port > 65535 or not (server := await dial_own(LOOPBACK[host.strip("[]")], port)):
        return line
    with contextlib.closing(server[1]), contextlib.suppress(ValueError):
        headers = await _read_headers(client[0])
        if tunnel:
            client[1].write(b"HTTP/1.1 200 Connected\r\n\r\n")
        else:
            path = b"/" + (request[4] or b"").removeprefix(b"/")
            server[1].write(b" ".join((request[1], path, request[5])) + _for_one_request(headers))
        await join(client, server)
    return None


async def _read_headers(reader: asyncio.StreamReader) -> list[bytes]:
    """Raises ValueError if they are too many or too long."""
    headers: list[bytes] = []
    while (line := await reader.readline()).strip():
        headers.append(line)
        if len(headers) > _MAX_HEADERS:
            raise ValueError("too many headers")
    return headers


def _for_one_request(headers: list[bytes]) -> bytes:
    """A client would send its next request on the same connection, whichever host that was for."""
    upgrade = any(each.lower().startswith(b"upgrade:") for each in headers)
    kept = b"".join(each for each in headers if not each.lower().startswith(_HOP_HEADERS))
    return kept + (b"Connection: Upgrade, close" if upgrade else b"Connection: close") + b"\r\n\r\n"
