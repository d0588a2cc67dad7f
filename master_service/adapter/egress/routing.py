"""Decides where one request of a workload's may go."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from master_service.adapter.egress.parent_proxy import ParentProxy
from master_service.domain.destinations import Upstream, normal_destination, url_destination
from sandward.wire.boot import EGRESS_PORT
from sandward.wire.hosts import host_and_port, is_inner_address, is_listed

Resolver = Callable[[str], Awaitable[list[str]]]
_OWN_ADDRESSES = (f"127.0.0.1:{EGRESS_PORT}", f"localhost:{EGRESS_PORT}")
_URL = re.compile(r"http://([^/?#@]+)([/?].*)?", re.IGNORECASE)
# These send a request's headers back, and so any secret that the proxy has added.
_ECHOING_METHODS = ("TRACE", "TRACK")
# Behind a parent proxy, a lookup of an outside name may never be answered.
_LOOKUP_SECONDS_WITH_PARENT = 2


class Stopped(Exception):
    """The request goes nowhere. With a destination, it was the policy that refused it."""

    def __init__(self, status: int, reason: str, destination: str = "") -> None:
        super().__init__(reason)
        self.status, self.destination = status, destination


@dataclass(frozen=True)
class Asker:
    """The client of a connection that may have to wait."""

    # On the sandbox's word.
    action_id: str = ""
    command: str = ""
    has_left: Callable[[], bool] = bool


@dataclass(frozen=True)
class Route:
    destination: str
    # What was checked, and so all that may be dialled. A parent is given the destination instead.
    addresses: list[str]
    parent: ParentProxy | None
    # For any request but CONNECT.
    authority: str = ""
    target: str = ""
    tls: bool = False
    upstream: Upstream | None = None


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(each[4][0]).partition("%")[0] for each in found]


@dataclass(frozen=True)
class Router:
    allow: Sequence[str]
    # With the secrets filled in.
    upstreams: Sequence[Upstream]
    resolve: Resolver = system_resolver
    parent: ParentProxy | None = None
    # With `unlisted: ask`. It returns once the destination is approved.
    ask: Callable[[str, Asker], Awaitable[None]] | None = None

    async def route(self, method: str, target: str, asker: Asker | None = None) -> Route:
        if method == "CONNECT":
            destination = _parsed(target)
            return Route(destination, await self._permitted(destination, asker), self.parent)
        if target.startswith("/"):
            return await self._to_upstream(method, target)
        if not (url := _URL.fullmatch(target)):
            raise Stopped(400, "the proxy takes CONNECT, or a URL that begins with http://")
        destination = _parsed(url[1] if re.search(":[0-9]+$", url[1]) else f"{url[1]}:80")
        path = "/" + (url[2] or "").removeprefix("/")
        if destination in _OWN_ADDRESSES and destination not in self.allow:
            return await self._to_upstream(method, path)
        addresses = await self._permitted(destination, asker)
        if self.parent and method.upper() in _ECHOING_METHODS:
            raise Stopped(403, "no TRACE goes through the parent proxy", destination)
        return Route(destination, addresses, self.parent, destination.removesuffix(":80"), path)

    async def _permitted(self, destination: str, asker: Asker | None) -> list[str]:
        if not is_listed(destination, self.allow):
            if not self.ask:
                raise Stopped(403, f"{destination} is not in the policy's network.allow", destination)
            await self.ask(destination, asker or Asker())  # Even a lookup would carry data out.
        addresses, port = await self._addresses(destination), host_and_port(destination)[1]
        named = {
            each: normal_destination(f"[{each}]:{port}" if ":" in each else f"{each}:{port}")
            for each in addresses
        }
        listed = (*self.allow, destination)
        permitted = [each for each in addresses if not is_inner_address(each) or named[each] in listed]
        if addresses and not permitted:
            problem = (
                f"{destination} leads to {named[addresses[0]]}, which is not public and not in network.allow"
            )
            raise Stopped(403, problem, destination)
        return permitted

    async def _to_upstream(self, method: str, target: str) -> Route:
        name, rest = re.split(r"(?=[/?]|\Z)", target[1:], maxsplit=1)
        upstream = next((each for each in self.upstreams if each.name == name), None)
        if upstream is None:
            raise Stopped(404, "the policy has no such upstream")
        url, destination = urlsplit(upstream.url), _parsed(url_destination(upstream.url))
        # Servers differ in how they decode and split a path.
        if method.upper() in _ECHOING_METHODS or ".." in unquote(unquote(rest.partition("?")[0])):
            raise Stopped(403, "an upstream takes no TRACE, and no path with '..' in it", destination)
        path = "/" + (url.path + rest).removeprefix("/")
        # The operator chose this host, so it may be an inner one.
        addresses, tls = [] if self.parent else await self._addresses(destination), url.scheme == "https"
        return Route(destination, addresses, self.parent, url.netloc, path, tls, upstream)

    async def _addresses(self, destination: str) -> list[str]:
        """Empty for a name that only the parent proxy can resolve."""
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS_WITH_PARENT if self.parent else None):
                return list(dict.fromkeys(await self.resolve(host_and_port(destination)[0])))
        except (OSError, UnicodeError) as error:
            if self.parent:
                return []
            raise Stopped(502, f"{destination} can't be resolved: {error}") from None


def _parsed(text: str) -> str:
    try:
        if "*" in text:
            raise ValueError("a host's name has no * in it")
        return normal_destination(text)
    except ValueError as error:
        raise Stopped(400, str(error)) from None
