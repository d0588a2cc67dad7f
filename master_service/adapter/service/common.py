"""What the master and escalation are both built from."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from master_service.adapter.service.jobs import Jobs
from master_service.adapter.settings.config import Config
from master_service.adapter.telemetry.recorder import Recorder
from master_service.domain.tokens import TokenMint
from master_service.repository.database import Database
from master_service.usecase.authentication import Authenticator

MASTER_SOCKET = "master.sock"


@dataclass(frozen=True)
class Common:
    home: Path
    config: Config
    database: Database
    mint: TokenMint
    authenticator: Authenticator
    recorder: Recorder
    stack: contextlib.AsyncExitStack
    jobs: Jobs
