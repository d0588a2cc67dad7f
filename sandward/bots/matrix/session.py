"""Calls to the homeserver, with an access token that is renewed when it expires.

A refresh token works once. So each new pair is on disk before it is used, and serves at the next start in
place of the environment's, until the environment has other tokens.
"""

import asyncio
import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nio

from sandward.bots.http import TRANSFER_SECONDS, platform_errors
from sandward.bots.platform import PlatformError


class Session:
    def __init__(self, url: str, token: str, refresh_token: str, folder: Path) -> None:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        # The core does the retrying.
        settings = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0, store=nio.store.SqliteStore)
        self.client = nio.AsyncClient(url.rstrip("/"), store_path=str(folder), config=settings)
        logging.getLogger("nio").setLevel(logging.CRITICAL)  # Its warnings quote people's messages.
        self._file = folder / "tokens.json"
        self._origin = hashlib.sha256(f"{token} {refresh_token}".encode()).hexdigest()
        self._renewing = asyncio.Lock()
        with contextlib.suppress(FileNotFoundError):
            if (kept := json.loads(self._file.read_text()))["origin"] == self._origin:
                token, refresh_token = kept["access_token"], kept["refresh_token"]
        self.client.access_token, self._token, self._refresh_token = token, token, refresh_token

    async def call(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """Makes a request, and once more if the token had expired. Raises the errors that nio returns."""
        token = self._token
        try:
            return await self._checked(request())
        except PlatformError as error:
            if error.status != 401 or not self._refresh_token:
                raise
        async with self._renewing:
            if self._token == token:
                await self._renew()
        return await self._checked(request())

    async def get(self, path: str) -> Any:
        """The response, with its body still unread."""

        async def request() -> Any:
            headers = {"Authorization": f"Bearer {self.client.access_token}"}
            response = await self.client.send("GET", path, headers=headers, timeout=TRANSFER_SECONDS)
            response.raise_for_status()
            return response

        return await self.call(request)

    async def send_event(self, room: str, kind: str, content: dict[str, Any], transaction: str) -> str:
        """As it is. nio's `room_send` would go by what it has seen of the room, which may be nothing yet."""

        async def request() -> Any:
            method, path, body = nio.Api.room_send(self.client.access_token, room, kind, content, transaction)
            return await self.client._send(nio.RoomSendResponse, method, path, body, (room,))

        return str((await self.call(request)).event_id)

    async def has_state(self, room: str, kind: str) -> bool:
        try:
            (await self.get(f"/_matrix/client/v3/rooms/{quote(room, safe='')}/state/{kind}/")).release()
        except PlatformError as error:
            if error.status != 404:
                raise
            return False
        return True

    async def _renew(self) -> None:
        body = json.dumps({"refresh_token": self._refresh_token})
        with platform_errors():
            headers = {"Content-Type": "application/json"}
            async with await self.client.send(
                "POST", "/_matrix/client/v3/refresh", body, headers
            ) as response:
                if not response.ok:
                    # As a 401, so that what the bot owes waits for new tokens, and isn't dropped.
                    status = 401 if response.status in (400, 403, 404) else response.status
                    raise PlatformError(f"{response.status} the token could not be renewed", status)
                answer = await response.json()
        token, refresh_token = answer["access_token"], answer.get("refresh_token") or self._refresh_token
        draft = self._file.with_suffix(".new")
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            json.dump({"origin": self._origin, "access_token": token, "refresh_token": refresh_token}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)
        self.client.access_token, self._token, self._refresh_token = token, token, refresh_token

    async def _checked(self, call: Awaitable[Any]) -> Any:
        try:
            with platform_errors():
                async with asyncio.timeout(TRANSFER_SECONDS):
                    result = await call
        finally:
            self.client.access_token = self._token  # nio forgets one that has expired.
        response = result[0] if isinstance(result, tuple) else result
        if isinstance(response, nio.ErrorResponse):
            status = response.transport_response.status if response.transport_response else 0
            raise PlatformError(f"{status} {response.message}", status, (response.retry_after_ms or 0) / 1000)
        return result
