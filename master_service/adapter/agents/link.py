"""The AgentLink port, over each agent's ControlService."""

import asyncio
import functools
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from master_service.adapter.agents.events import batch_from_message
from master_service.adapter.grpc.policy_message import numbers, policy_to_message
from master_service.domain.policy import DECLARATIONS, policy_refusal
from master_service.domain.sandbox import Sandbox, State
from master_service.domain.tickets import Cursor, EventBatch, Ticket, TicketState
from master_service.domain.tokens import TokenMint
from master_service.usecase.background import TaskOwner
from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.control_pb2 import (
    DESCRIPTOR,
    AwaitEntrypointRequest,
    DecideRequest,
    Decision,
    ListAbilitiesRequest,
    MeasureDiskRequest,
    PullEventsRequest,
    Retention,
    SyncRequest,
)
from sandward.master.v1.sandbox_pb2 import AgentTls
from sandward.wire.boot import COMMAND_ENV, PROTOCOL_VERSION
from sandward.wire.decisions import DecisionSigner
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.status import error_info, status_in

if TYPE_CHECKING:
    from master_service.adapter.agents.certificates import AgentCertificates

_CONTROL = DESCRIPTOR.services_by_name["ControlService"]
_SYNC_SECONDS = 10
_PULL_SECONDS = 3
_PING_SECONDS = 10
_MEASURE_SECONDS = 60
_READ_SECONDS, _LONGEST_SECONDS = 600, 3600
# A TCP connection can be cut with no sign of it, so a wait on one stops this often to try it.
_QUIET_SECONDS = 10
# Each attempt at delivery is signed afresh, so a signature needs to last only for one.
_DECISION_SECONDS = 120
# Only a replica that follows an agent has a call open to it all the time.
_IDLE_SECONDS = 900
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_REMEDY = "restart the sandbox, after rebuilding its image if it has one"


class _TimedOut(Refusal):
    """A call reached its deadline."""


@dataclass
class _Line:
    address: str
    channel: Any
    calls: int = 0
    last_used: float = field(default_factory=time.monotonic)

    def control_method(self, name: str) -> Any:
        """A stub would make every method of the service, for each sandbox."""
        method = _CONTROL.methods_by_name[name]
        return self.channel.unary_unary(
            f"/{_CONTROL.full_name}/{name}",
            request_serializer=GetMessageClass(method.input_type).SerializeToString,
            response_deserializer=GetMessageClass(method.output_type).FromString,
        )


