"""A company's proxy, through which every connection goes when `egress.parent_proxy` is set."""

import asyncio
import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from master_service.domain.destinations import normal_destination
from sandward.wire.piping import Stream

_URL = re.compile(r"(?i:http)://(?:([^/\s]*)@)?([^/@*]+?)(:[0-9]+)?/?")
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
_NEEDS_CREDENTIALS = 407


class ParentRefused(Exception):
    """Its text has none of the parent's own words, which could quote the credentials."""

    def __init__(self, status: int) -> None:
        hint = ": it wants other credentials" if status == _NEEDS_CREDENTIALS else ""
        super().__init__(f"the parent proxy answered {status}{hint}")


@dataclass(frozen=True)
class ParentProxy:
    destination: str
    # The value of Proxy-Authorization, or empty.
    authorization: str = field(default="", repr=False)

    @classmethod
    def from_url(cls, url: str) -> "ParentProxy":
        """Raises ValueError, which never quotes the URL."""
        parts = _URL.fullmatch(url.strip())
        try:
            if not parts:
                raise ValueError
            destination = normal_destination(parts[2] + (parts[3] or ":80"))
        except ValueError:
            form = "http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with the password percent-encoded"
            raise ValueError(f"must be {form}") from None
        if not parts[1]:
            return cls(destination)
        credentials = unquote_to_bytes(parts[1] if ":" in parts[1] else f"{parts[1]}:")
        return cls(destination, f"Basic {base64.b64encode(credentials).decode()}")

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        return [(b"proxy-authorization", self.authorization.encode())] if self.authorization else []

    async def open_tunnel(self, stream: Stream, destination: str) -> None:
        """Raises ParentRefused or OSError. What follows the parent's answer stays in the stream."""
        lines = [f"CONNECT {destination} HTTP/1.1".encode(), f"host: {destination}".encode()]
        stream[1].write(b"\r\n".join([*lines, *map(b": ".join, self.headers), b"", b""]))
        try:
            status = _STATUS_LINE.match(await stream[0].readuntil(b"\r\n\r\n"))
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            status = None
        if not status:
            raise ConnectionAbortedError
        if not status[1].startswith(b"2"):
            raise ParentRefused(int(status[1]))


def is_parents_error(status: int, headers: Iterable[tuple[bytes, bytes]]) -> bool:
    """Such a page may quote the request, with its credentials and an upstream's secret."""
    return status == _NEEDS_CREDENTIALS or any(
        name == b"x-squid-error" or (name == b"proxy-status" and b"error=" in value)
        for name, value in headers
    )
