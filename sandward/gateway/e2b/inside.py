"""A sandbox as the holder of one of its tokens reaches it."""

import asyncio
import contextlib
import posixpath
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any

from sandward.agent.v1.agent_pb2 import AttachRequest, ExecuteRequest, SignalRequest
from sandward.client.errors import (
    FailedPreconditionError,
    PermissionDeniedError,
    SandwardError,
    UnauthenticatedError,
)
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.e2b.errors import gone, unsupported
from sandward.gateway.e2b.labels import Settings, is_live
from sandward.gateway.upstream import Upstream
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.wire.boot import WRITABLE_ROOTS_USER, home_of
from sandward.wire.tokens import claimed_sandbox_id, token_hash

_REMEMBERED = 10_000
_PUBLIC_LEASE_SECONDS = 30
_WITHDRAWAL_SECONDS = 5
# What a call may meet when its sandbox has ended or is paused.
_SIGNS_OF_AN_END = (
    *("AGENT_UNREACHABLE", "SANDBOX_NOT_FOUND", "WRONG_STATE"),
    *("TOKEN_EXPIRED", "TOKEN_INVALID", "TOKEN_REVOKED"),
)


@dataclass(frozen=True)
class Inside:
    calls: Calls
    sandbox: pb.Sandbox
    settings: Settings

    @classmethod
    def of(cls, calls: Calls, sandbox: pb.Sandbox, token: str) -> "Inside":
        return cls(calls.with_token(token), sandbox, Settings.of(sandbox.labels))

    @property
    def chat_id(self) -> str:
        return self.sandbox.chat_id

    @property
    def directory(self) -> str:
        return self.settings.cwd or home_of(self.settings.user)

    def as_user(self, user: str) -> "Inside":
        if user not in ("", WRITABLE_ROOTS_USER) and not self.sandbox.policy.filesystem.writable_root:
            raise unsupported(f"the user {user!r}, in a template with no writable root,")
        return replace(self, settings=self.settings.but(user=user)) if user else self

    def path(self, given: str) -> str:
        """A relative one is in the user's home. `..` is left for the sandbox, which knows its links."""
        relative = given[2:] if given == "~" or given.startswith("~/") else given
        whole = posixpath.join(home_of(self.settings.user), relative) if given else self.directory
        return whole if ".." in whole.split("/") else "/" + posixpath.normpath(whole).lstrip("/")

    def variables(self) -> dict[str, str]:
        ids = {"E2B_SANDBOX_ID": self.sandbox.sandbox_id, "E2B_TEMPLATE_ID": self.settings.template}
        # A distribution's pip would refuse what E2B's does.
        pip = {"PIP_BREAK_SYSTEM_PACKAGES": "1"} if self.sandbox.policy.filesystem.writable_root else {}
        return {"E2B_SANDBOX": "true", **ids, **pip}

    def command(self, cwd: str = "", env: dict[str, str] | None = None, **fields: Any) -> ExecuteRequest:
        return ExecuteRequest(
            chat_id=self.chat_id,
            cwd=self.path(cwd),
            env=self.variables() | (env or {}),
            user=self.settings.user * self.sandbox.policy.filesystem.writable_root,
            login="script" in fields,
            **fields,
        )

    async def change(self, name: str, request: Any, rest: AsyncIterator[Any] | None = None) -> None:
        """If the gate holds it, this waits. If the caller then leaves, it is withdrawn."""
        try:
            await self.calls.ask(name, request, rest)
            return
        except FailedPreconditionError as error:
            if error.reason != "APPROVAL_PENDING":
                raise
            action_id = error.metadata.get("action_id", "")
        attach = AttachRequest(chat_id=self.chat_id, action_id=action_id)
        try:
            async with self.calls.stream("Attach", attach) as events:
                while not (action := (await events.next()).action).HasField("result"):
                    pass
        except asyncio.CancelledError:
            await self.signal_on_leaving(action_id, "TERM")
            raise
        if action.result.outcome == action.result.OUTCOME_FAILED:
            raise FailedPreconditionError(action.result.message)
        if action.result.exit_code:
            raise PermissionDeniedError(action.result.message)

    async def signal_on_leaving(self, action_id: str, signal: str) -> None:
        request = SignalRequest(chat_id=self.chat_id, action_id=action_id, signal=signal)
        with contextlib.suppress(SandwardError, TimeoutError):
            async with asyncio.timeout(_WITHDRAWAL_SECONDS):
                await self.calls.ask("Signal", request)


class Entrances:
    """Remembers what never changes of each token's sandbox. The sandbox checks the token at every call."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._known: OrderedDict[str, Inside] = OrderedDict()
        # By sandbox: a token for its public ports, and until when it is used.
        self._public: OrderedDict[str, tuple[str, float]] = OrderedDict()

    @contextlib.asynccontextmanager
    async def enter(self, sandbox_id: str, token: str, *, afresh: bool = False) -> AsyncIterator[Inside]:
        """An error of the body's that the sandbox's end has caused is raised as that."""
        if not (claimed := claimed_sandbox_id(token)) or sandbox_id not in ("", claimed):
            raise UnauthenticatedError("the access token is missing, or is not this sandbox's")
        known = self._known.get(token_hash(token))
        if afresh or known is None or known.sandbox.wake_on_use:
            known = await self._look_up(claimed, token, wake=True)
        try:
            yield known
        except SandwardError as error:
            if error.reason in _SIGNS_OF_AN_END:
                await self._look_up(claimed, token, wake=False)
            raise

    async def keyless(self, request: pb.CreateKeylessLeaseRequest) -> pb.Lease:
        lease: pb.Lease = await Calls(self._upstream, "none").ask("CreateKeylessLease", request)
        return lease

    async def public_token(self, sandbox_id: str) -> str:
        token, until = self._public.get(sandbox_id, ("", 0.0))
        if time.monotonic() >= until:
            lease = await self.keyless(pb.CreateKeylessLeaseRequest(sandbox_id=sandbox_id))
            seconds = min(_PUBLIC_LEASE_SECONDS, lease.expire_time.ToSeconds() - time.time() - 1)
            _remember(self._public, sandbox_id, (token := lease.token, time.monotonic() + seconds))
        return token

    async def _look_up(self, sandbox_id: str, token: str, *, wake: bool) -> Inside:
        calls = Calls(self._upstream, token)
        try:
            sandbox = await calls.ask("LookUpSandbox", pb.LookUpSandboxRequest(sandbox_id=sandbox_id))
        except UnauthenticatedError as error:
            if error.reason != "TOKEN_EXPIRED":
                raise
            raise gone(sandbox_id, str(error)) from None
        if not is_live(sandbox):
            raise gone(sandbox_id, sandbox.reason or "it has ended")
        if sandbox.state != sandbox.STATE_RUNNING:
            if not (wake and sandbox.wake_on_use):
                raise gone(sandbox_id, "it is paused")
            sandbox = await calls.ask("ResumeSandbox", pb.ResumeSandboxRequest(chat_id=sandbox.chat_id))
        _remember(self._known, token_hash(token), inside := Inside.of(calls, sandbox, token))
        return inside


def _remember(cache: OrderedDict[str, Any], key: str, value: object) -> None:
    cache[key] = value
    if len(cache) > _REMEMBERED:
        cache.popitem(last=False)
