"""A proxy's refusals and tickets, one file each, until the master has stored them.

The master passes over a number that isn't above the last that it stored. So records are numbered by the
clock, in microseconds, and the counter only guards against a clock that is set back. Nothing here is synced
to disk: a record that a power cut or anything else has damaged is read as a `gap`.
"""

import asyncio
import contextlib
import errno
import json
import os
import re
import shutil
import stat
import time
from pathlib import Path

from master_service.domain.tickets import AgentEvent
from sandward.wire.text import visible

_CAPACITY = 1000
# So that no workload can flood the audit log.
_PAUSE_SECONDS = 0.02
_NUMBER = "[1-9][0-9]{0,16}"
_MAX_RECORD_BYTES = 2**18
_YEAR_3000 = 32_503_680_000
# These say nothing about the file.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_LOST = "a record of a refusal by the egress proxy was damaged, and is lost"


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._turn = asyncio.Lock()
        self._missed = 0

    async def add(self, destination: str, reason: str) -> None:
        """A refusal. If there is no room for it, it is only counted."""
        async with self._turn:
            record = {"destination": destination, "reason": reason}
            record |= {"unrecorded_before": str(self._missed)} if self._missed else {}
            self._missed = 0 if self.put(record) else self._missed + 1
            if not self._missed:
                await asyncio.sleep(_PAUSE_SECONDS)

    def put(self, record: dict[str, str]) -> bool:
        """Whether there was room."""
        if len(self._sequences()) >= _CAPACITY:
            return False
        sequence = self._ceiling() + 1
        with contextlib.suppress(OSError):
            if not self._folder.is_dir():
                _remove(self._folder)
                self._folder.mkdir()
            self._write("counter", sequence)
            self._write(f"{sequence}.json", {"time": time.time(), **record})
            return True
        return False

    def read(self) -> list[AgentEvent]:
        # Past the ceiling as it was before the listing, a later file might show while an earlier one doesn't.
        ceiling, events = self._ceiling(), []
        for sequence in sorted(each for each in self._sequences() if each <= ceiling):
            try:
                events.append(_event(sequence, self._text(f"{sequence}.json")))
            except (OSError, ValueError, RecursionError) as error:
                if isinstance(error, OSError) and error.errno in _SHORTAGES:
                    break
                if not isinstance(error, FileNotFoundError):  # Else another reader has stored it.
                    events.append(AgentEvent(sequence, time.time(), "gap", "", {"reason": _LOST}))
        return events

    def forget(self, events: list[AgentEvent]) -> None:
        for event in events:
            _remove(self._folder / f"{event.sequence}.json")

    def _sequences(self) -> list[int]:
        with contextlib.suppress(OSError):
            names = (re.fullmatch(rf"({_NUMBER})\.json", name) for name in os.listdir(self._folder))
            return [int(name[1]) for name in names if name]
        return []

    def _ceiling(self) -> int:
        """No record that has been begun has a higher number."""
        now = time.time_ns() // 1000
        with contextlib.suppress(OSError, ValueError):
            if re.fullmatch(_NUMBER, counter := self._text("counter")) and int(counter) < _YEAR_3000 * 10**6:
                return max(now, int(counter))
        return now

    def _text(self, name: str) -> str:
        if not stat.S_ISREG((self._folder / name).lstat().st_mode):
            raise ValueError("not a file")
        with (self._folder / name).open(encoding="ascii") as file:
            return file.read(_MAX_RECORD_BYTES)

    def _write(self, name: str, content: object) -> None:
        draft, path = self._folder / "draft", self._folder / name
        for each in (draft, path):
            if each.is_dir() or each.is_fifo():
                _remove(each)
        draft.write_text(json.dumps(content))
        draft.replace(path)


def _event(sequence: int, text: str) -> AgentEvent:
    match json.loads(text):
        case {"time": float(when), "destination": str(), "reason": str()} as record if 0 < when < _YEAR_3000:
            details = {visible(name): visible(str(value)) for name, value in record.items() if name != "time"}
            return AgentEvent(sequence, when, "egress", "", details)
        case {"time": float(when), "ticket": str(ticket), "held": str(held)} if 0 < when < _YEAR_3000:
            from master_service.adapter.agents.events import proxys_ticket  # Most proxies never ask.

            return proxys_ticket(sequence, when, ticket, bytes.fromhex(held))
        case {"time": float(when), "withdrawn": str(ticket)} if 0 < when < _YEAR_3000:
            return AgentEvent(
                sequence, when, "outcome", "", {"outcome": "cancelled", "ticket": ticket}, ticket
            )
    raise ValueError("not a record")


def _remove(path: Path) -> None:
    try:
        path.unlink()
    except OSError:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
