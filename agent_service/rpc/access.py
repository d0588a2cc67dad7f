"""Checks each call's lease, and ends the call when the lease ends."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable

from sandward.agent.v1.control_pb2 import LeaseGrant
from sandward.policy.v1.scope_pb2 import Scope
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import Context, bearer_token
from sandward.wire.text import enum_word
from sandward.wire.tokens import claimed_sandbox_id, token_hash


class Access:
    def __init__(self) -> None:
        self._sandbox_id = ""
        self._chat_id = ""
        self._leases: dict[str, LeaseGrant] = {}
        self._open_calls: dict[asyncio.Timeout, str] = {}

    def replace(self, sandbox_id: str, chat_id: str, leases: Iterable[LeaseGrant]) -> None:
        self._sandbox_id, self._chat_id = sandbox_id, chat_id
        self._leases = {lease.token_hash: lease for lease in leases}
        now = asyncio.get_running_loop().time()
        for call, hashed in self._open_calls.items():
            if not call.expired():
                call.reschedule(now + self._seconds_left(hashed))

    def check_chat(self, chat_id: str) -> None:
        if chat_id and chat_id != self._chat_id:
            raise Refusal(Reason.OTHER_SANDBOX, f"chat_id: this is not the sandbox of {chat_id!r}")

    @contextlib.asynccontextmanager
    async def hold(
        self, context: Context, chat_id: str, *scopes: Scope.ValueType, for_one_file: bool = False
    ) -> AsyncIterator[str]:
        """Run the body under the caller's lease, which needs any of the scopes. Gives the lease's id.

        With `for_one_file`, the body must itself hold such a lease to its path, or to its own actions.
        """
        token = bearer_token(context)
        hashed = token_hash(token)
        seconds_left = self._seconds_left(hashed)
        if seconds_left <= 0:
            raise self._refusal(token)
        self.check_chat(chat_id)
        lease = self._leases[hashed]
        self._require_scope(lease, scopes)
        if lease.path and not for_one_file:
            self.check_path(context, "")

        call = asyncio.timeout(seconds_left)
        try:
            async with call:
                self._open_calls[call] = hashed
                yield lease.lease_id
        except TimeoutError:
            if call.expired():
                raise self._refusal(token) from None
            raise
        finally:
            del self._open_calls[call]

    def require(self, context: Context, *scopes: Scope.ValueType) -> None:
        """For a call that is already under a lease."""
        self._require_scope(self._leases[token_hash(bearer_token(context))], scopes)
        self.check_path(context, "")

    def has(self, context: Context, scope: Scope.ValueType) -> bool:
        return scope in self._leases[token_hash(bearer_token(context))].scopes

    def check_path(self, context: Context, path: str) -> None:
        if (own := self._leases[token_hash(bearer_token(context))].path) not in ("", path):
            raise Refusal(Reason.SCOPE_MISSING, f"the lease is only for {own}")

    def _require_scope(self, lease: LeaseGrant, scopes: tuple[Scope.ValueType, ...]) -> None:
        if not any(scope in lease.scopes for scope in scopes):
            needed = " or ".join(enum_word(Scope, scope) for scope in scopes)
            raise Refusal(Reason.SCOPE_MISSING, f"the lease lacks the {needed} scope")

    def _seconds_left(self, hashed: str) -> float:
        lease = self._leases.get(hashed)
        if lease is None or lease.revoked:
            return 0
        return lease.expire_time.ToNanoseconds() / 1e9 - time.time()

    def _refusal(self, token: str) -> Refusal:
        lease = self._leases.get(token_hash(token))
        if lease and lease.revoked:
            return Refusal(Reason.TOKEN_REVOKED, "the lease was revoked")
        if lease:
            return Refusal(Reason.TOKEN_EXPIRED, f"the lease expired at {lease.expire_time.ToJsonString()}")
        if claimed_sandbox_id(token) not in (None, self._sandbox_id):
            return Refusal(Reason.TOKEN_INVALID, "the lease token is for another sandbox")
        return Refusal(Reason.TOKEN_INVALID, "the token is not that of a lease on this sandbox")
