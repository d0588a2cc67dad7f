"""Keeps a sandbox for a framework: the connection, the lease and its renewal, and the clearing up."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable
from pathlib import Path
from typing import TypedDict, TypeVar

import anyio

from sandward.client import AsyncClient, AsyncSandbox, NotFoundError, SandwardError
from sandward.client.client import PolicySource
from sandward.master.v1.sandbox_pb2 import Sandbox

T = TypeVar("T")


class Settings(TypedDict, total=False):
    """Arguments of `AsyncClient` and of its `create`, with the same defaults."""

    address: str | None
    token: str | None
    ca_file: str | Path | None
    policy: PolicySource | None
    ttl: float | None


def connect(settings: Settings) -> AsyncClient:
    return AsyncClient(settings.get("address"), settings.get("token"), ca_file=settings.get("ca_file"))


def new_chat(framework: str) -> str:
    return f"{framework}-{os.urandom(16).hex()}"


def is_chat_of(framework: str, chat_id: str) -> bool:
    return bool(re.fullmatch(f"{framework}-[0-9a-f]{{32}}", chat_id))


async def uninterrupted(work: Awaitable[T]) -> T:
    """If the caller is cancelled, by asyncio or by anyio, the work ends first."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            await asyncio.gather(asyncio.shield(task), return_exceptions=True)
        raise


class Holder:
    """From `create` or `attach` until `release` or `destroy`, the lease is renewed."""

    def __init__(self, framework: str, chat_id: str, settings: Settings) -> None:
        self.chat_id = chat_id
        self._framework = framework
        self._settings = settings
        self._held: tuple[AsyncClient, AsyncSandbox] | None = None
        self._lingering_lease = ""

    @property
    def is_held(self) -> bool:
        return self._held is not None

    @property
    def sandbox(self) -> AsyncSandbox:
        if self._held is None:
            raise SandwardError(f"the sandbox of {self.chat_id} has not been started, or was given up")
        return self._held[1]

    async def create(self) -> None:
        """Start the chat's sandbox, on any files that the chat has, or join its live one."""
        client = connect(self._settings)
        policy, ttl = self._settings.get("policy"), self._settings.get("ttl")
        labels = {"framework": self._framework}
        await self._hold(client, client.create(self.chat_id, policy=policy, ttl=ttl, labels=labels))

    async def attach(self) -> None:
        client = connect(self._settings)
        await self._hold(client, client.connect(self.chat_id, ttl=self._settings.get("ttl")))

    async def release(self, *, linger: bool = False) -> None:
        """With `linger` the lease is left to run out, so the sandbox lives for one more ttl."""
        if self._held is None:
            return
        (client, sandbox), self._held = self._held, None
        if linger:
            self._lingering_lease = sandbox.lease.lease_id
            with contextlib.suppress(SandwardError):
                await sandbox.renew()
            await client.close()  # Without its client, a sandbox that is closed revokes nothing.
        await sandbox.close()
        await client.close()

    async def destroy(self) -> None:
        """End the sandbox, whoever else holds it, and remove its files."""
        try:
            async with connect(self._settings) as client:
                await client.delete(self.chat_id, allow_missing=True)
                await client.delete_workspace(self.chat_id, allow_missing=True)
        finally:
            await self.release()

    async def has_files(self) -> bool:
        async with connect(self._settings) as client:
            return any(each.chat_id == self.chat_id for each in await client.list_workspaces())

    async def is_gone(self) -> bool:
        """False if the master can't say."""
        try:
            async with connect(self._settings) as client:
                state = (await client.get(self.chat_id)).state
        except SandwardError as error:
            return isinstance(error, NotFoundError)
        return state in (Sandbox.STATE_DELETING, Sandbox.STATE_DELETED, Sandbox.STATE_FAILED)

    async def _hold(self, client: AsyncClient, opening: Awaitable[AsyncSandbox]) -> None:
        try:
            self._held = client, await (await opening).__aenter__()
        except BaseException:
            await client.close()
            raise
        if self._lingering_lease:
            with contextlib.suppress(SandwardError):
                await client.revoke_lease(self.chat_id, self._lingering_lease)
            self._lingering_lease = ""
