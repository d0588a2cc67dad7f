"""SandboxService."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.field_mask_pb2 import FieldMask

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import (
    lease_message,
    missing_allowed,
    next_page_token,
    sandbox_message,
)
from master_service.adapter.grpc.policy_message import enum_member, policy_from_message
from master_service.domain.policy import OnExpiry, Policy
from master_service.domain.roles import Permission
from master_service.domain.sandbox import Lease, Sandbox, Scope, State
from master_service.usecase.forks import Forks
from master_service.usecase.inspection import Inspection
from master_service.usecase.keyless import Keyless, SignedFile
from master_service.usecase.leases import Leases
from master_service.usecase.ports import Clock
from master_service.usecase.ports.stores import SandboxStore
from master_service.usecase.reconciler import Reconciler
from master_service.usecase.sandboxes import Sandboxes, SandboxRequest, visible
from master_service.usecase.watching import changed_sandboxes
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.wire import fields
from sandward.wire.e2b import SETTINGS_LABEL
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.serving import Context, bearer_token
from sandward.wire.tokens import claimed_sandbox_id, token_hash

_MAX_ENV_BYTES = 32 * 1024
_OF_A_SANDBOX_FOR_OUTSIDERS = FieldMask(
    paths=[
        "sandbox_id",
        "chat_id",
        "state",
        "address",
        "tls",
        "wake_on_use",
        "policy.filesystem.writable_root",
    ]
)


@dataclass(frozen=True)
class SandboxServicer:
    callers: Callers
    sandboxes: Sandboxes
    forks: Forks
    leases: Leases
    keyless: Keyless
    inspection: Inspection
    reconciler: Reconciler
    store: SandboxStore
    # From a sandbox's id and address.
    tls_of: Callable[[str, str], pb.AgentTls | None]
    clock: Clock

    async def CreateSandbox(
        self, request: pb.CreateSandboxRequest, context: Context
    ) -> pb.CreateSandboxResponse:
        grant, reused = await self.sandboxes.create(
            await self.callers.of(context, Permission.WORK),
            SandboxRequest(
                chat_id=fields.chat_id(request.chat_id),
                agent_id=fields.label("agent_id", request.agent_id, fields.MAX_ID_BYTES, required=False),
                workspace=request.volume_host_path,
                policy=policy_from_message(request.policy),
                provision_only=request.provision_only,
                **_for_any_new_sandbox(request),
            ),
        )
        return pb.CreateSandboxResponse(
            sandbox=self._message(grant.sandbox),
            lease=self._lease(grant.lease, request.chat_id, request.ttl, grant.token),
            reused=reused,
        )

    async def GetSandbox(self, request: pb.GetSandboxRequest, context: Context) -> pb.Sandbox:
        token, chat_id = bearer_token(context), fields.chat_id(request.chat_id)
        if claimed_sandbox_id(token):
            return self._for_holder(token, visible(await self.leases.sandbox_of(token, chat_id), chat_id))
        return self._message(
            await self.sandboxes.get(await self.callers.of(context, Permission.READ), chat_id)
        )

    async def ListSandboxes(
        self, request: pb.ListSandboxesRequest, context: Context
    ) -> pb.ListSandboxesResponse:
        found, position = await self.store.page(
            (await self.callers.of(context, Permission.READ)).tenant,
            fields.label_filter("labels", request.labels),
            ended=request.show_ended,
            after=fields.page_number(request.page_token),
            size=fields.page_size(request.page_size),
        )
        return pb.ListSandboxesResponse(
            sandboxes=map(self._message, found), next_page_token=next_page_token(position)
        )

    async def LookUpSandbox(self, request: pb.LookUpSandboxRequest, context: Context) -> pb.Sandbox:
        token = bearer_token(context)
        sandbox_id = fields.label("sandbox_id", request.sandbox_id, fields.MAX_ID_BYTES)
        if not claimed_sandbox_id(token):
            return self._message(
                await self.sandboxes.look_up(await self.callers.of(context, Permission.READ), sandbox_id)
            )
        if (sandbox := await self.leases.sandbox_of(token)).id != sandbox_id:
            raise Refusal(Reason.OTHER_SANDBOX, "the lease token is for another sandbox")
        return self._for_holder(token, sandbox)

    async def WatchSandboxes(
        self, request: pb.WatchSandboxesRequest, context: Context
    ) -> AsyncIterator[pb.Sandbox]:
        caller = await self.callers.of(context, Permission.READ)
        changes = changed_sandboxes(self.store, caller.tenant, fields.label_filter("labels", request.labels))
        async for sandbox in self.callers.while_authorised(changes, context):
            yield self._message(sandbox)

    async def SetSandboxTimeout(self, request: pb.SetSandboxTimeoutRequest, context: Context) -> pb.Sandbox:
        caller = await self.callers.of(context, Permission.WORK)
        seconds = (fields.seconds("timeout", request.timeout) or 0) if request.HasField("timeout") else None
        return self._message(
            await self.sandboxes.set_timeout(caller, fields.chat_id(request.chat_id), seconds)
        )

    async def StartSandbox(self, request: pb.StartSandboxRequest, context: Context) -> pb.Sandbox:
        caller = await self.callers.of(context, Permission.WORK)
        return self._message(await self.sandboxes.start(caller, fields.chat_id(request.chat_id)))

    async def StopSandbox(self, request: pb.StopSandboxRequest, context: Context) -> pb.Sandbox:
        caller = await self.callers.of(context, Permission.WORK)
        return self._message(await self.sandboxes.stop(caller, fields.chat_id(request.chat_id)))

    async def PauseSandbox(self, request: pb.PauseSandboxRequest, context: Context) -> pb.Sandbox:
        caller = await self.callers.of(context, Permission.WORK)
        return self._message(await self.sandboxes.pause(caller, fields.chat_id(request.chat_id)))

    async def ResumeSandbox(self, request: pb.ResumeSandboxRequest, context: Context) -> pb.Sandbox:
        if claimed_sandbox_id(token := bearer_token(context)):
            return self._for_holder(
                token, await self.sandboxes.wake_for_holder(token, fields.chat_id(request.chat_id))
            )
        caller = await self.callers.of(context, Permission.WORK)
        return self._message(await self.sandboxes.resume(caller, fields.chat_id(request.chat_id)))

    async def ForkSandbox(self, request: pb.ForkSandboxRequest, context: Context) -> pb.ForkSandboxResponse:
        caller = await self.callers.of(context, Permission.WORK)
        new = SandboxRequest(
            fields.label("new_chat_id", request.new_chat_id, fields.MAX_ID_BYTES),
            policy=Policy(
                on_expiry=enum_member("on_expiry", OnExpiry, request.on_expiry) if request.on_expiry else None
            ),
            **_for_any_new_sandbox(request),
        )
        checkpoint = fields.checkpoint("checkpoint", request.checkpoint, required=False)
        grant = await self.forks.fork(caller, fields.chat_id(request.chat_id), checkpoint, new)
        lease = self._lease(grant.lease, new.chat_id, request.ttl, grant.token)
        return pb.ForkSandboxResponse(sandbox=self._message(grant.sandbox), lease=lease)

    async def DeleteSandbox(self, request: pb.DeleteSandboxRequest, context: Context) -> Empty:
        with missing_allowed(request.allow_missing):
            await self.sandboxes.delete(
                await self.callers.of(context, Permission.WORK), fields.chat_id(request.chat_id)
            )
        return Empty()

    async def CreateLease(self, request: pb.CreateLeaseRequest, context: Context) -> pb.Lease:
        grant = await self.leases.create(
            await self.callers.of(context, Permission.WORK),
            fields.chat_id(request.chat_id),
            [enum_member("scopes", Scope, scope) for scope in request.scopes],
            fields.seconds("ttl", request.ttl),
            fields.request_id(request.request_id),
            requester=fields.requester(request.requester),
        )
        return self._lease(grant.lease, request.chat_id, request.ttl, grant.token)

    async def InspectSandbox(
        self, request: pb.InspectSandboxRequest, context: Context
    ) -> pb.InspectSandboxResponse:
        grant = await self.inspection.inspect(
            await self.callers.of(context, Permission.DECIDE),
            fields.label("task_id", request.task_id, fields.MAX_ID_BYTES),
            fields.label("on_behalf_of", request.on_behalf_of, fields.MAX_ID_BYTES, required=False),
        )
        lease = lease_message(grant.lease, grant.sandbox.chat_id, self.clock(), grant.token)
        return pb.InspectSandboxResponse(sandbox=self._message(grant.sandbox), lease=lease)

    async def CreateKeylessLease(self, request: pb.CreateKeylessLeaseRequest, context: Context) -> pb.Lease:
        sandbox_id = fields.label(
            "sandbox_id", request.sandbox_id, fields.MAX_ID_BYTES, required=not request.signature
        )
        if request.signature:
            names = ("operation", "user", "expiration", "signature")
            texts = (
                fields.label(each, getattr(request, each), fields.MAX_ID_BYTES, required=False)
                for each in names
            )
            grant = await self.keyless.for_file(
                sandbox_id, SignedFile(fields.path("path", request.path), *texts)
            )
        else:
            grant = await self.keyless.for_ports(sandbox_id)
        return lease_message(grant.lease, grant.sandbox.chat_id, self.clock(), grant.token)

    async def RenewLease(self, request: pb.RenewLeaseRequest, context: Context) -> pb.Lease:
        caller, chat_id = await self.callers.of(context, Permission.WORK), fields.chat_id(request.chat_id)
        lease = await self.leases.renew(caller, chat_id, request.lease_id, fields.seconds("ttl", request.ttl))
        return self._lease(lease, chat_id, request.ttl)

    async def RevokeLease(self, request: pb.RevokeLeaseRequest, context: Context) -> Empty:
        with missing_allowed(request.allow_missing):
            await self.leases.revoke(
                await self.callers.of(context, Permission.WORK),
                fields.chat_id(request.chat_id),
                request.lease_id,
            )
        return Empty()

    async def ListLeases(self, request: pb.ListLeasesRequest, context: Context) -> pb.ListLeasesResponse:
        active = await self.leases.active(
            await self.callers.of(context, Permission.READ), fields.chat_id(request.chat_id)
        )
        size, after = fields.page_size(request.page_size), fields.page_position(request.page_token)
        rest = sorted((lease for lease in active if lease.id > after), key=lambda lease: lease.id)
        return pb.ListLeasesResponse(
            leases=[lease_message(lease, request.chat_id, self.clock()) for lease in rest[:size]],
            next_page_token=fields.page_token(rest[size - 1].id) if len(rest) > size else "",
        )

    async def Reconcile(self, request: pb.ReconcileRequest, context: Context) -> pb.ReconcileResponse:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        findings = await self.reconciler.reconcile()
        return pb.ReconcileResponse(
            running=sum(findings.states[caller.tenant, each] for each in (State.RUNNING, State.PAUSED)),
            failed=findings.states[caller.tenant, State.FAILED],
            deleted=findings.states[caller.tenant, State.DELETED],
            unreachable=findings.unreachable(caller.tenant),
            orphans_removed=findings.orphans_removed,
        )

    def _lease(self, lease: Lease, chat_id: str, asked: Duration, token: str = "") -> pb.Lease:
        cut_to = self.leases.lifetimes.cut_to(fields.seconds("ttl", asked))
        return lease_message(lease, chat_id, self.clock(), token, cut_to)

    def _for_holder(self, token: str, sandbox: Sandbox) -> pb.Sandbox:
        """Whoever may only reach ports or one file learns just what a gateway needs for that."""
        whole, hashed = self._message(sandbox), token_hash(token)
        if any(
            each.token_hash == hashed and not each.path and each.scopes != {Scope.PORTS}
            for each in sandbox.leases
        ):
            return whole
        little = pb.Sandbox(labels={SETTINGS_LABEL: whole.labels.get(SETTINGS_LABEL, "{}")})
        _OF_A_SANDBOX_FOR_OUTSIDERS.MergeMessage(whole, little)
        return little

    def _message(self, sandbox: Sandbox) -> pb.Sandbox:
        return sandbox_message(sandbox, self.tls_of(sandbox.id, sandbox.address))


def _for_any_new_sandbox(request: pb.CreateSandboxRequest | pb.ForkSandboxRequest) -> dict[str, Any]:
    if not (timeout := fields.seconds("timeout", request.timeout)) and request.wake_on_use:
        raise field_refusal("wake_on_use", "needs a timeout")
    return {
        "ttl": fields.seconds("ttl", request.ttl),
        "request_id": fields.request_id(request.request_id),
        "labels": fields.labels("labels", request.labels),
        "timeout": timeout,
        "requester": fields.requester(request.requester),
        "wake_on_use": request.wake_on_use,
        "env": fields.variables("env", request.env, _MAX_ENV_BYTES),
    }
