"""Signing a browser in, with a key or with a code that works once, and out again."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from master_service.domain.identity import Key, StoredSession
from master_service.domain.tokens import SESSION_PREFIX
from master_service.usecase.authentication import Authenticator
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import token_hash, usual_spellings

MAX_SESSIONS = 1000
_SESSION_SECONDS, _CODE_SECONDS = 12 * 3600, 300
_CODE_PREFIX = "swi_"


class Session(NamedTuple):
    token: str
    expire_time: float
    key: Key


@dataclass(frozen=True)
class Sessions:
    authenticator: Authenticator

    async def create(self, token: str) -> Session:
        return await self._issue(await self._owner(token), SESSION_PREFIX, _SESSION_SECONDS)

    async def create_code(self, token: str) -> Session:
        """Its token is good only for `redeem`."""
        return await self._issue(await self._owner(token), _CODE_PREFIX, _CODE_SECONDS)

    async def redeem(self, code: str) -> Session:
        store = self.authenticator.store
        used = await store.end_session(token_hash(code)) if code.startswith(_CODE_PREFIX) else None
        if used is None:
            raise Refusal(Reason.TOKEN_INVALID, "the sign-in link was used already, or is not this master's")
        if used.expire_time <= self.authenticator.clock():
            raise Refusal(Reason.TOKEN_EXPIRED, "the sign-in link has expired")
        key = self.authenticator.usable(await store.get(used.key_id))
        return await self._issue(key, SESSION_PREFIX, _SESSION_SECONDS)

    async def end(self, token: str) -> None:
        await self.authenticator.authenticate(token)
        if not await self.authenticator.store.end_session(token_hash(token)):
            raise Refusal(Reason.TOKEN_INVALID, "the token is not a session's; to end a key, revoke it")

    async def _owner(self, token: str) -> Key:
        """Else a session could prolong itself, and a `service:` token could regain its key's other roles."""
        key = await self.authenticator.authenticate(token)
        if key.token_hash not in map(token_hash, usual_spellings(token)):
            raise Refusal(Reason.TOKEN_INVALID, "signing in needs the API key's own token")
        return key

    async def _issue(self, key: Key, prefix: str, seconds: float) -> Session:
        token, expire_time = prefix + os.urandom(24).hex(), self.authenticator.clock() + seconds
        stored = StoredSession(token_hash(token), key.id, expire_time)
        await self.authenticator.store.add_session(stored, MAX_SESSIONS)
        return Session(token, expire_time, key)
