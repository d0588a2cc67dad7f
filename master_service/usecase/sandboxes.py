"""Creating, finding, starting, stopping and deleting a chat's sandbox.

Each method checks what is asked, and has the chat's supervisor make the change. A create first has its
request admitted as a `Plan`, and then reuses the chat's live sandbox, takes a spare from a pool, or launches
one.
"""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from master_service.domain.identity import Key, new_id
from master_service.domain.policy import OnExpiry, Policy
from master_service.domain.roles import Permission
from master_service.domain.sandbox import Plan, Sandbox, State
from master_service.usecase.admission import Admission
from master_service.usecase.changes import Changes
from master_service.usecase.leases import Grant, Leases, require_live
from master_service.usecase.pools import Pools
from master_service.usecase.ports import Clock, Telemetry
from master_service.usecase.ports.files import Volumes
from master_service.usecase.ports.stores import SandboxStore
from master_service.usecase.supervision.supervisor import Supervisor, Supervisors
from sandward.wire.errors import Reason, Refusal, field_refusal


@dataclass(frozen=True)
class SandboxRequest:
    chat_id: str
    agent_id: str = ""
    workspace: str = ""
    policy: Policy = Policy()  # noqa: RUF009 - frozen
    ttl: float | None = None
    provision_only: bool = False
    request_id: str = ""
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    timeout: float | None = None
    wake_on_use: bool = False
    env: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    requester: str = ""


def visible(sandbox: Sandbox | None, chat_id: str) -> Sandbox:
    """A failed sandbox stays in view, with its reason, until it is deleted or replaced."""
    return sandbox if sandbox and sandbox.state == State.FAILED else require_live(sandbox, chat_id)


