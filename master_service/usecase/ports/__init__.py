"""What the sandbox use cases need from the world. Each port reports its failures as a Refusal.

The modules here declare them by subject. Their implementations are under `adapter` and `repository`.
"""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

from master_service.domain.sandbox import Sandbox
from master_service.domain.tickets import AgentEvent

# Seconds since the epoch.
Clock: TypeAlias = Callable[[], float]
SandboxEvent: TypeAlias = Literal["created", "reused", "conflicting", "deleted", "expired", "failed"]


class Telemetry(Protocol):
    def sandbox_event(self, event: SandboxEvent, sandbox: Sandbox) -> None: ...

    def agent_event(self, event: AgentEvent, sandbox: Sandbox) -> None: ...
