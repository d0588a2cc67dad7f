"""What the process backend keeps of one sandbox. The workload can't see it."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from master_service.adapter.runtime.endings import LAST_WORDS_BYTES, last_words
from sandward.wire.boot import SOCKET_NAME


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def socket(self) -> Path:
        return self.path / SOCKET_NAME

    @property
    def handle(self) -> Path:
        return self.path / "process"

    @property
    def cgroups(self) -> Path:
        return self.path / "cgroups"

    @property
    def overlay_work(self) -> Path:
        return self.path / "work"

    @property
    def mount_points(self) -> Path:
        return self.overlay_work / "points"

    @property
    def premounts(self) -> Path:
        return self.path / "premounts"

    @property
    def log(self) -> Path:
        return self.path / "agent.log"

    def last_words(self) -> str:
        with contextlib.suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - LAST_WORDS_BYTES))
            return last_words(log.read(LAST_WORDS_BYTES))
        return ""
