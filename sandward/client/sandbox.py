"""A lease on one sandbox, and what can be done with it."""

import contextlib
import logging
import sys
from collections.abc import Callable
from typing import Self, Unpack

from google.protobuf.empty_pb2 import Empty

from sandward.agent.v1 import agent_pb2
from sandward.agent.v1.action_pb2 import Action
from sandward.client import outages, reports
from sandward.client.commands import Command, CommandOptions, Tools, execute_request
from sandward.client.connection import Connection, duration
from sandward.client.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    PermissionDeniedError,
    SandwardError,
    UnavailableError,
    error_of,
)
from sandward.client.files import AsyncFiles
from sandward.client.forwarding import PortForward
from sandward.client.interpreter import AsyncInterpreter
from sandward.client.process import AsyncProcess, Completed
from sandward.client.transport import Transport
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.wire.endpoint import Endpoint
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.text import enum_word

_RENEWAL_SECONDS = 10
_RETRY_SECONDS = 1
# The most that a request holds.
_STDIN_BYTES = 2 * 2**20

logger = logging.getLogger("sandward.client")


def agent_endpoint(sandbox: pb.Sandbox) -> Endpoint:
    return Endpoint(
        sandbox.address, sandbox.tls.ca_certificate.encode(), direct=True, server_name=sandbox.tls.server_name
    )


def not_running(sandbox: pb.Sandbox) -> Refusal:
    problem = f"the sandbox is {enum_word(pb.Sandbox.State, sandbox.state)}, not running"
    return Refusal(Reason.WRONG_STATE, problem + (sandbox.reason and f": {sandbox.reason}"))


def _noting_a_cut(lease: pb.Lease) -> pb.Lease:
    if lease.HasField("ttl_cut_to"):
        logger.warning(
            "the ttl was cut to %g s, the master's max_ttl", lease.ttl_cut_to.ToMilliseconds() / 1000
        )
    return lease


