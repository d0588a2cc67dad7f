"""Takes in a request that may need an approval, so that what is approved is all that is sent."""

import contextlib
import hashlib
import json
import re
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import h11

from master_service.adapter.egress.asking import Asks
from master_service.adapter.egress.matching import methods_of, names_path
from master_service.adapter.egress.peer import Peer
from master_service.adapter.egress.routing import Asker, Route, Stopped
from sandward.agent.v1.verdict_pb2 import HeldRequest
from sandward.wire.boot import ASKER_MARK
from sandward.wire.text import whole

_SHOWN_BYTES, _SEARCHED_BYTES = 2048, 2**20
_MAX_HELD_BYTES = 512 * 2**20
_MAX_ASKER_BYTES = 16 * 1024
# Before a large push, git sends this to see whether it may.
_GITS_PROBE = b"0000"


class Holder:
    def __init__(self, asks: Asks, folder: Path) -> None:
        self._asks, self._folder = asks, folder
        self._held_bytes = 0

    async def asker(self, near: Peer) -> Asker:
        """The agent begins a connection with a line that says which action made it."""
        reader, facts = near.stream[0], {}
        if (first := await reader.read(1)) != ASKER_MARK:
            near.connection.receive_data(first)
        else:
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                facts = dict(json.loads((await reader.readline())[:_MAX_ASKER_BYTES]))
        action_id, command = (whole(str(facts.get(key, ""))) for key in ("action_id", "command"))
        return Asker(
            action_id if re.fullmatch("[0-9a-f]{1,64}", action_id) else "",
            command.replace("\0", ""),
            lambda: reader.at_eof() or reader.exception() is not None,
        )

    @contextlib.asynccontextmanager
    async def cleared(
        self, request: h11.Request, route: Route, near: Peer, asker: Asker
    ) -> AsyncIterator[IO[bytes] | None]:
        """Entered once the request may go. Gives its body, if that has been taken from the client."""
        upstream, method = route.upstream, request.method.decode()
        named = (
            {*names_path(upstream.ask or (), urlsplit(upstream.url).path, route.target)}
            if upstream
            else set()
        )

        def is_named(start: bytes) -> bool:
            return not named.isdisjoint({"*", *methods_of(method, route.target, request.headers, start)})

        # Only in a POST can a field stand in for the method.
        if not (upstream and named and (is_named(b"") or method.upper() == "POST")):
            yield None
            return
        with tempfile.TemporaryFile(dir=self._folder) as body, contextlib.ExitStack() as room:
            digest = hashlib.sha256(repr(list(request.headers)).encode() + route.target.encode())
            if near.connection.they_are_waiting_for_100_continue:
                await near.send(h11.InformationalResponse(status_code=100, headers=[]))
            while isinstance(event := await near.receive(), h11.Data):
                room.callback(self._take_room, -len(event.data))
                self._take_room(len(event.data))
                body.write(event.data)
                digest.update(event.data)
            if not isinstance(event, h11.EndOfMessage):
                raise ConnectionResetError
            size, _, start = body.tell(), body.seek(0), body.read(_SEARCHED_BYTES)
            if is_named(start) and not (start == _GITS_PROBE and _is_push(request, route)):
                shown = HeldRequest(destination=route.destination, upstream=upstream.name, body_bytes=size)
                others = methods_of("", route.target, request.headers, start) - {"", method}
                shown.method = " as ".join([method, *sorted(others)])[:200]
                shown.path = route.target
                shown.body = start[:_SHOWN_BYTES].decode(errors="backslashreplace").replace("\0", "\\x00")
                await self._asks.for_request(shown, digest.hexdigest(), asker)
            body.seek(0)
            yield body

    def _take_room(self, size: int) -> None:
        self._held_bytes += size
        if size > 0 and self._held_bytes > _MAX_HELD_BYTES:
            raise Stopped(413, f"requests that may need an approval hold at most {_MAX_HELD_BYTES >> 20} MiB")


def _is_push(request: h11.Request, route: Route) -> bool:
    kind = (b"content-type", b"application/x-git-receive-pack-request")
    is_git = kind in request.headers and re.fullmatch(r"[\w./~-]*/git-receive-pack", route.target)
    return bool(is_git) and methods_of(request.method.decode(), route.target, request.headers, b"") == {
        "POST"
    }
