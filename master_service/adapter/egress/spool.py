"""A proxy's refusals, one file each, until the master has put them in the audit log."""

import asyncio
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
            if len(os.listdir(self._folder)) > _CAPACITY:
                self._missed += 1
                return
            counter, draft = self._folder / "counter", self._folder / "draft"
            sequence = int(counter.read_text()) + 1 if counter.exists() else 1
            record = {"time": time.time(), "destination": destination, "reason": reason}
            if self._missed:
                record["unrecorded_before"], self._missed = str(self._missed), 0
            for path, content in ((counter, sequence), (self._folder / f"{sequence}.json", record)):
                draft.write_text(json.dumps(content))
                draft.replace(path)
            await asyncio.sleep(_PAUSE_SECONDS)

    def read(self) -> list[AgentEvent]:
        # Past the counter as it was before the listing, a later file might show while an earlier one doesn't.
        counter = self._folder / "counter"
        newest = int(counter.read_text()) if counter.exists() else 0
        events = []
        for path in self._folder.glob("*.json"):
            if int(path.stem) <= newest:
                details = json.loads(path.read_text())
                events.append(AgentEvent(int(path.stem), details.pop("time"), "egress", "", details))
        return sorted(events, key=lambda event: event.sequence)

    def forget(self, events: list[AgentEvent]) -> None:
        for event in events:
            (self._folder / f"{event.sequence}.json").unlink(missing_ok=True)
