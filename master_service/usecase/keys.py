"""API keys: who is calling, and making and revoking them."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

from master_service.domain.identity import DEFAULT_TENANT, Key, Role, new_id
from master_service.usecase.ports import Clock, KeyStore
from master_service.usecase.reconciler import Reconciler
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.tokens import claimed_sandbox_id, token_hash

FIRST_KEY_NAME = "first"


def new_api_token() -> str:
    return "swk_" + secrets.token_hex(24)


@dataclass(frozen=True)
class Keys:
    store: KeyStore
    tenants: Collection[str]
    reconciler: Reconciler
    clock: Clock

    async def install_first(self, token: str) -> None:
        hashed = token_hash(token)
        key = Key(new_id(), FIRST_KEY_NAME, DEFAULT_TENANT, frozenset(Role), hashed, self.clock(), first=True)
        await self.store.set_first(key)

    async def authenticate(self, token: str) -> Key:
        key = await self.store.by_token_hash(token_hash(token))
        if key is None:
            what = "a lease token; this method needs" if claimed_sandbox_id(token) else "not"
            raise Refusal(Reason.TOKEN_INVALID, f"the token is {what} an API key")
        if key.revoke_time is not None:
            raise Refusal(Reason.TOKEN_REVOKED, f"key {key.name!r} was revoked")
        if key.tenant not in self.tenants:
            raise Refusal(
                Reason.TOKEN_INVALID, f"the key's tenant, {key.tenant!r}, is no longer in the config"
            )
        return key

    async def create(self, caller: Key, name: str, roles: frozenset[Role], tenant: str) -> tuple[Key, str]:
        tenant = self._managed_tenant(caller, tenant)
        if not roles:
            raise field_refusal("roles", "needs at least one role")
        token = new_api_token()
        key = Key(new_id(), name, tenant, roles, token_hash(token), self.clock())
        await self.store.add(key)
        return key, token

    async def page(
        self, caller: Key, tenant: str, *, revoked: bool, after: int, size: int
    ) -> tuple[list[Key], int]:
        return await self.store.page(
            self._managed_tenant(caller, tenant), revoked=revoked, after=after, size=size
        )

    async def revoke(self, caller: Key, key_id: str) -> Key:
        caller.require(Role.ADMIN)
        key = await self.store.get(key_id)
        if key is None or not (caller.first or key.tenant == caller.tenant):
            raise Refusal(Reason.KEY_NOT_FOUND, f"there is no key {key_id!r}")
        if key.first:
            problem = "the first key can't be revoked; to replace it, restart with another SANDWARD_API_TOKEN"
            raise Refusal(Reason.WRONG_STATE, problem)
        await self.store.revoke(key_id, self.clock())
        if (await self.reconciler.collect()).unreachable(key.tenant):
            problem = "the key is revoked, but an agent could not be told yet; the master keeps trying"
            raise Refusal(Reason.AGENT_UNREACHABLE, problem)
        return await self.store.get(key_id) or key

    def _managed_tenant(self, caller: Key, tenant: str) -> str:
        caller.require(Role.ADMIN)
        if tenant in ("", caller.tenant):
            return caller.tenant
        if not caller.first:
            raise field_refusal("tenant", "only the first key may name another tenant", Reason.OTHER_TENANT)
        if tenant not in self.tenants:
            raise field_refusal("tenant", f"there is no tenant {tenant!r} in the config")
        return tenant
