"""What all work shares that outlasts the call that began it."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Awaitable, Coroutine
from typing import Any

from sandward.wire.errors import Refusal


def in_background(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """With an empty context, or all that it ever logged would bear that call's trace."""
    return asyncio.create_task(work, context=contextvars.Context())


async def wait_at_most(seconds: float, event: Awaitable[object]) -> bool:
    """Whether it came in time."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event
            return True
    return False


def log_setback(logger: logging.Logger, what: str, error: Exception) -> None:
    """A refusal was foreseen, and needs no traceback."""
    logger.warning("%s: %s", what, error, exc_info=None if isinstance(error, Refusal) else error)
