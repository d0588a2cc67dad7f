"""The AgentLink port, over each agent's ControlService."""

import time
from typing import Any

import grpc
from google.protobuf.message import Message

from master_service.adapter.agent_events import batch_from_message
from master_service.adapter.policy_message import numbers, policy_to_message
from master_service.domain.sandbox import Sandbox
from master_service.domain.tickets import Cursor, EventBatch, Ticket, TicketState
from master_service.domain.tokens import TokenMint
from sandward.agent.v1.control_pb2 import AwaitEntrypointRequest, Decision, PullEventsRequest, SyncRequest
from sandward.agent.v1.control_pb2_grpc import ControlServiceStub
from sandward.wire.boot import PROTOCOL_VERSION
from sandward.wire.decisions import DecisionSigner
from sandward.wire.errors import Reason, Refusal

_SYNC_SECONDS = 10
_PULL_SECONDS = 3
# Each attempt at delivery is signed afresh, so a signature needs to last only for one.
_DECISION_SECONDS = 120
_CHANNEL_OPTIONS = [
    # A restarted sandbox has its old address, and must not inherit that connection's backoff.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


class GrpcAgentLink:
    def __init__(self, mint: TokenMint) -> None:
        self._mint = mint
        self._signer = DecisionSigner(mint.decision_seed())
        self._channels: dict[str, tuple[str, grpc.aio.Channel]] = {}

    async def sync(self, sandbox: Sandbox, address: str) -> None:
        request = SyncRequest(
            protocol_version=PROTOCOL_VERSION,
            version=sandbox.grant_version,
            sandbox_id=sandbox.id,
            chat_id=sandbox.chat_id,
            agent_id=sandbox.agent_id,
            policy=policy_to_message(sandbox.plan.policy),
            decision_public_key=self._signer.public_key,
        )
        for lease in sandbox.leases:
            grant = request.leases.add(lease_id=lease.id, token_hash=lease.token_hash, revoked=lease.revoked)
            grant.scopes.extend(numbers(lease.scopes))
            grant.expire_time.FromNanoseconds(int(lease.expire_time * 1e9))
        await self._call(sandbox.id, address, "Sync", request, _SYNC_SECONDS)

    async def await_entrypoint(self, sandbox: Sandbox, address: str) -> None:
        entrypoint = sandbox.plan.policy.entrypoint
        if entrypoint and entrypoint.port:
            seconds = entrypoint.ready_timeout + _SYNC_SECONDS
            answer = await self._call(
                sandbox.id, address, "AwaitEntrypoint", AwaitEntrypointRequest(), seconds
            )
            if answer.failure:
                failure = "".join(
                    each for each in answer.failure[:2000] if each.isprintable() or each == "\n"
                )
                raise Refusal(Reason.LAUNCH_FAILED, failure)

    async def pull(
        self, sandbox_id: str, address: str, cursor: Cursor, *, wait: bool = False, seal: bool = False
    ) -> EventBatch:
        request = PullEventsRequest(
            boot_id=cursor.boot_id, stored_sequence=cursor.sequence, wait=wait, seal=seal
        )
        return batch_from_message(
            await self._call(sandbox_id, address, "PullEvents", request, None if wait else _PULL_SECONDS)
        )

    async def decide(self, ticket: Ticket, address: str) -> None:
        decision = Decision(
            ticket_id=ticket.id,
            approved=ticket.state == TicketState.APPROVED,
            boot_id=ticket.boot_id,
            decider=ticket.decider,
            digest=ticket.digest,
            comment=ticket.comment,
            remembered_rule=ticket.rule if ticket.remembered else "",
        )
        decision.expire_time.FromSeconds(int(time.time()) + _DECISION_SECONDS)
        await self._call(ticket.sandbox_id, address, "Decide", self._signer.sign(decision), _SYNC_SECONDS)

    async def disconnect(self, sandbox_id: str) -> None:
        if known := self._channels.pop(sandbox_id, None):
            await known[1].close()

    async def aclose(self) -> None:
        for sandbox_id in list(self._channels):
            await self.disconnect(sandbox_id)

    async def _call(
        self, sandbox_id: str, address: str, method: str, request: Message, seconds: float | None
    ) -> Any:
        stub = ControlServiceStub(await self._channel(sandbox_id, address))
        credentials = (("authorization", f"Bearer {self._mint.control_token(sandbox_id)}"),)
        try:
            return await getattr(stub, method)(request, metadata=credentials, timeout=seconds)
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                raise Refusal(
                    Reason.PROTOCOL_MISMATCH, "its agent was started under another signing key"
                ) from None
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                raise Refusal(Reason.PROTOCOL_MISMATCH, "its agent is of an incompatible version") from None
            problem = f"the sandbox's agent does not answer ({error.code().name}); the master keeps trying"
            raise Refusal(Reason.AGENT_UNREACHABLE, problem) from None

    async def _channel(self, sandbox_id: str, address: str) -> grpc.aio.Channel:
        if self._channels.get(sandbox_id, ("",))[0] != address:
            await self.disconnect(sandbox_id)
            self._channels[sandbox_id] = (address, grpc.aio.insecure_channel(address, _CHANNEL_OPTIONS))
        return self._channels[sandbox_id][1]
