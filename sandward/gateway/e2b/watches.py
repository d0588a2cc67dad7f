"""filesystem.Filesystem's watches: polled, or as a stream."""

import asyncio
import contextlib
import posixpath
from typing import Any
from urllib.parse import quote, unquote

from sandward.agent.v1 import file_pb2 as pb
from sandward.client.connection import duration
from sandward.client.errors import DeadlineExceededError, NotFoundError, ResourceExhaustedError, SandwardError
from sandward.gateway.e2b import connect
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.filesystem import entry_at
from sandward.gateway.e2b.inside import Inside

_WAIT_SECONDS, _CLOSING_SECONDS = 60, 5
_TYPES = {
    pb.FileEvent.KIND_CREATED: "EVENT_TYPE_CREATE",
    pb.FileEvent.KIND_WRITTEN: "EVENT_TYPE_WRITE",
    pb.FileEvent.KIND_DELETED: "EVENT_TYPE_REMOVE",
    pb.FileEvent.KIND_MOVED_AWAY: "EVENT_TYPE_RENAME",
    pb.FileEvent.KIND_ATTRIBUTES_CHANGED: "EVENT_TYPE_CHMOD",
}


class _Watch(Body):
    path: str = ""
    recursive: bool = False
    include_entry: bool = False
    # No mount is refused.
    allow_network_mounts: bool = False


class _Watcher(Body):
    # The watch's id, and then its folder if the events are to have entries.
    watcher_id: str


async def create_watcher(exchange: Exchange, inside: Inside) -> None:
    await exchange.json({"watcherId": await _create(inside, exchange.body(_Watch))})


async def watcher_events(exchange: Exchange, inside: Inside) -> None:
    await exchange.json({"events": await _read(inside, exchange.body(_Watcher).watcher_id, 0)})


async def remove_watcher(exchange: Exchange, inside: Inside) -> None:
    await _delete(inside, exchange.body(_Watcher).watcher_id)
    await exchange.json({})


async def watch(exchange: Exchange, inside: Inside) -> None:
    timeout = connect.timeout_of(exchange)
    watcher = await _create(inside, connect.only_message(exchange, _Watch))
    try:
        await connect.send(exchange, {"start": {}})
        async with asyncio.timeout(timeout), connect.kept_alive(exchange, {"keepalive": {}}):
            while True:
                for event in await _read(inside, watcher, _WAIT_SECONDS):
                    await connect.send(exchange, {"filesystem": event})
    except TimeoutError:
        raise DeadlineExceededError(f"timed out after {timeout:g} s") from None
    finally:
        with contextlib.suppress(SandwardError, TimeoutError):  # It ends by itself.
            async with asyncio.timeout(_CLOSING_SECONDS):
                await _delete(inside, watcher)


async def _create(inside: Inside, wanted: _Watch) -> str:
    path = inside.path(wanted.path)
    request = pb.CreateWatchRequest(chat_id=inside.chat_id, path=path, recursive=wanted.recursive)
    made = await inside.calls.ask("CreateWatch", request)
    return f"{made.watch_id}{quote(path) * wanted.include_entry}"


async def _read(inside: Inside, watcher: str, seconds: float) -> list[dict[str, Any]]:
    watch_id, slash, folder = watcher.partition("/")
    request = pb.ReadWatchRequest(chat_id=inside.chat_id, watch_id=watch_id, wait=duration(seconds))
    if (answer := await inside.calls.ask("ReadWatch", request)).lost:
        raise ResourceExhaustedError("events were lost, as they came faster than they were read")
    events = []
    for each in answer.events:
        events.append(event := {"name": each.path, "type": _TYPES.get(each.kind)})
        if slash and each.kind not in (each.KIND_DELETED, each.KIND_MOVED_AWAY):
            with contextlib.suppress(NotFoundError):
                event["entry"] = await entry_at(inside, posixpath.join("/", unquote(folder), each.path))
    return events


async def _delete(inside: Inside, watcher: str) -> None:
    request = pb.DeleteWatchRequest(chat_id=inside.chat_id, watch_id=watcher.partition("/")[0])
    await inside.calls.ask("DeleteWatch", request)
