"""Work that outlasts the call that began it."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any


def in_background(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """With an empty context, or all that it ever logged would bear that call's trace."""
    return asyncio.create_task(work, context=contextvars.Context())
