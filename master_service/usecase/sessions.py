"""Signing a browser in: with a key, or with a code that works once."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from master_service.domain.identity import Key
from master_service.usecase.authentication import Authenticator
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import token_hash, usual_spellings

_SESSION_SECONDS, _CODE_SECONDS = 12 * 3600, 300


class Session(NamedTuple):
    token: str
    expire_time: int
    key: Key


class _Code(NamedTuple):
    hash: str
    expire_time: float


@dataclass(frozen=True)
class Sessions:
    authenticator: Authenticator
    # By key, its one unused code. A link is opened at once, where it was made, so memory will do.
    _codes: dict[str, _Code] = field(default_factory=dict)

    async def create(self, token: str) -> Session:
        return self._session(await self._owner(token))

    async def create_code(self, token: str) -> tuple[str, float]:
        """With when it expires."""
        key = await self._owner(token)
        code, expire_time = f"{key.id}_{os.urandom(24).hex()}", self.authenticator.clock() + _CODE_SECONDS
        self._codes[key.id] = _Code(token_hash(code), expire_time)
        return code, expire_time

    async def redeem(self, code: str) -> Session:
        key_id = code.partition("_")[0]
        known = self._codes.get(key_id)
        if known is None or known.hash != token_hash(code):
            raise Refusal(Reason.TOKEN_INVALID, "the sign-in link was used already, or is not this master's")
        del self._codes[key_id]
        if known.expire_time <= self.authenticator.clock():
            raise Refusal(Reason.TOKEN_EXPIRED, "the sign-in link has expired")
        return self._session(self.authenticator.usable(await self.authenticator.store.get(key_id)))

    async def _owner(self, token: str) -> Key:
        """Else a session could prolong itself, and a `service:` token could regain its key's other roles."""
        key = await self.authenticator.authenticate(token)
        if key.token_hash not in map(token_hash, usual_spellings(token)):
            raise Refusal(Reason.TOKEN_INVALID, "signing in needs the API key's own token")
        return key

    def _session(self, key: Key) -> Session:
        expire_time = int(self.authenticator.clock()) + _SESSION_SECONDS
        return Session(self.authenticator.mint.session_token(key.id, expire_time), expire_time, key)