@dataclass(frozen=True)
class Sandboxes:
    store: SandboxStore
    admission: Admission
    changes: Changes
    pools: Pools
    supervisors: Supervisors
    leases: Leases
    clock: Clock
    volumes: Volumes
    telemetry: Telemetry

    async def create(self, caller: Key, request: SandboxRequest) -> tuple[Grant, bool]:
        """The lease, and whether its sandbox was reused."""
        plan = await self.admission.admit_in_time(
            caller.tenant, request.policy, request.workspace, admin=caller.may(Permission.WIDEN_POLICY)
        )
        plan = replace(plan, env=request.env or None)
        supervisor = self.supervisors.of(caller.tenant, request.chat_id)

        async def create(latest: Sandbox | None) -> tuple[Grant, bool]:
            if latest:
                await supervisor.reconcile(latest)
            if reused := bool(latest and latest.live):
                grant = await self._reuse(
                    supervisor, require_live(latest, request.chat_id), caller, request, plan
                )
            else:
                grant = await self.create_new(supervisor, caller, request, plan)
            self.telemetry.sandbox_event("reused" if reused else "created", grant.sandbox)
            return await self.leases.hand_out(supervisor, grant), reused

        return await supervisor.change(create)

    async def get(self, caller: Key, chat_id: str) -> Sandbox:
        return visible(await self.store.latest(caller.tenant, chat_id), chat_id)

    async def look_up(self, caller: Key, sandbox_id: str) -> Sandbox:
        if (sandbox := await self.store.get(sandbox_id)) and sandbox.tenant == caller.tenant:
            return sandbox
        raise Refusal(Reason.SANDBOX_NOT_FOUND, f"sandbox {sandbox_id!r} was not found")

    async def set_timeout(self, caller: Key, chat_id: str, seconds: float | None) -> Sandbox:
        async def set_timeout(supervisor: Supervisor, sandbox: Sandbox) -> None:
            require_live(sandbox, chat_id).deadline = None if seconds is None else self.clock() + seconds
            await supervisor.publish(sandbox)

        return await self._change(caller.tenant, chat_id, set_timeout)

    async def wake_for_holder(self, token: str, chat_id: str) -> Sandbox:
        held = await self.leases.sandbox_of(token, chat_id)

        async def wake(supervisor: Supervisor, sandbox: Sandbox) -> None:
            if not (sandbox.id == held.id and sandbox.wake_seconds):
                raise Refusal(
                    Reason.TOKEN_INVALID, "the token is a lease token; this method needs an API key"
                )
            if sandbox.state != State.RUNNING:
                sandbox.deadline = self.clock() + sandbox.wake_seconds
                await supervisor.start(sandbox)

        return await self._change(held.tenant, chat_id, wake)

    async def start(self, caller: Key, chat_id: str) -> Sandbox:
        return await self._change(caller.tenant, chat_id, functools.partial(self.leases.wake, caller=caller))

    async def pause(self, caller: Key, chat_id: str) -> Sandbox:
        return await self._change(caller.tenant, chat_id, Supervisor.pause)

    async def resume(self, caller: Key, chat_id: str) -> Sandbox:
        async def resume(supervisor: Supervisor, sandbox: Sandbox) -> None:
            if not (sandbox.is_up or sandbox.is_dormant(self.clock())):
                raise Refusal(Reason.WRONG_STATE, f"the sandbox is {sandbox.state.name.lower()}, not paused")
            await self.leases.wake(supervisor, sandbox, caller)

        return await self._change(caller.tenant, chat_id, resume)

    async def stop(self, caller: Key, chat_id: str) -> Sandbox:
        return await self._change(caller.tenant, chat_id, Supervisor.stop)

    async def delete(self, caller: Key, chat_id: str) -> None:
        supervisor = self.supervisors.of(caller.tenant, chat_id)

        async def delete(latest: Sandbox | None) -> None:
            await supervisor.delete(visible(latest, chat_id), f"key {caller.name!r} deleted it")

        await supervisor.change(delete)

    async def _change(
        self, tenant: str, chat_id: str, step: Callable[[Supervisor, Sandbox], Awaitable[None]]
    ) -> Sandbox:
        supervisor = self.supervisors.of(tenant, chat_id)

        async def change(latest: Sandbox | None) -> Sandbox:
            sandbox = visible(latest, chat_id)
            await supervisor.reconcile(sandbox)
            await step(supervisor, visible(sandbox, chat_id))
            return sandbox

        return await supervisor.change(change)

    async def create_new(
        self, supervisor: Supervisor, caller: Key, request: SandboxRequest, plan: Plan
    ) -> Grant:
        """From a pool, or else launched. Call it inside a change of a chat that has no live sandbox."""
        self.volumes.room.require()
        kept = await self.changes.chats.get(caller.tenant, request.chat_id)
        grant = self._draft(caller, request, plan, new_id(), kept.storage_id if kept else new_id())
        quotas = self.admission.tenants[caller.tenant].quotas
        if quotas.limit_sandboxes:  # So that a refusal spoils no spare.
            await self.store.check(grant.sandbox, quotas)
        # A spare is running already, on empty files of its own.
        spare_would_do = not (kept or plan.seed or request.provision_only)
        if spare_would_do and (spare := self.pools.take(caller.tenant, plan)):
            pooled = self._draft(caller, request, plan, spare.id, spare.storage_id)
            try:
                await supervisor.take_over(pooled.sandbox, spare, quotas)
                return pooled
            except Exception as error:
                self.pools.give_up(spare)
                if not (isinstance(error, Refusal) and error.reason == Reason.AGENT_UNREACHABLE):
                    raise
        async with self.changes.claim(caller.tenant, kept, plan):
            await self.store.add(grant.sandbox, quotas)
        await supervisor.launch(grant.sandbox, new_chat=kept is None)
        return grant

    def _draft(
        self, caller: Key, request: SandboxRequest, plan: Plan, sandbox_id: str, storage_id: str
    ) -> Grant:
        """The new sandbox's record with its first lease, not yet stored."""
        now = self.clock()
        sandbox = Sandbox(
            id=sandbox_id,
            tenant=caller.tenant,
            chat_id=request.chat_id,
            agent_id=request.agent_id,
            storage_id=storage_id,
            plan=plan,
            state=State.PROVISIONING if request.provision_only else State.STARTING,
            create_time=now,
            max_expire_time=now + self.leases.lifetimes.max_lifetime,
            master_id=self.supervisors.parts.replicas.own_id,
            signer=self.leases.mint.fingerprint,
            labels=request.labels,
            deadline=request.timeout and now + request.timeout,
            wake_seconds=request.timeout if request.wake_on_use else None,
        )
        return self.leases.issue(
            sandbox, caller, (), request.ttl, request.request_id, requester=request.requester
        )

    async def _reuse(
        self, supervisor: Supervisor, sandbox: Sandbox, caller: Key, request: SandboxRequest, plan: Plan
    ) -> Grant:
        names_nothing = not (request.agent_id or request.workspace) and request.policy == Policy()
        if not request.labels.items() <= sandbox.labels.items():
            field, current = "labels", "others"
        elif plan.env not in (None, sandbox.plan.env):
            field, current = "env", "another"
        elif names_nothing and sandbox.plan.policy.on_expiry in (OnExpiry.STOP, OnExpiry.PAUSE):
            field = current = ""  # It comes back as it was.
        elif request.agent_id != sandbox.agent_id:
            field, current = "agent_id", repr(sandbox.agent_id)
        elif plan.workspace != sandbox.plan.workspace:
            field, current = "volume_host_path", repr(sandbox.plan.workspace)
        else:
            field, current = plan.policy.first_difference(sandbox.plan.policy) or "", "another value"
        if field:
            self.telemetry.sandbox_event("conflicting", sandbox)
            problem = f"chat {sandbox.chat_id!r} has a live sandbox with {current}; delete it first"
            raise field_refusal(field, problem, Reason.SANDBOX_CONFLICT)
        if request.timeout:
            sandbox.deadline = self.clock() + request.timeout
        grant = self.leases.issue(
            sandbox, caller, (), request.ttl, request.request_id, requester=request.requester
        )
        await supervisor.publish(sandbox)
        if not request.provision_only:
            await supervisor.start(sandbox)
        return grant
