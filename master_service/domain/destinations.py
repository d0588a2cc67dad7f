"""Where a workload may connect. A destination is "host:port", in its one normal form."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_DESTINATION = re.compile(
    r"((?:\*\.)?[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,30}|\[[0-9a-f:.]+\])\.?:([0-9]{1,5})"
)
_HEADER = re.compile(r"[A-Za-z0-9-]{1,64}: *[ -~]{1,512}")
_ASK = re.compile(r"([A-Za-z-]{1,32}|\*)\s+([/*][!-~]{0,512})")
_MAX_ASKS = 128
SECRET_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Upstream:
    name: str
    url: str
    header: str
    # Each is a method and a path. None says nothing of which requests need a person.
    ask: tuple[str, ...] | None = None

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
        if len(self.ask or ()) > _MAX_ASKS:
            raise ValueError(f"ask: has more than {_MAX_ASKS} entries")
        ask = None if self.ask is None else tuple(sorted(set(map(_normal_ask, self.ask))))
        return Upstream(self.name.lower(), self.url.rstrip("/"), self.header, ask)

    def __lt__(self, other: "Upstream") -> bool:
        return self.name < other.name


def _normal_ask(text: str) -> str:
    if not (match := _ASK.fullmatch(text.strip())):
        raise ValueError(f"ask: {text[:300]!r} must be a method and a path, such as 'DELETE /*'")
    return f"{match[1].upper()} {match[2]}"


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
