"""Calls to the master and to sandbox agents, with one credential, by their names in the protos."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from google.protobuf.message import Message

from sandward.client.connection import find_method
from sandward.client.errors import UnauthenticatedError, error_for, error_of
from sandward.gateway.upstream import Answers, Caller, Failed, Upstream
from sandward.wire.errors import Refusal
from sandward.wire.status import code_of, error_info

_PAGE_SIZE = 1000


class Calls:
    """Raises the SDK's errors."""

    def __init__(self, upstream: Upstream, token: str) -> None:
        if not (token.isascii() and token.isprintable() and 0 < len(token) <= 1024):
            raise UnauthenticatedError("the key or token is missing, too long, or not ASCII", "TOKEN_INVALID")
        self.upstream, self.token = upstream, token

    def with_token(self, token: str) -> "Calls":
        return Calls(self.upstream, token)

    async def ask(self, name: str, request: Message, rest: AsyncIterator[Any] | None = None) -> Any:
        async with self.stream(name, request, rest) as answers:
            return await answers.only()

    async def all_of(self, name: str, request: Any, field: str) -> list[Any]:
        """What that field holds on every page."""
        found, request.page_size = [], _PAGE_SIZE
        while True:
            page = await self.ask(name, request)
            found += getattr(page, field)
            if not page.next_page_token:
                return found
            request.page_token = page.next_page_token

    @contextlib.asynccontextmanager
    async def stream(
        self, name: str, request: Message, rest: AsyncIterator[Any] | None = None
    ) -> AsyncIterator[Answers]:
        try:
            async with self.upstream.call(
                find_method(type(request), name), Caller(self.token), request, rest
            ) as answers:
                yield answers
        except Failed as failure:
            status = failure.status
            raise error_for(code_of(status).name, status.message, *error_info(status)) from None
        except Refusal as refusal:
            raise error_of(refusal) from None
