"""What the proxy and the gate must agree on about a destination, which is "host:port"."""

import ipaddress
from collections.abc import Iterable

# Each of these carries an IPv4 address, or is a site's own.
_NOT_PUBLIC = ("::/96", "::ffff:0:0/96", "64:ff9b::/32", "2002::/16", "fec0::/10")


def host_and_port(destination: str) -> tuple[str, int]:
    host, _, port = destination.rpartition(":")
    return host.strip("[]"), int(port)


def address_in(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_inner_address(host: str) -> bool:
    """Whether it is an address, and one that leads to this host or its own networks."""
    address = address_in(host)
    return address is not None and (
        not address.is_global
        or address.is_multicast
        or any(address in ipaddress.ip_network(each) for each in _NOT_PUBLIC)
    )


def is_listed(destination: str, allow: Iterable[str]) -> bool:
    """A wildcard stands for names, never for addresses."""
    is_name = address_in(host_and_port(destination)[0]) is None
    return any(
        destination == each or (is_name and each.startswith("*.") and destination.endswith(each[1:]))
        for each in allow
    )