class AsyncSandbox:
    """In a `with` block the lease is renewed, and at its end revoked. Outside one it lasts for its ttl."""

    def __init__(
        self,
        transport: Transport,
        info: pb.Sandbox,
        lease: pb.Lease,
        master: Connection | None = None,
        *,
        reused: bool = False,
        gateway: Connection | None = None,
    ) -> None:
        self.info = info
        self.lease = _noting_a_cut(lease)
        self.reused = reused
        self._transport = transport
        self._master = master
        # Where to call the sandbox agent if `info` came through a gateway.
        self._gateway = master or gateway
        self._connection: Connection | None = None
        self._stop_renewing: Callable[[], object] | None = None

    async def __aenter__(self) -> Self:
        if self._master and not self._stop_renewing:
            self._stop_renewing = self._transport.repeat(self._keep_alive, self._renewal_interval())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Give up the lease. If it was the last, the sandbox ends; its files are kept."""
        if self._stop_renewing:
            self._stop_renewing()
        if self._connection:
            await self._connection.close()
        if self._master and not self._master.closed:
            request = pb.RevokeLeaseRequest(
                chat_id=self.info.chat_id, lease_id=self.lease.lease_id, allow_missing=True
            )
            # A lease that can't be revoked now runs out by itself.
            with contextlib.suppress(SandwardError):
                await self._master.call("RevokeLease", request, Empty)

    async def renew(self, ttl: float | None = None) -> pb.Lease:
        return await self._renew(ttl)

    async def ping(self) -> None:
        """Raises if the lease or the sandbox has ended. Waits for a gateway that is restarting."""
        patience = outages.with_agent(await self._agent(), self.info.chat_id)
        try:
            await patience.call(patience.probe)
        except PermissionDeniedError as error:
            if error.reason != "SCOPE_MISSING":  # That takes a live lease.
                raise

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._agent, self.info.chat_id)

    @property
    def interpreter(self) -> AsyncInterpreter:
        return AsyncInterpreter(self._agent, self.info.chat_id)

    async def execute(self, command: Command, **options: Unpack[CommandOptions]) -> AsyncProcess:
        """Start a bash script (a string), a program (a list) or a ToolCall. Doesn't wait for it."""
        self._check_user(options)
        request = execute_request(self.info.chat_id, command, **options)
        if len(stdin := request.stdin) <= _STDIN_BYTES:
            return await AsyncProcess.open(await self._agent(), "Execute", request)
        # The gate then can't read it. It goes beside the reading, as the command may print before it has all.
        close, request.stdin, request.keep_stdin_open = not request.keep_stdin_open, b"", True
        process = await AsyncProcess.open(await self._agent(), "Execute", request)

        async def feed() -> None:
            try:
                await process.write(stdin, close=close)
            except SandwardError as error:
                if error.reason != "INPUT_CLOSED":  # It must not take a part of its input for the whole.
                    with contextlib.suppress(SandwardError):
                        await process.kill()

        process._feeding = self._transport.repeat(feed, 0)
        return process

    async def complete(self, command: Command, **options: Unpack[CommandOptions]) -> Completed:
        """Run it to its end, and give all its output, however much that is."""
        options["lossless"] = True
        return await (await self.execute(command, **options)).wait(capture_bytes=sys.maxsize)

    async def usage(self) -> agent_pb2.Usage:
        request = agent_pb2.GetUsageRequest(chat_id=self.info.chat_id)
        return await (await self._agent()).call("GetUsage", request, agent_pb2.Usage)

    async def run(
        self,
        command: Command,
        *,
        yield_after: float | None = None,
        yield_after_quiet: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> agent_pb2.Report:
        """Start it as `execute` does, and report when it ends or `yield_after` seconds (default 30) pass.

        With `yield_after_quiet`, also once it has printed nothing for that many seconds.
        """
        self._check_user(options)
        request = agent_pb2.RunRequest(
            chat_id=self.info.chat_id,
            command=execute_request("", command, **options),
            yield_after=duration(yield_after),
            yield_after_quiet=duration(yield_after_quiet),
        )
        return await reports.run(await self._agent(), request)

    async def resume(
        self,
        action_id: str,
        *,
        input: str = "",
        close_input: bool = False,
        yield_after: float | None = None,
        yield_after_quiet: float | None = None,
        cursor: str = "",
        offset: int | None = None,
        request_id: str = "",
    ) -> agent_pb2.Report:
        """Send any input, wait again, and report what is new; or, given `offset`, what was left out."""
        request = agent_pb2.ResumeRequest(
            chat_id=self.info.chat_id,
            action_id=action_id,
            input=input,
            close_input=close_input,
            yield_after=duration(yield_after),
            yield_after_quiet=duration(yield_after_quiet),
            cursor=cursor,
            offset=offset,
            request_id=request_id,
        )
        return await reports.resume(await self._agent(), request)

    async def list_tools(self, *, interpreter: bool = False) -> Tools:
        """With `interpreter`, run_code is among them, if the policy allows it."""
        request = agent_pb2.ListToolsRequest(chat_id=self.info.chat_id, interpreter=interpreter)
        tools = Tools([], {})
        async for page in (await self._agent()).pages("ListTools", request, agent_pb2.ListToolsResponse):
            tools.available.extend(page.tools)
            tools.broken.update({each.name: each.problem for each in page.broken_tools})
        return tools

    async def forward(self, port: int, *, local_port: int = 0) -> PortForward:
        """Open a local port, by default a free one, that leads to a port on the sandbox's loopback."""
        first = agent_pb2.ForwardPortRequest(chat_id=self.info.chat_id, port=port)
        return PortForward((await self._agent()).endpoint, self.lease.token, first, local_port)

    async def attach(self, action_id: str, *, offset: int = 0, snapshot: bool = False) -> AsyncProcess:
        """Follow an action from an offset. With `snapshot`, only as far as its output has come."""
        request = agent_pb2.AttachRequest(
            chat_id=self.info.chat_id, action_id=action_id, offset=offset, snapshot=snapshot
        )
        return await AsyncProcess.attach(await self._agent(), request)

    async def list_actions(self, *, live_only: bool = False) -> list[Action]:
        request = agent_pb2.ListActionsRequest(chat_id=self.info.chat_id, live_only=live_only)
        pages = (await self._agent()).pages("ListActions", request, agent_pb2.ListActionsResponse)
        return [action async for page in pages for action in page.actions]

    def _check_user(self, options: CommandOptions) -> None:
        """A sandbox agent from before that field would ignore it."""
        if options.get("user") and self.info.sandbox_id and not self.info.policy.filesystem.writable_root:
            problem = "only a sandbox with filesystem.writable_root has other users"
            raise error_of(field_refusal("user", problem, Reason.POLICY_UNENFORCEABLE))

    async def _agent(self) -> Connection:
        if not self.info.address:
            await self._require_running()
        if self._connection is None:
            seconds = self._gateway.reconnect_timeout if self._gateway and self.info.relayed else 0
            self._connection = Connection(
                self._transport, self._endpoint(), self.lease.token, reconnect_timeout=seconds
            )
            self._connection.explain_outage = self._require_running
        return self._connection

    def _endpoint(self) -> Endpoint:
        return self._gateway.endpoint if self._gateway and self.info.relayed else agent_endpoint(self.info)

    async def _require_running(self) -> None:
        if self._master and not self._master.closed:
            request = pb.GetSandboxRequest(chat_id=self.info.chat_id)
            with contextlib.suppress(UnavailableError, DeadlineExceededError):
                self.info = await self._master.call("GetSandbox", request, pb.Sandbox, _RENEWAL_SECONDS)
        if not self.info.address:
            raise error_of(not_running(self.info))
        if self._connection:
            self._connection.move_to(self._endpoint())

    async def _renew(self, ttl: float | None, timeout: float | None = None) -> pb.Lease:
        if self._master is None:
            raise FailedPreconditionError("renewing a lease needs an API key", "TOKEN_INVALID")
        request = pb.RenewLeaseRequest(
            chat_id=self.info.chat_id, lease_id=self.lease.lease_id, ttl=duration(ttl)
        )
        renewed = await self._master.call("RenewLease", request, pb.Lease, timeout)
        renewed.token = self.lease.token
        self.lease = _noting_a_cut(renewed)
        return renewed

    def _renewal_interval(self) -> float:
        # At the sandbox's maximum lifetime, the time left shrinks towards zero.
        return max(self.lease.ttl.ToMilliseconds() / 3000, 0.05)

    async def _keep_alive(self) -> float | None:
        try:
            await self._renew(None, _RENEWAL_SECONDS)
        except (UnavailableError, DeadlineExceededError):
            return min(_RETRY_SECONDS, self._renewal_interval())
        except SandwardError:
            return None  # The lease is gone, and the holder's next call says why.
        return self._renewal_interval()
