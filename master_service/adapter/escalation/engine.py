"""Puts escalation together: the same engine for the service and for an embedded chain."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from master_service.adapter.escalation.transition_log import TransitionLog
from master_service.domain.quotas import Quotas
from master_service.domain.tasks import AgentLimits, Chain, Task, Transition, TransitionKind
from master_service.repository.database import Database
from master_service.repository.tasks import SqlTaskStore
from master_service.usecase.escalation.ports import Handler
from master_service.usecase.escalation.tasks import Tasks
from master_service.usecase.escalation.worker import Worker


def build_engine(
    database: Database,
    chains: Mapping[str, Chain],
    agents: Mapping[str, tuple[Handler, AgentLimits]],
    claim_ttl: float,
    log_file: Path | None,
    clock: Callable[[], float] = time.time,
    observer: Callable[[Task, Transition], None] | None = None,
    quotas: Mapping[str, Quotas] | None = None,
    own_chains: Mapping[str, Mapping[str, Chain]] | None = None,
) -> Tasks:
    """`agents` are by their pool's name. `quotas` and `own_chains` are by tenant."""
    lines = TransitionLog(log_file)

    def log(task: Task, transition: Transition) -> None:
        if observer and transition.kind == TransitionKind.MOVE:
            observer(task, transition)
        if transition.kind != TransitionKind.STEP:
            lines.write(task, transition)

    store, limits = SqlTaskStore(database, log), {name: agent[1] for name, agent in agents.items()}
    worker = Worker(store, {name: agent[0] for name, agent in agents.items()}, limits, clock, claim_ttl)
    return Tasks(store, chains, limits, worker, clock, quotas or {}, own_chains or {}, lines.erase)
