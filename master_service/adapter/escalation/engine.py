"""Puts escalation together: the same engine for the service and for an embedded chain."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from master_service.domain.quotas import Quotas
from master_service.domain.tasks import AgentLimits, Chain, Task, Transition
from master_service.repository.database import Database
from master_service.repository.tasks import SqlTaskStore
from master_service.usecase.escalation.ports import Handler
from master_service.usecase.escalation.tasks import Tasks
from master_service.usecase.escalation.worker import Worker
from sandward.wire.json_values import as_text
from sandward.wire.logs import TRANSITIONS_LOGGER

_LOGGED_CHARACTERS = 200

logger = logging.getLogger(TRANSITIONS_LOGGER)


def build_engine(
    database: Database,
    chains: Mapping[str, Chain],
    agents: Mapping[str, tuple[Handler, AgentLimits]],
    claim_ttl: float,
    log_file: Path | None,
    clock: Callable[[], float] = time.time,
    observer: Callable[[Task, Transition], None] | None = None,
    quotas: Mapping[str, Quotas] | None = None,
) -> Tasks:
    def log(task: Task, transition: Transition) -> None:
        if observer:
            observer(task, transition)
        line = {
            "time": datetime.fromtimestamp(task.update_time, UTC).isoformat(timespec="milliseconds"),
            "task_id": task.id,
            "agent": transition.agent,
            "status": transition.status,
            "duration": round(transition.duration, 3),
            "error": transition.error[:_LOGGED_CHARACTERS],
            "input": as_text(task.input)[:_LOGGED_CHARACTERS],
        }
        if task.trace_parent:
            line["trace_id"] = task.trace_parent.split("-")[1]
        if log_file is None:
            logger.info("%s", json.dumps(line))
            return
        try:
            with log_file.open("a") as file:  # Opened each time, so that it can be rotated.
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            logger.warning("%s", json.dumps({**line, "log_error": str(error)}))

    if log_file:
        log_file.touch(0o600)
    store, limits = SqlTaskStore(database, log), {name: agent[1] for name, agent in agents.items()}
    worker = Worker(store, {name: agent[0] for name, agent in agents.items()}, limits, clock, claim_ttl)
    return Tasks(store, chains, limits, worker, clock, quotas or {})
