"""What all supervisors share."""

from dataclasses import dataclass

from master_service.domain.tokens import TokenMint
from master_service.usecase.background import TaskOwner
from master_service.usecase.ports import Clock, Telemetry
from master_service.usecase.ports.agents import AgentLink
from master_service.usecase.ports.files import Volumes
from master_service.usecase.ports.stores import Replicas, SandboxStore
from master_service.usecase.supervision.backends import Backends
from master_service.usecase.supervision.events import EventCollector


@dataclass(frozen=True)
class Parts:
    store: SandboxStore
    backends: Backends
    volumes: Volumes
    agents: AgentLink
    events: EventCollector
    mint: TokenMint
    clock: Clock
    telemetry: Telemetry
    replicas: Replicas
    tasks: TaskOwner
    has_remote_store: bool = False
