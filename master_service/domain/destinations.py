"""Where a workload may connect. A destination is "host:port", in its one normal form."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

_DESTINATION = re.compile(
    r"((?:\*\.)?[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,30}|\[[0-9a-f:.]+\])\.?:([0-9]{1,5})"
)
_HEADER = re.compile(r"[A-Za-z0-9-]{1,64}: *[ -~]{1,512}")
SECRET_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Each of these carries an IPv4 address, or is a site's own.
_NOT_PUBLIC = tuple(
    map(ipaddress.ip_network, ("::/96", "::ffff:0:0/96", "64:ff9b::/32", "2002::/16", "fec0::/10"))
)


@dataclass(frozen=True, order=True)
class Upstream:
    name: str
    url: str
    header: str

    def checked(self) -> "Upstream":
        """Raises ValueError."""
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", self.name):
            raise ValueError(f"name: {self.name!r} must be letters, digits and _, as it names a variable")
        if not re.fullmatch(r"(?i:https?)://[^/@?#\s]+(/(?:(?![?#])[!-~]){0,512})?", self.url):
            raise ValueError("url: must be http:// or https://, a host and at most a path")
        normal_destination(url_destination(self.url))
        if not (_HEADER.fullmatch(self.header) and SECRET_VARIABLE.search(self.header)):
            # A policy is shown to every caller and to the agent, so it must not hold the key itself.
            raise ValueError("header: must be like 'Authorization: Bearer ${VARIABLE}'")
        return Upstream(self.name.lower(), self.url.rstrip("/"), self.header)


def normal_destination(text: str) -> str:
    """Raises ValueError."""
    match = _DESTINATION.fullmatch(text.lower())
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError(f"{text[:300]!r} must be host:port, such as api.example.com:443")
    host = f"[{ipaddress.IPv6Address(match[1][1:-1])}]" if match[1][0] == "[" else match[1]
    return f"{host}:{int(match[2])}"


def url_destination(url: str) -> str:
    parts = urlsplit(url)
    return parts.netloc if parts.port else f"{parts.netloc}:{443 if parts.scheme == 'https' else 80}"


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
        not address.is_global or address.is_multicast or any(address in each for each in _NOT_PUBLIC)
    )


def is_listed(destination: str, allow: Iterable[str]) -> bool:
    """A wildcard stands for names, never for addresses."""
    is_name = address_in(host_and_port(destination)[0]) is None
    return any(
        destination == each or (is_name and each.startswith("*.") and destination.endswith(each[1:]))
        for each in allow
    )
