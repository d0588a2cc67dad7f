"""A caller who leaves cancels the work on its request."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from starlette.requests import Request
from starlette.types import Message, Receive, Scope


async def until_the_caller_leaves(
    scope: Scope, receive: Receive, answer: Callable[[Request], Coroutine[Any, Any, None]]
) -> None:
    body: asyncio.Queue[Message] = asyncio.Queue(1)

    async def listen() -> None:
        while (message := await receive())["type"] != "http.disconnect":
            await body.put(message)
        answering.cancel()

    async with asyncio.TaskGroup() as group:
        answering = group.create_task(answer(Request(scope, body.get)))
        listening = group.create_task(listen())
        answering.add_done_callback(lambda _: listening.cancel())
