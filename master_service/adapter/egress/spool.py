"""A proxy's refusals, one file each, until the master has put them in the audit log."""

import asyncio
import contextlib
import json
import os
import time
from pathlib import Path

from master_service.domain.tickets import AgentEvent

_CAPACITY = 1000
# So that no workload can flood the audit log.
_PAUSE_SECONDS = 0.02


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._turn = asyncio.Lock()
        self._missed = 0

    async def add(self, destination: str, reason: str) -> None:
        async with self._turn:
            record = {"time": time.time(), "destination": destination, "reason": reason}
            record |= {"unrecorded_before": str(self._missed)} if self._missed else {}
            self._missed += 1
            if len(os.listdir(self._folder)) > _CAPACITY:
                return
            counter, draft, sequence = self._folder / "counter", self._folder / "draft", self._newest() + 1
            with contextlib.suppress(OSError):  # On a full disk too, it is only counted.
                for path, content in ((counter, sequence), (self._folder / f"{sequence}.json", record)):
                    draft.write_text(json.dumps(content))
                    draft.replace(path)
                self._missed = 0
            await asyncio.sleep(_PAUSE_SECONDS)

    def read(self) -> list[AgentEvent]:
        # Past the counter as it was before the listing, a later file might show while an earlier one doesn't.
        newest, events = self._newest(), []
        for path in self._folder.glob("*.json"):
            if int(path.stem) <= newest:
                details = json.loads(path.read_text())
                events.append(AgentEvent(int(path.stem), details.pop("time"), "egress", "", details))
        return sorted(events, key=lambda event: event.sequence)

    def forget(self, events: list[AgentEvent]) -> None:
        for event in events:
            (self._folder / f"{event.sequence}.json").unlink(missing_ok=True)

    def _newest(self) -> int:
        counter = self._folder / "counter"
        return int(counter.read_text()) if counter.exists() else 0
