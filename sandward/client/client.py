"""The client, and its methods for sandboxes, leases and policies."""

import contextlib
import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

from google.protobuf.empty_pb2 import Empty

from sandward.client import outages
from sandward.client.approvals import ApprovalMethods
from sandward.client.arguments import label_pairs, message
from sandward.client.artifacts import ArtifactMethods
from sandward.client.chats import ChatMethods
from sandward.client.checkpoints import LONG_CALL_SECONDS, CheckpointMethods
from sandward.client.connection import duration, enum_values
from sandward.client.discovery import connect_to_master
from sandward.client.errors import UnavailableError, error_of
from sandward.client.images import ImageMethods
from sandward.client.keys import KeyMethods
from sandward.client.sandbox import AsyncSandbox
from sandward.client.tasks import TaskMethods
from sandward.client.transport import AsyncTransport, Transport
from sandward.client.workspaces import WorkspaceMethods
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1 import backend_pb2
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.policy.v1.policy_pb2 import Policy
from sandward.policy.v1.scope_pb2 import Scope
from sandward.wire.errors import Refusal
from sandward.wire.tokens import claimed_sandbox_id

PolicySource: TypeAlias = Policy | Mapping[str, Any] | Path


class AsyncClient(
    ApprovalMethods,
    ArtifactMethods,
    ChatMethods,
    CheckpointMethods,
    ImageMethods,
    KeyMethods,
    TaskMethods,
    WorkspaceMethods,
):
    """A connection to a master.

    `address` is a gRPC target, or grpcs://HOST:PORT for TLS. The arguments default to SANDWARD_ADDRESS,
    SANDWARD_API_TOKEN and SANDWARD_TLS_CA, and then to the master on this machine.

    A call that is waiting when the master or the gateway goes away tries again for `reconnect_timeout`
    seconds (SANDWARD_RECONNECT_TIMEOUT, else 300), and then raises UnavailableError; with 0, at once.
    """

    _transport: ClassVar[Transport] = AsyncTransport()

    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | Path | None = None,
        reconnect_timeout: float | None = None,
    ) -> None:
        self._master = connect_to_master(self._transport, address, token, ca_file, reconnect_timeout)
        apart = not address and os.environ.get("SANDWARD_ESCALATION_ADDRESS")
        self._escalation = (
            connect_to_master(self._transport, apart, token, ca_file, reconnect_timeout)
            if apart
            else self._master
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for connection in {self._master, self._escalation}:
            await connection.close()

    async def create(
        self,
        chat_id: str,
        *,
        agent_id: str = "",
        workspace: str | Path = "",
        policy: PolicySource | None = None,
        ttl: float | None = None,
        provision_only: bool = False,
        request_id: str = "",
        labels: Mapping[str, str] | None = None,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        requester: str = "",
    ) -> AsyncSandbox:
        """Create the chat's sandbox or reuse its live one, and take a lease on it.

        `workspace` is a folder on the master's host. `policy` is the message, a policy file's path, or
        what such a file holds. After `timeout` the sandbox expires, whatever its leases. `env` is added to
        each command's. `requester` is the person for whom the lease is taken.
        """
        request = message(
            pb.CreateSandboxRequest,
            labels=labels,
            timeout=duration(timeout),
            env=env,
            chat_id=chat_id,
            agent_id=agent_id,
            volume_host_path=os.path.join(os.getcwd(), workspace) if workspace else "",
            policy=_policy(policy),
            ttl=duration(ttl),
            provision_only=provision_only,
            requester=requester,
            request_id=request_id or os.urandom(16).hex(),  # So that a repeat grants no second lease.
        )
        created = await outages.with_master(self._master).finish(
            lambda: self._master.call("CreateSandbox", request, pb.CreateSandboxResponse)
        )
        return AsyncSandbox(
            self._transport, created.sandbox, created.lease, self._master, reused=created.reused
        )

    async def fork(
        self,
        chat_id: str,
        new_chat_id: str,
        *,
        checkpoint: str = "",
        ttl: float | None = None,
        request_id: str = "",
        labels: Mapping[str, str] | None = None,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        requester: str = "",
    ) -> AsyncSandbox:
        """Start a new chat on a copy of this one's files, as they are or as in a checkpoint, with a lease."""
        request = message(
            pb.ForkSandboxRequest,
            labels=labels,
            timeout=duration(timeout),
            env=env,
            chat_id=chat_id,
            new_chat_id=new_chat_id,
            checkpoint=checkpoint,
            requester=requester,
            ttl=duration(ttl),
            request_id=request_id or os.urandom(16).hex(),
        )
        forked = await outages.with_master(self._master).finish(
            lambda: self._master.call("ForkSandbox", request, pb.ForkSandboxResponse, LONG_CALL_SECONDS)
        )
        return AsyncSandbox(self._transport, forked.sandbox, forked.lease, self._master)

    async def connect(
        self,
        chat_id: str,
        *,
        scopes: Iterable[str] = (),
        ttl: float | None = None,
        request_id: str = "",
        requester: str = "",
    ) -> AsyncSandbox:
        """Take a lease on the chat's live sandbox. Scopes are "read", "write" and "execute"; default all.

        A client that was given a lease token in place of an API key uses that lease, and can't renew it.
        """
        if claimed_sandbox_id(self._master.token):
            info, given = await self.get(chat_id), pb.Lease(token=self._master.token)
            return AsyncSandbox(self._transport, info, given, gateway=self._master)
        request = message(
            pb.CreateLeaseRequest,
            requester=requester,
            request_id=request_id,
            chat_id=chat_id,
            scopes=enum_values(Scope, scopes),
            ttl=duration(ttl),
        )
        lease = await self._master.call("CreateLease", request, pb.Lease)
        return AsyncSandbox(self._transport, await self.get(chat_id), lease, self._master, reused=True)

    async def look_into(self, task: Task | str, *, on_behalf_of: str = "") -> AsyncSandbox:
        """For an operator: ten minutes of reading the sandbox of a task that is with a person."""
        task_id = task if isinstance(task, str) else task.task_id
        request = message(pb.InspectSandboxRequest, task_id=task_id, on_behalf_of=on_behalf_of)
        granted = await self._master.call("InspectSandbox", request, pb.InspectSandboxResponse)
        return AsyncSandbox(self._transport, granted.sandbox, granted.lease, gateway=self._master)

    async def get(self, chat_id: str) -> pb.Sandbox:
        return await self._master.call(
            "GetSandbox", message(pb.GetSandboxRequest, chat_id=chat_id), pb.Sandbox
        )

    async def look_up(self, sandbox_id: str) -> pb.Sandbox:
        """By its own id, ended or not."""
        return await self._master.call(
            "LookUpSandbox", message(pb.LookUpSandboxRequest, sandbox_id=sandbox_id), pb.Sandbox
        )

    async def set_timeout(self, chat_id: str, timeout: float | None) -> pb.Sandbox:
        request = message(pb.SetSandboxTimeoutRequest, chat_id=chat_id, timeout=duration(timeout))
        return await self._master.call("SetSandboxTimeout", request, pb.Sandbox)

    async def watch_sandboxes(
        self, *, labels: Mapping[str, str] | None = None
    ) -> AsyncGenerator[pb.Sandbox, None]:
        """The live ones, and then each that changes or ends. After an outage, the live ones again."""
        request, patience = (
            pb.WatchSandboxesRequest(labels=label_pairs(labels)),
            outages.with_master(self._master),
        )
        while True:
            try:
                async with contextlib.aclosing(
                    self._master.stream("WatchSandboxes", request, pb.Sandbox)
                ) as changes:
                    async for sandbox in changes:
                        self._master.was_answered = True
                        yield sandbox
            except UnavailableError as error:
                if not patience.covers(error):
                    raise
                await patience.outlast(error)

    async def list_sandboxes(
        self, *, show_ended: bool = False, labels: Mapping[str, str] | None = None
    ) -> list[pb.Sandbox]:
        request = pb.ListSandboxesRequest(show_ended=show_ended, labels=label_pairs(labels))
        pages = self._master.pages("ListSandboxes", request, pb.ListSandboxesResponse)
        return [sandbox async for page in pages for sandbox in page.sandboxes]

    async def start(self, chat_id: str) -> pb.Sandbox:
        request = message(pb.StartSandboxRequest, chat_id=chat_id)
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("StartSandbox", request, pb.Sandbox)
        )

    async def stop(self, chat_id: str) -> pb.Sandbox:
        request = message(pb.StopSandboxRequest, chat_id=chat_id)
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("StopSandbox", request, pb.Sandbox)
        )

    async def pause(self, chat_id: str) -> pb.Sandbox:
        """Freeze its processes. It then needs no lease to live."""
        request = message(pb.PauseSandboxRequest, chat_id=chat_id)
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("PauseSandbox", request, pb.Sandbox)
        )

    async def resume(self, chat_id: str) -> pb.Sandbox:
        request = message(pb.ResumeSandboxRequest, chat_id=chat_id)
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("ResumeSandbox", request, pb.Sandbox)
        )

    async def delete(self, chat_id: str, *, allow_missing: bool = False) -> None:
        request = message(pb.DeleteSandboxRequest, chat_id=chat_id, allow_missing=allow_missing)

        async def attempt() -> None:
            try:
                await self._master.call("DeleteSandbox", request, Empty)
            finally:
                request.allow_missing = True  # A master that restarts finishes what it had begun.

        await outages.with_master(self._master).finish(attempt)

    async def list_leases(self, chat_id: str) -> list[pb.Lease]:
        request = message(pb.ListLeasesRequest, chat_id=chat_id)
        pages = self._master.pages("ListLeases", request, pb.ListLeasesResponse)
        return [lease async for page in pages for lease in page.leases]

    async def revoke_lease(self, chat_id: str, lease_id: str) -> None:
        request = message(pb.RevokeLeaseRequest, chat_id=chat_id, lease_id=lease_id)
        await self._master.call("RevokeLease", request, Empty)

    async def reconcile(self) -> pb.ReconcileResponse:
        return await self._master.call("Reconcile", pb.ReconcileRequest(), pb.ReconcileResponse)

    async def list_backends(self) -> backend_pb2.ListBackendsResponse:
        request = backend_pb2.ListBackendsRequest()
        return await self._master.call("ListBackends", request, backend_pb2.ListBackendsResponse)

    async def explain_policy(self, policy: PolicySource | None = None) -> backend_pb2.ExplainPolicyResponse:
        """What `create` would make of it, and what each backend can't enforce."""
        request = backend_pb2.ExplainPolicyRequest(policy=_policy(policy))
        return await self._master.call("ExplainPolicy", request, backend_pb2.ExplainPolicyResponse)


def _policy(source: PolicySource | None) -> Policy | None:
    if source is None or isinstance(source, Policy):
        return source
    # Only callers who need YAML wait for its import.
    from sandward.wire.policy_file import parse_policy, read_policy

    try:
        return parse_policy(dict(source)) if isinstance(source, Mapping) else read_policy(Path(source))
    except Refusal as refusal:
        raise error_of(refusal) from None
