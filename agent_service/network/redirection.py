"""Brings a plain `connect` to a listed place to the agent's port, from which egress.py leads it on.

Before it gives up its capabilities, the agent has the sandbox's own network namespace redirect:

- each listed loopback address, on its listed port;
- any other listed address, and those that resolver.py gives to names, on every port;
- lookups.

So the agent holds no listed port, and the workload may serve on any. None of this is a defence: the
namespace has only its loopback, and the host's proxy decides on each connection.
"""

import contextlib
import logging
import socket
from collections.abc import Iterable
from pathlib import Path

from agent_service.network import netlink
from agent_service.network.ports import OWN_PRIORITY
from sandward.wire.boot import EGRESS_FOLDER, EGRESS_LIST_NAME, EGRESS_PORT, RESOLVER_ADDRESS

# Reserved for benchmarks. Programs would give a loopback address more trust than a listed name deserves.
NAMES_PREFIX = bytes([198, 18])
_DNS_PORT = 53
_SO_ORIGINAL_DST = 80
_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

logger = logging.getLogger(__name__)


def redirect_listed() -> None:
    """Where the kernel can't, only programs that obey the proxy variables have a network."""
    allow = Path(EGRESS_FOLDER, EGRESS_LIST_NAME).read_text().split()
    for family, loopback in _LOOPBACK.items():
        places = listed_addresses(allow, family)
        own = socket.inet_pton(family, loopback)
        local = {
            each for each in places if each[0] == own or (family == socket.AF_INET and each[0][0] == 127)
        }
        routed = {address for address, _ in places - local}
        matches: list[tuple[int, bytes, int | None]] = [(socket.IPPROTO_TCP, *each) for each in local]
        if family == socket.AF_INET:
            routed.add(NAMES_PREFIX)
            matches.append((socket.IPPROTO_UDP, socket.inet_aton(RESOLVER_ADDRESS), _DNS_PORT))
        matches += [(socket.IPPROTO_TCP, prefix, None) for prefix in routed]
        try:
            if matches:
                netlink.redirect(family, matches, EGRESS_PORT, OWN_PRIORITY)
            for prefix in routed:
                netlink.add_local_route(family, prefix, own)
        except OSError as error:
            logger.warning("listed places need the proxy variables, for %s: %s", family.name, error)


def listed_addresses(allow: Iterable[str], family: socket.AddressFamily) -> set[tuple[bytes, int]]:
    found = set()
    for host, _, port in (each.rpartition(":") for each in allow):
        with contextlib.suppress(OSError):  # It is a name, or of the other family.
            found.add((socket.inet_pton(family, host.strip("[]")), int(port)))
    return found


def original_destination(connection: socket.socket) -> tuple[str, int] | None:
    """The address and port that its client dialled, if the connection was redirected."""
    is_ipv4 = connection.family == socket.AF_INET
    try:
        raw = connection.getsockopt(
            socket.IPPROTO_IP if is_ipv4 else socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28
        )
    except OSError:
        return None
    place = socket.inet_ntop(connection.family, raw[4:8] if is_ipv4 else raw[8:24]), int.from_bytes(raw[2:4])
    return None if place == connection.getsockname()[:2] else place
