"""The domain's entities as the messages that callers see."""

import contextlib
from collections.abc import Iterator

from google.protobuf.timestamp_pb2 import Timestamp

from master_service.adapter.grpc.policy_message import numbers, policy_to_message
from master_service.domain.identity import Key
from master_service.domain.sandbox import Lease, Sandbox
from sandward.master.v1 import key_pb2, sandbox_pb2
from sandward.wire import fields
from sandward.wire.errors import Refusal


def timestamp(seconds: float | None) -> Timestamp | None:
    if seconds is None:
        return None
    whole, microseconds = divmod(round(seconds * 1e6), 10**6)
    return Timestamp(seconds=whole, nanos=microseconds * 1000)


def next_page_token(position: int) -> str:
    return fields.page_token(position) if position else ""


@contextlib.contextmanager
def missing_allowed(allowed: bool) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if not allowed or refusal.reason.code != "NOT_FOUND":
            raise


def sandbox_message(sandbox: Sandbox, tls: sandbox_pb2.AgentTls | None) -> sandbox_pb2.Sandbox:
    return sandbox_pb2.Sandbox(
        sandbox_id=sandbox.id,
        chat_id=sandbox.chat_id,
        agent_id=sandbox.agent_id,
        volume_host_path=sandbox.plan.workspace,
        state=sandbox_pb2.Sandbox.State.Value(f"STATE_{sandbox.state.name}"),
        reason=sandbox.reason,
        address=sandbox.address,
        tls=tls,
        backend=sandbox.plan.policy.backend or "",
        policy=policy_to_message(sandbox.plan.policy),
        create_time=timestamp(sandbox.create_time),
        expire_time=timestamp(
            min(max(sandbox.due_time, sandbox.kept_until), sandbox.max_expire_time) if sandbox.live else None
        ),
        max_expire_time=timestamp(sandbox.max_expire_time),
        end_time=timestamp(sandbox.end_time),
        labels=sandbox.labels,
        wake_on_use=bool(sandbox.wake_seconds),
    )


def lease_message(
    lease: Lease, chat_id: str, now: float, token: str = "", cut_to: float | None = None
) -> sandbox_pb2.Lease:
    message = sandbox_pb2.Lease(
        lease_id=lease.id,
        chat_id=chat_id,
        token=token,
        scopes=numbers(lease.scopes),
        key_id=lease.key_id,
        path=lease.path,
        requester=lease.requester,
        create_time=timestamp(lease.create_time),
        expire_time=timestamp(lease.expire_time),
    )
    message.ttl.FromMilliseconds(max(0, round((lease.expire_time - now) * 1000)))
    if cut_to:
        message.ttl_cut_to.FromMilliseconds(round(cut_to * 1000))
    return message


def key_message(key: Key, token: str = "") -> key_pb2.Key:
    return key_pb2.Key(
        key_id=key.id,
        name=key.name,
        tenant=key.tenant,
        roles=numbers(key.roles),
        token=token,
        create_time=timestamp(key.create_time),
        revoke_time=timestamp(key.revoke_time),
    )
