"""Leads a loopback port to the host's proxy, as programs take no unix socket for one. It decides nothing."""

import asyncio
import contextlib

from agent_service.network.own_servers import LOOPBACK, answer_locally
from sandward.policy.v1.policy_pb2 import Network
from sandward.wire.boot import EGRESS_FOLDER, EGRESS_PORT, EGRESS_SOCKET_NAME
from sandward.wire.piping import join

_URL = f"http://127.0.0.1:{EGRESS_PORT}"
# A few more than the proxy takes, so that it is the one to say why.
_MAX_CONNECTIONS = 272


async def open_egress(network: Network) -> dict[str, str]:
    """Gives the variables by which programs find it."""
    if network.mode != Network.MODE_ALLOWLIST:
        return {}
    slots, allow = asyncio.Semaphore(_MAX_CONNECTIONS), set(network.allow.values)
    listed = {each.rpartition(":")[0].strip("[]") for each in allow}

    async def lead(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if not slots.locked():
                async with slots:
                    read = await answer_locally((reader, writer), allow) if listed & LOOPBACK.keys() else b""
                    if read is not None:
                        proxy = await asyncio.open_unix_connection(f"{EGRESS_FOLDER}/{EGRESS_SOCKET_NAME}")
                        proxy[1].write(read)
                        await join((reader, writer), proxy)

    await asyncio.start_server(lead, "127.0.0.1", EGRESS_PORT)
    # The sandbox's own servers need no proxy. A name that the policy lists may mean the host's.
    direct = ",".join(each for each in LOOPBACK if each not in listed)
    variables = {"HTTP_PROXY": _URL, "HTTPS_PROXY": _URL, "NO_PROXY": direct}
    variables |= {name.lower(): value for name, value in variables.items()}
    return variables | {
        f"{each.name.upper()}_BASE_URL": f"{_URL}/{each.name}" for each in network.upstreams.values
    }
