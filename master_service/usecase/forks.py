"""Starting a new chat from another's checkpoint."""

import contextlib
from dataclasses import dataclass, replace

from master_service.domain.identity import Key
from master_service.domain.paths import overlap, within
from master_service.domain.policy import Policy, policy_refusal
from master_service.domain.roles import Permission
from master_service.domain.sandbox import Plan, Sandbox
from master_service.usecase.checkpoints import Checkpoints
from master_service.usecase.leases import Grant
from master_service.usecase.sandboxes import Sandboxes, SandboxRequest
from master_service.usecase.supervision.supervisor import Supervisor
from master_service.usecase.workspaces import Workspaces
from sandward.wire.boot import WORKSPACE
from sandward.wire.errors import Reason, Refusal, field_refusal


@dataclass(frozen=True)
class Forks:
    checkpoints: Checkpoints
    sandboxes: Sandboxes
    workspaces: Workspaces

    async def fork(self, caller: Key, chat_id: str, checkpoint: str, request: SandboxRequest) -> Grant:
        """It never holds both chats' locks, as two forks might each wait for the other's."""
        parts, history = self.sandboxes.supervisors.parts, self.checkpoints.history
        supervisor = self.sandboxes.supervisors.of(caller.tenant, request.chat_id)
        if repeated := await supervisor.change(
            lambda latest: self._repeat(supervisor, caller, request, latest)
        ):
            return repeated
        site = await self.checkpoints.site(caller.tenant, chat_id)
        if (parent := await parts.store.latest(caller.tenant, chat_id)) is None:
            problem = f"chat {chat_id!r} has no sandbox whose policy a fork could have; create one"
            raise Refusal(Reason.SANDBOX_NOT_FOUND, problem)
        admin = caller.may(Permission.WIDEN_POLICY)
        plan = await self.sandboxes.admission.admit_in_time(
            caller.tenant,
            replace(_policy(parent.plan), on_expiry=request.policy.on_expiry or parent.plan.policy.on_expiry),
            "",
            admin=admin,
            image_key=parent.plan.image_key,
        )
        _require_apart(plan, parent.plan)
        parts.volumes.room.require()
        if not checkpoint or (site.in_pod and not (site.agent or parts.has_remote_store)):
            site = parts.backends.site(await self.checkpoints.awake(caller, chat_id))
        checkpoint = checkpoint or (await history.take(site, if_changed=True)).id
        runtime = parts.backends.runtime(plan.policy.backend or "")
        path = None if parent.plan.working_directory == WORKSPACE else parent.plan.working_directory
        request = replace(request, agent_id=parent.agent_id)

        async def fork(latest: Sandbox | None) -> Grant:
            if repeated := await self._repeat(supervisor, caller, request, latest):
                return repeated
            async with history.seed(
                site, checkpoint, runtime.root_stand_in if runtime.local else None
            ) as seed:
                seeded = replace(
                    plan, seed=seed, parents_path=path, env={**(parent.plan.env or {}), **request.env} or None
                )
                try:
                    grant = await self.sandboxes.create_new(supervisor, caller, request, seeded)
                except Refusal:
                    await self._take_back(caller, request.chat_id)
                    raise
            parts.telemetry.sandbox_event("created", grant.sandbox)
            await self.checkpoints.audit(
                caller,
                request.chat_id,
                "fork",
                parent=chat_id,
                checkpoint=checkpoint,
                requester=request.requester,
            )
            return await self.sandboxes.leases.hand_out(supervisor, grant)

        return await supervisor.change(fork)

    async def _repeat(
        self, supervisor: Supervisor, caller: Key, request: SandboxRequest, latest: Sandbox | None
    ) -> Grant | None:
        """None for a chat that is new. It refuses any other, but for the one that this request made."""
        if latest and latest.plan.seed and request.request_id:
            await supervisor.reconcile(latest)
            asked = (request.request_id, caller.id)
            if latest.live and any((each.request_id, each.key_id) == asked for each in latest.leases):
                grant = self.sandboxes.leases.issue(
                    latest, caller, (), request.ttl, request.request_id, requester=request.requester
                )
                await supervisor.publish(latest)
                await supervisor.start(latest)
                return grant
        if await self.workspaces.chats.get(caller.tenant, request.chat_id):
            problem = f"chat {request.chat_id!r} has files of its own; remove those, or choose another"
            raise field_refusal("new_chat_id", problem, Reason.SANDBOX_CONFLICT)
        return None

    async def _take_back(self, caller: Key, chat_id: str) -> None:
        """So that the fork can be tried again."""
        with contextlib.suppress(Refusal, OSError):
            latest = await self.sandboxes.store.latest(caller.tenant, chat_id)
            if not (latest and latest.live) and (
                kept := await self.workspaces.chats.get(caller.tenant, chat_id)
            ):
                await self.workspaces.discard(kept)


def _policy(parent: Plan) -> Policy:
    """A restriction that names a part of the parent's folder by its host path holds in the copy too."""

    def also_inside(paths: tuple[str, ...] | None) -> tuple[str, ...]:
        folder = parent.workspace
        below = [each for each in paths or () if folder and each != folder and within(each, folder)]
        return (*(paths or ()), *(WORKSPACE + each.removeprefix(folder) for each in below))

    policy = parent.policy
    return replace(policy, denied=also_inside(policy.denied), read_only=also_inside(policy.read_only))


def _require_apart(plan: Plan, parent: Plan) -> None:
    for path in plan.writable_host_paths if parent.workspace else ():
        if overlap(path, parent.workspace):
            raise policy_refusal("read_write", f"{path} would let the fork write its parent's folder")
