"""A listing's pages, in the order of their sandboxes' creation."""

from collections.abc import Callable
from typing import Any

from sandward.client.errors import InvalidArgumentError
from sandward.gateway.e2b.exchange import Exchange
from sandward.master.v1.sandbox_pb2 import Sandbox

_PAGE_SIZE = 100


async def send_page(exchange: Exchange, found: list[Sandbox], describe: Callable[[Sandbox], Any]) -> None:
    limit, after = exchange.number("limit", _PAGE_SIZE), exchange.query.get("nextToken")
    if (order := exchange.query.get("order", "desc")) not in ("asc", "desc") or not limit:
        raise InvalidArgumentError("order must be asc or desc, and limit above 0")
    rest = sorted(found, key=_position, reverse=order == "desc")
    if after:
        rest = [
            each for each in rest if (_position(each) > after if order == "asc" else _position(each) < after)
        ]
    more = {"x-next-token": _position(rest[limit - 1])} if len(rest) > limit else {}
    await exchange.json(list(map(describe, rest[:limit])), headers=more)


def _position(sandbox: Sandbox) -> str:
    return f"{sandbox.create_time.ToMicroseconds():020}-{sandbox.sandbox_id}"
