"""Who is calling. The master and escalation both ask."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from master_service.domain.identity import DEFAULT_TENANT, Key, new_id
from master_service.domain.roles import Permission, Role
from master_service.domain.tokens import SESSION_PREFIX
from master_service.usecase.ports import Clock
from master_service.usecase.ports.stores import KeyStore
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import AS_SERVICE, claimed_sandbox_id, token_hash, usual_spellings

FIRST_KEY_NAME = "first"
HANDLER_KEY_NAME = "built-in agents"
_FIRST_ROLES = frozenset([Role.SERVICE, Role.OPERATOR, Role.ADMIN])


@dataclass(frozen=True)
class Authenticator:
    store: KeyStore
    tenants: Collection[str]
    clock: Clock

    async def install_first(self, token: str) -> None:
        hashed = token_hash(token)
        await self.store.install(
            Key(new_id(), FIRST_KEY_NAME, DEFAULT_TENANT, _FIRST_ROLES, hashed, self.clock(), first=True)
        )

    async def install_for_handlers(self, tenant: str, token: str) -> None:
        roles = frozenset([Role.SERVICE])
        await self.store.install(
            Key(new_id(), HANDLER_KEY_NAME, tenant, roles, token_hash(token), self.clock())
        )

    async def authenticate(self, token: str) -> Key:
        key = await self._find(token)
        if key is None and token.startswith(AS_SERVICE):
            key = await self._find(token.removeprefix(AS_SERVICE))
            if key:
                key.require(Permission.WORK)
                key = replace(key, roles=frozenset([Role.SERVICE]))
        if key is None and token.startswith(SESSION_PREFIX):
            session = await self.store.session(token_hash(token))
            if session is None or session.expire_time <= self.clock():
                raise Refusal(Reason.TOKEN_EXPIRED, "the session has ended; sign in again")
            key = await self.store.get(session.key_id)
        if key is None and claimed_sandbox_id(token):
            raise Refusal(Reason.TOKEN_INVALID, "the token is a lease token; this method needs an API key")
        return self.usable(key)

    def usable(self, key: Key | None) -> Key:
        if key is None:
            raise Refusal(Reason.TOKEN_INVALID, "the token is not an API key")
        if key.revoke_time is not None:
            raise Refusal(Reason.TOKEN_REVOKED, f"key {key.name!r} was revoked")
        if key.tenant not in self.tenants:
            raise Refusal(
                Reason.TOKEN_INVALID, f"the key's tenant, {key.tenant!r}, is no longer in the config"
            )
        return key

    async def _find(self, token: str) -> Key | None:
        for spelling in usual_spellings(token):
            if key := await self.store.by_token_hash(token_hash(spelling)):
                return key
        return None
