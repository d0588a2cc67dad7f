"""A lease on one sandbox, and what can be done with it."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from google.protobuf.empty_pb2 import Empty

from sandward.agent.v1 import agent_pb2
from sandward.agent.v1.action_pb2 import Action
from sandward.client.connection import Connection, duration
from sandward.client.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    SandwardError,
    UnavailableError,
)
from sandward.client.files import AsyncFiles
from sandward.client.process import AsyncProcess
from sandward.client.transport import Transport
from sandward.master.v1 import sandbox_pb2 as pb

MASTER_SECONDS = 120
_RENEWAL_SECONDS = 10
_RETRY_SECONDS = 1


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
    ) -> None:
        self.info = info
        self.lease = lease
        self.reused = reused
        self._transport = transport
        self._master = master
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
                await self._master.call("RevokeLease", request, Empty, MASTER_SECONDS)

    async def renew(self, ttl: float | None = None) -> pb.Lease:
        return await self._renew(ttl, MASTER_SECONDS)

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._agent, self.info.chat_id)

    async def execute(
        self,
        command: str | Sequence[str],
        *,
        cwd: str = "",
        env: Mapping[str, str] | None = None,
        stdin: bytes | str = b"",
        keep_stdin_open: bool = False,
        timeout: float | None = None,
        request_id: str = "",
    ) -> AsyncProcess:
        """Start a bash script (a string) or a program with its arguments (a list). Doesn't wait for it."""
        request = agent_pb2.ExecuteRequest(
            chat_id=self.info.chat_id,
            script=command if isinstance(command, str) else "",
            argv=() if isinstance(command, str) else command,
            cwd=cwd,
            env=env,
            stdin=stdin.encode() if isinstance(stdin, str) else stdin,
            keep_stdin_open=keep_stdin_open,
            timeout=duration(timeout),
            request_id=request_id,
        )
        return await AsyncProcess.open(await self._agent(), "Execute", request)

    async def attach(self, action_id: str, *, offset: int = 0, snapshot: bool = False) -> AsyncProcess:
        """Follow an action from an offset. With `snapshot`, only as far as its output has come."""
        request = agent_pb2.AttachRequest(
            chat_id=self.info.chat_id, action_id=action_id, offset=offset, snapshot=snapshot
        )
        return await AsyncProcess.open(await self._agent(), "Attach", request)

    async def list_actions(self, *, live_only: bool = False) -> list[Action]:
        request = agent_pb2.ListActionsRequest(chat_id=self.info.chat_id, live_only=live_only)
        pages = await (await self._agent()).pages("ListActions", request, agent_pb2.ListActionsResponse)
        return [action for page in pages for action in page.actions]

    async def _agent(self) -> Connection:
        if not self.info.address and self._master:
            request = pb.GetSandboxRequest(chat_id=self.info.chat_id)
            self.info = await self._master.call("GetSandbox", request, pb.Sandbox, MASTER_SECONDS)
        if not self.info.address:
            state = pb.Sandbox.State.Name(self.info.state).removeprefix("STATE_").lower()
            raise FailedPreconditionError(f"the sandbox is {state}, not running", "WRONG_STATE")
        self._connection = self._connection or Connection(
            self._transport, self.info.address, self.lease.token
        )
        return self._connection

    async def _renew(self, ttl: float | None, timeout: float) -> pb.Lease:
        if self._master is None:
            raise FailedPreconditionError("renewing a lease needs an API key", "TOKEN_INVALID")
        request = pb.RenewLeaseRequest(
            chat_id=self.info.chat_id, lease_id=self.lease.lease_id, ttl=duration(ttl)
        )
        renewed = await self._master.call("RenewLease", request, pb.Lease, timeout)
        renewed.token = self.lease.token
        self.lease = renewed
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
