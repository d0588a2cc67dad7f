"""Granting, renewing and revoking leases."""

import contextlib
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass

from master_service.domain.identity import Key, new_id
from master_service.domain.sandbox import USUAL_SCOPES, Lease, Lifetimes, Sandbox, Scope
from master_service.domain.tokens import TokenMint
from master_service.usecase.ports import Clock
from master_service.usecase.ports.stores import SandboxStore
from master_service.usecase.supervision.supervisor import Supervisor, Supervisors
from sandward.wire.boot import NARROW_LEASES
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import claimed_sandbox_id, token_hash

# Less than this of a new lease's time isn't worth another commit and another call to its agent.
_SPENT_SHARE = 0.1
_BORROWED_SECONDS = 600


@dataclass(frozen=True)
class Grant:
    sandbox: Sandbox
    lease: Lease
    token: str
    issue_time: float


def require_live(sandbox: Sandbox | None, chat_id: str) -> Sandbox:
    if sandbox and sandbox.live:
        return sandbox
    history = f"; its last one ended because {sandbox.reason}" if sandbox else ""
    raise Refusal(Reason.SANDBOX_NOT_FOUND, f"chat {chat_id!r} has no live sandbox{history}")


@dataclass(frozen=True)
class Leases:
    store: SandboxStore
    supervisors: Supervisors
    mint: TokenMint
    lifetimes: Lifetimes
    clock: Clock

    def issue(
        self,
        sandbox: Sandbox,
        caller: Key,
        scopes: Iterable[Scope],
        ttl: float | None,
        request_id: str,
        path: str = "",
        *,
        requester: str = "",
    ) -> Grant:
        """Add a lease to the sandbox in hand, unless this request already has one. Saves nothing."""
        now, wanted = self.clock(), frozenset(scopes) or USUAL_SCOPES
        for lease in sandbox.leases if request_id else ():
            if (lease.request_id, lease.key_id) == (request_id, caller.id) and lease.is_active(now):
                # One that names nobody may be from before its caller was upgraded.
                if lease.scopes != wanted or lease.requester not in ("", requester):
                    other = "other scopes" if lease.scopes != wanted else "another requester"
                    problem = f"request_id: {request_id!r} was used for a lease with {other}"
                    raise Refusal(Reason.REQUEST_ID_REUSED, problem, field="request_id")
                return Grant(sandbox, lease, self.mint.lease_token(sandbox.id, lease.id), now)
        lease_id, ttl = new_id(), self.lifetimes.granted(ttl)
        token = self.mint.lease_token(sandbox.id, lease_id)
        lease = Lease(
            lease_id,
            caller.id,
            token_hash(token),
            wanted,
            ttl,
            now,
            now + ttl,
            request_id,
            path=path,
            requester=requester,
        )
        sandbox.add_lease(lease)
        return Grant(sandbox, lease, token, now)

    async def wake(self, supervisor: Supervisor, sandbox: Sandbox, caller: Key) -> None:
        """Start or resume it. If it has no lease left, it gets one as long as its longest was."""
        if not sandbox.is_leased(self.clock()):
            grant = self.issue(sandbox, caller, (), max(each.ttl for each in sandbox.leases), "")
            await supervisor.start(sandbox)
            await supervisor.publish(sandbox)
            await self.hand_out(supervisor, grant)
        else:
            await supervisor.start(sandbox)

    async def hand_out(self, supervisor: Supervisor, grant: Grant) -> Grant:
        """The last step of a change that issued it. Time that a slow start or agent took is given back."""
        sandbox, lease, now = grant.sandbox, grant.lease, self.clock()
        spent = now - grant.issue_time
        if sandbox.live and (spent > lease.ttl * _SPENT_SHARE or not lease.is_active(now)):
            sandbox.extend(lease, lease.expire_time + spent)
            await supervisor.publish(sandbox)
        require_live(sandbox, sandbox.chat_id)
        return grant

    async def create(
        self,
        caller: Key,
        chat_id: str,
        scopes: Collection[Scope],
        ttl: float | None,
        request_id: str,
        *,
        path: str = "",
        beside: str = "",
        requester: str = "",
    ) -> Grant:
        """A lease `beside` those of one sandbox doesn't start it, or keep it for longer than they do."""
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def create(latest: Sandbox | None) -> Grant:
            await supervisor.reconcile(sandbox := require_live(latest, chat_id))
            if beside and (sandbox.id != beside or not sandbox.is_leased(self.clock())):
                raise Refusal(Reason.SANDBOX_NOT_FOUND, f"sandbox {beside!r} was not found")
            if sandbox.is_dormant(self.clock()):
                await self.wake(supervisor, sandbox, caller)
            if sandbox.is_up and (path or Scope.PORTS in scopes):
                await self.supervisors.parts.agents.require(sandbox, NARROW_LEASES)
            granted = min(ttl or 0, sandbox.expire_time - self.clock()) if beside else ttl
            grant = self.issue(
                require_live(sandbox, chat_id), caller, scopes, granted, request_id, path, requester=requester
            )
            await supervisor.publish(grant.sandbox)
            return await self.hand_out(supervisor, grant)

        return await supervisor.change(create)

    @contextlib.asynccontextmanager
    async def borrowed(
        self, caller: Key, chat_id: str, scope: Scope, requester: str = ""
    ) -> AsyncIterator[Grant]:
        """For the master to use the sandbox as any holder of a lease would."""
        grant = await self.create(caller, chat_id, [scope], _BORROWED_SECONDS, "", requester=requester)
        try:
            yield grant
        finally:
            with contextlib.suppress(Refusal):
                await self.revoke(caller, chat_id, grant.lease.id)

    async def renew(self, caller: Key, chat_id: str, lease_id: str, ttl: float | None) -> Lease:
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def renew(latest: Sandbox | None) -> Lease:
            sandbox = require_live(latest, chat_id)
            lease = sandbox.lease(lease_id)
            sandbox.renew(lease, self.lifetimes.granted(ttl or lease.ttl), self.clock())
            await supervisor.publish(sandbox)
            require_live(sandbox, chat_id)
            return lease

        return await supervisor.change(renew)

    async def revoke(self, caller: Key, chat_id: str, lease_id: str) -> None:
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def revoke(latest: Sandbox | None) -> None:
            sandbox = require_live(latest, chat_id)
            sandbox.revoke(sandbox.lease(lease_id), self.clock())
            await supervisor.publish(sandbox)

        await supervisor.change(revoke)

    async def active(self, caller: Key, chat_id: str) -> list[Lease]:
        sandbox = require_live(await self.store.latest(caller.tenant, chat_id), chat_id)
        return [lease for lease in sandbox.leases if lease.is_active(self.clock())]

    async def sandbox_of(self, token: str, chat_id: str = "") -> Sandbox:
        """The sandbox that a lease token opens, which must be that chat's if one is given."""
        sandbox, hashed = await self.store.get(claimed_sandbox_id(token) or ""), token_hash(token)
        lease = (
            next((each for each in sandbox.leases if each.token_hash == hashed), None) if sandbox else None
        )
        if sandbox is None or lease is None:
            raise Refusal(Reason.TOKEN_INVALID, "the token is not that of a lease")
        if lease.revoked:
            raise Refusal(Reason.TOKEN_REVOKED, "the lease was revoked")
        if not lease.is_active(self.clock()):
            raise Refusal(Reason.TOKEN_EXPIRED, "the lease has expired")
        if chat_id not in ("", sandbox.chat_id):
            raise Refusal(Reason.OTHER_SANDBOX, "the lease token is for another sandbox")
        return sandbox
