"""The master's lines to what serves a running sandbox: its sandbox agent, and its proxy."""

from collections.abc import AsyncGenerator
from typing import Protocol

from master_service.domain.policy import Policy
from master_service.domain.sandbox import Sandbox
from master_service.domain.tickets import AgentEvent, Cursor, EventBatch, Ticket


class AgentLink(Protocol):
    def issue_certificate(self, sandbox_id: str) -> bytes: ...

    async def sync(self, sandbox: Sandbox, address: str) -> None:
        """Returns when the agent has the sandbox's leases. Raises AGENT_UNREACHABLE if a retry may work."""

    async def ping(self, sandbox_id: str, address: str) -> None:
        """Raises AGENT_UNREACHABLE unless the agent answers."""

    async def require(self, sandbox: Sandbox, ability: str) -> None:
        """AGENT_OUTDATED unless its agent can do that."""

    def run(
        self, sandbox: Sandbox, lease_token: str, argv: list[str], stdin: bytes, *, may_wait: bool
    ) -> AsyncGenerator[bytes, None]:
        """A command's stdout. Refuses if it fails, or if it is held and may not wait."""

    def read_file(self, sandbox: Sandbox, lease_token: str, path: str) -> AsyncGenerator[bytes, None]: ...

    async def disk_usage(self, sandbox_id: str, address: str) -> int: ...

    async def await_entrypoint(self, sandbox: Sandbox, address: str) -> None:
        """Returns when the entrypoint's port answers, or at once if the policy names none."""

    async def pull(
        self, sandbox_id: str, address: str, cursor: Cursor, *, wait: bool = False, seal: bool = False
    ) -> EventBatch: ...

    async def decide(self, ticket: Ticket, address: str) -> None:
        """Returns when the agent has the ticket's signed decision."""

    async def disconnect(self, sandbox_id: str) -> None: ...


class Egress(Protocol):
    """Each sandbox's proxy, and what it has refused or asked, which is kept until it has been stored."""

    async def start(self, sandbox_id: str, policy: Policy) -> str | None:
        """The folder that holds its socket, or None for a policy that needs no proxy."""

    async def revive(self, sandbox_id: str) -> None:
        """For a sandbox that runs: if its proxy has died, start another."""

    async def stop(self, sandbox_id: str) -> None: ...

    async def remove(self, sandbox_id: str) -> None: ...

    def events(self, sandbox_id: str) -> list[AgentEvent]:
        """What it has refused, and the tickets that it has opened. Oldest first."""

    def forget(self, sandbox_id: str, events: list[AgentEvent]) -> None: ...

    def decide(self, ticket: Ticket) -> None:
        """For a ticket that the proxy opened."""
