"""Making and revoking API keys."""

from collections.abc import Collection
from dataclasses import dataclass

from master_service.domain.identity import Key, new_id
from master_service.domain.roles import Role
from master_service.domain.tokens import new_api_token
from master_service.usecase.authentication import FIRST_KEY_NAME, HANDLER_KEY_NAME
from master_service.usecase.ports import Clock
from master_service.usecase.ports.stores import KeyStore
from master_service.usecase.reconciler import Reconciler
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.tokens import token_hash


@dataclass(frozen=True)
class Keys:
    store: KeyStore
    tenants: Collection[str]
    reconciler: Reconciler
    clock: Clock

    async def create(self, caller: Key, name: str, roles: frozenset[Role], tenant: str) -> tuple[Key, str]:
        tenant = self._managed_tenant(caller, tenant)
        if name in (FIRST_KEY_NAME, HANDLER_KEY_NAME):
            raise field_refusal(
                "name", f"{name!r} is the name of a key that Sandward makes", Reason.KEY_EXISTS
            )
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
        key = await self.store.get(key_id)
        if key is None or not (caller.first or key.tenant == caller.tenant):
            raise Refusal(Reason.KEY_NOT_FOUND, f"there is no key {key_id!r}")
        if key.first:
            problem = "the first key can't be revoked; to replace it, restart with another SANDWARD_API_TOKEN"
            raise Refusal(Reason.WRONG_STATE, problem)
        await self.store.revoke(key_id, self.clock())
        if (await self.reconciler.end_leases_of(key_id)).unreachable(key.tenant):
            problem = "the key is revoked, but a sandbox could not be told yet; the master keeps trying"
            raise Refusal(Reason.AGENT_UNREACHABLE, problem)
        return await self.store.get(key_id) or key

    def _managed_tenant(self, caller: Key, tenant: str) -> str:
        if tenant in ("", caller.tenant):
            return caller.tenant
        if not caller.first:
            raise field_refusal("tenant", "only the first key may name another tenant", Reason.OTHER_TENANT)
        if tenant not in self.tenants:
            raise field_refusal("tenant", f"there is no tenant {tenant!r} in the config")
        return tenant