class GrpcAgentLink:
    def __init__(self, mint: TokenMint, retention: Retention | None = None) -> None:
        """With no `retention`, agents take no checkpoint."""
        self._mint, self._retention = mint, retention
        self._lines: dict[str, _Line] = {}

    @functools.cached_property
    def signer(self) -> DecisionSigner:
        return DecisionSigner(self._mint.decision_seed())

    @functools.cached_property
    def _certificates(self) -> "AgentCertificates":
        from master_service.adapter.agents.certificates import AgentCertificates  # Slow, and only for TCP.

        return AgentCertificates(self._mint)

    def issue_certificate(self, sandbox_id: str) -> bytes:
        return self._certificates.issue(_server_name(sandbox_id))

    def tls_of(self, sandbox_id: str, address: str) -> AgentTls | None:
        if not _is_tcp(address):
            return None
        return AgentTls(
            ca_certificate=self._certificates.authority.decode(), server_name=_server_name(sandbox_id)
        )

    async def sync(self, sandbox: Sandbox, address: str) -> None:
        """Raises AGENT_OUTDATED, naming the field, before the agent has heard of any lease or entrypoint."""
        if needs := [name for name in sandbox.plan.policy.demands() if DECLARATIONS[name].ability]:
            abilities = await self._abilities(sandbox.id, address)
            for name in needs:
                if DECLARATIONS[name].ability not in abilities:
                    problem = f"the sandbox's agent is too old to enforce it; {_REMEDY}"
                    raise policy_refusal(name, problem, Reason.AGENT_OUTDATED)
        if sandbox.plan.env and COMMAND_ENV not in await self._abilities(sandbox.id, address):
            raise field_refusal(
                "env", f"the sandbox's agent is too old for it; {_REMEDY}", Reason.AGENT_OUTDATED
            )
        request = SyncRequest(
            env=sandbox.plan.env,
            protocol_version=PROTOCOL_VERSION,
            version=sandbox.grant_version,
            sandbox_id=sandbox.id,
            chat_id=sandbox.chat_id,
            agent_id=sandbox.agent_id,
            policy=policy_to_message(sandbox.plan.policy),
            decision_public_key=self.signer.public_key,
            paused=sandbox.state == State.PAUSED,
            retention=self._retention,
            volume_host_path=sandbox.plan.workspace,
        )
        if self._retention and (limit := sandbox.plan.policy.disk):
            request.retention.bytes = min(self._retention.bytes, limit // 2)
        for lease in sandbox.leases:
            grant = request.leases.add(lease_id=lease.id, token_hash=lease.token_hash, revoked=lease.revoked)
            grant.path = lease.path
            grant.scopes.extend(numbers(lease.scopes))
            grant.expire_time.FromNanoseconds(int(lease.expire_time * 1e9))
        await self._call(sandbox.id, address, "Sync", request, _SYNC_SECONDS)

    async def require(self, sandbox: Sandbox, ability: str) -> None:
        if ability not in await self._abilities(sandbox.id, sandbox.address):
            raise Refusal(Reason.AGENT_OUTDATED, f"the sandbox's agent is too old for {ability}; {_REMEDY}")

    async def ask(self, sandbox_id: str, address: str, method: str, request: Message) -> Any:
        """For work that takes as long as the files are large. It waits while the agent answers, and passes on
        the agent's own refusal."""
        async with TaskOwner() as tasks:
            call = tasks.start(
                lambda: self._call(sandbox_id, address, method, request, _LONGEST_SECONDS, relay=True)
            )
            while not (await asyncio.wait([call], timeout=_QUIET_SECONDS))[0]:
                await self.ping(sandbox_id, address)
            return call.result()

    async def read_file(self, sandbox: Sandbox, lease_token: str, path: str) -> AsyncGenerator[bytes, None]:
        from sandward.agent.v1 import file_pb2, file_pb2_grpc

        stub = file_pb2_grpc.FileServiceStub((await self._line(sandbox.id, sandbox.address)).channel)
        request = file_pb2.ReadFileRequest(chat_id=sandbox.chat_id, path=path)
        credentials = (("authorization", f"Bearer {lease_token}"),)
        call: Any = stub.ReadFile(request, metadata=credentials, timeout=_READ_SECONDS)
        try:
            async for response in call:
                yield response.data
        except grpc.aio.AioRpcError as error:
            raise _relayed(error) or _silence(error) from None
        finally:
            call.cancel()

    async def run(
        self, sandbox: Sandbox, lease_token: str, argv: list[str], stdin: bytes, *, may_wait: bool
    ) -> AsyncGenerator[bytes, None]:
        from sandward.agent.v1 import agent_pb2, agent_pb2_grpc

        stub = agent_pb2_grpc.AgentServiceStub((await self._line(sandbox.id, sandbox.address)).channel)
        request = agent_pb2.ExecuteRequest(chat_id=sandbox.chat_id, argv=argv, stdin=stdin, lossless=True)
        request.timeout.FromSeconds(_READ_SECONDS // 2)
        credentials = (("authorization", f"Bearer {lease_token}"),)
        call: Any = stub.Execute(request, metadata=credentials, timeout=_READ_SECONDS)
        complaint, action = b"", Action()
        try:
            async for event in call:
                action = event.action if event.HasField("action") else action
                if action.ticket_id and not may_wait:
                    withdrawal = agent_pb2.SignalRequest(chat_id=sandbox.chat_id, action_id=action.action_id)
                    await stub.Signal(withdrawal, metadata=credentials, timeout=_SYNC_SECONDS)
                    raise Refusal(Reason.APPROVAL_PENDING, "the sandbox's gate holds it")
                if event.output.stream == agent_pb2.Output.STREAM_STDOUT:
                    yield event.output.data
                else:
                    complaint = (complaint + event.output.data)[-1000:]
        except grpc.aio.AioRpcError as error:
            raise _relayed(error) or _silence(error) from None
        finally:
            call.cancel()
        if action.result.exit_code or not action.HasField("result"):
            said = _printable(complaint.decode(errors="replace").strip() or action.result.message)
            raise Refusal(Reason.FILE_UNSUITABLE, f"{argv[0]} failed in the sandbox: {said}")

    async def await_entrypoint(self, sandbox: Sandbox, address: str) -> None:
        entrypoint = sandbox.plan.policy.entrypoint
        if entrypoint and entrypoint.port:
            seconds = entrypoint.ready_timeout + _SYNC_SECONDS
            answer = await self._call(
                sandbox.id, address, "AwaitEntrypoint", AwaitEntrypointRequest(), seconds
            )
            if answer.failure:
                raise Refusal(Reason.LAUNCH_FAILED, _printable(answer.failure))

    async def ping(self, sandbox_id: str, address: str) -> None:
        """Raises AGENT_UNREACHABLE unless the agent's event loop answers."""
        try:
            await self._call(sandbox_id, address, _HEALTH_CHECK, b"", _PING_SECONDS)
        except Refusal as refusal:
            if isinstance(refusal, _TimedOut) and _is_tcp(address):
                # The connection may be dead for good. Calls that wait on it fail, and the next dials anew.
                await self.disconnect(sandbox_id)
            raise Refusal(Reason.AGENT_UNREACHABLE, str(refusal)) from None

    async def disk_usage(self, sandbox_id: str, address: str) -> int:
        """The bytes that /workspace and /chat use.

        Raises AGENT_OUTDATED if the agent can't measure, AGENT_UNREACHABLE if a retry may succeed, and
        FILE_UNSUITABLE if some of the files can't be measured.
        """
        answer = await self._call(sandbox_id, address, "MeasureDisk", MeasureDiskRequest(), _MEASURE_SECONDS)
        if answer.problem:
            problem = f"the sandbox's files can't be measured: {_printable(answer.problem)}"
            raise Refusal(Reason.FILE_UNSUITABLE, problem)
        return int(answer.used_bytes)

    async def pull(
        self, sandbox_id: str, address: str, cursor: Cursor, *, wait: bool = False, seal: bool = False
    ) -> EventBatch:
        request = PullEventsRequest(
            boot_id=cursor.boot_id, stored_sequence=cursor.sequence, wait=wait, seal=seal
        )
        seconds = (_QUIET_SECONDS if _is_tcp(address) else None) if wait else _PULL_SECONDS
        while True:
            try:
                return batch_from_message(
                    await self._call(sandbox_id, address, "PullEvents", request, seconds)
                )
            except _TimedOut:
                if not wait:
                    raise
            await self.ping(sandbox_id, address)

    async def decide(self, ticket: Ticket, address: str) -> None:
        await self._call(ticket.sandbox_id, address, "Decide", self.signed(ticket), _SYNC_SECONDS)

    def signed(self, ticket: Ticket) -> DecideRequest:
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
        return self.signer.sign(decision)

    async def disconnect(self, sandbox_id: str) -> None:
        if line := self._lines.pop(sandbox_id, None):
            await line.channel.close()

    async def disconnect_idle(self) -> None:
        for sandbox_id, line in list(self._lines.items()):
            if not line.calls and time.monotonic() - line.last_used > _IDLE_SECONDS:
                await self.disconnect(sandbox_id)

    async def aclose(self) -> None:
        for sandbox_id in list(self._lines):
            await self.disconnect(sandbox_id)

    async def _abilities(self, sandbox_id: str, address: str) -> list[str]:
        try:
            answer = await self._call(
                sandbox_id, address, "ListAbilities", ListAbilitiesRequest(), _SYNC_SECONDS
            )
        except Refusal as refusal:
            if refusal.reason == Reason.AGENT_OUTDATED:
                return []
            raise
        return list(answer.abilities)

    async def _call(
        self,
        sandbox_id: str,
        address: str,
        method: str,
        request: Message | bytes,
        seconds: float | None,
        *,
        relay: bool = False,
    ) -> Any:
        """`method` is one of ControlService's, or the path of another service's, which takes bytes."""
        line = await self._line(sandbox_id, address)
        own = isinstance(request, Message)
        call = line.control_method(method) if own else line.channel.unary_unary(method)
        line.calls += 1
        credentials = (("authorization", f"Bearer {self._mint.control_token(sandbox_id)}"),)
        try:
            return await call(request, metadata=credentials, timeout=seconds)
        except asyncio.CancelledError:
            if asyncio.current_task().cancelling():  # type: ignore[union-attr]
                raise
            # Not this task, but its channel: the sandbox was let go meanwhile.
            raise Refusal(Reason.AGENT_UNREACHABLE, "the sandbox's agent has gone") from None
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                raise Refusal(
                    Reason.PROTOCOL_MISMATCH, "its agent was started under another signing key"
                ) from None
            if relay and (refusal := _relayed(error)):
                raise refusal from None
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                raise Refusal(Reason.PROTOCOL_MISMATCH, "its agent is of an incompatible version") from None
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                problem = f"the sandbox's agent is too old for {method}; {_REMEDY}"
                raise Refusal(Reason.AGENT_OUTDATED, problem) from None
            raise _silence(error) from None
        finally:
            line.calls, line.last_used = line.calls - 1, time.monotonic()

    async def _line(self, sandbox_id: str, address: str) -> _Line:
        if sandbox_id not in self._lines or self._lines[sandbox_id].address != address:
            await self.disconnect(sandbox_id)
            tls = self.tls_of(sandbox_id, address) or AgentTls()
            endpoint = Endpoint(
                address, tls.ca_certificate.encode(), direct=True, server_name=tls.server_name
            )
            self._lines[sandbox_id] = _Line(address, endpoint.open())
        return self._lines[sandbox_id]


def _silence(error: grpc.aio.AioRpcError) -> Refusal:
    problem = f"the sandbox's agent does not answer ({error.code().name}); the master keeps trying"
    kind = _TimedOut if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED else Refusal
    return kind(Reason.AGENT_UNREACHABLE, problem)


def _relayed(error: grpc.aio.AioRpcError) -> Refusal | None:
    """An agent is not trusted to say that a key has ended, or that another service is away."""
    name, metadata = error_info(status_in(error.trailing_metadata()))
    reason = Reason.__members__.get(name)
    if reason is None or reason.code in ("UNAUTHENTICATED", "UNAVAILABLE"):
        return None
    known = {key: _printable(metadata[key]) for key in ("field", "action_id", "ticket_id") if key in metadata}
    return Refusal(reason, _printable(error.details() or ""), **known)


def _server_name(sandbox_id: str) -> str:
    return f"{sandbox_id}.agent.sandward"


def _is_tcp(address: str) -> bool:
    return bool(address) and not address.startswith("unix:")


def _printable(from_agent: str) -> str:
    return "".join(each for each in from_agent[:2000] if each.isprintable() or each == "\n")
