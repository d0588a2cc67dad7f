"""An action's output: a bounded window of exact bytes, which readers follow by offset."""

import asyncio
import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from sandward.agent.v1.agent_pb2 import ActionEvent, Output
from sandward.wire.errors import Reason, field_refusal

Stream: TypeAlias = Output.Stream

STALL_SECONDS = 4.0
# A slow reader gets small chunks, so that its progress shows often. With chunks of 512 KiB, one that takes
# 200 kB/s would seem to stall.
_MIN_CHUNK_BYTES, _MAX_CHUNK_BYTES = 32 * 1024, 256 * 1024
_SLOW_READ_SECONDS = 0.1
# How far a process may run ahead of its slowest reader.
_MAX_LAG_BYTES = 2**20
_MERGE_BELOW_BYTES = 32 * 1024
# Charged for each segment, or output that switches stream at every byte would outgrow its limit.
_SEGMENT_OVERHEAD_BYTES = 192


@dataclass(slots=True)
class _Segment:
    offset: int
    stream: Stream.ValueType
    data: bytes | bytearray


@dataclass(eq=False)
class Reader:
    offset: int
    read_time: float
    # Never counts as stalled.
    lossless: bool = False
    chunk_bytes: int = _MIN_CHUNK_BYTES
    # A stalled reader holds nothing back until it reads again.
    stalled: bool = False


class OutputBudget:
    """The limit on what all of a sandbox's logs retain together."""

    def __init__(self, action_bytes: int, sandbox_bytes: int) -> None:
        self.action_bytes = action_bytes
        self.sandbox_bytes = sandbox_bytes
        self.used = 0
        # Those that retain anything, in the order in which they began to.
        self.logs: dict[OutputLog, None] = {}

    def enforce(self) -> None:
        if self.used > self.sandbox_bytes:
            # Finished actions give way first, the oldest first; then the largest live one.
            for log in sorted(self.logs, key=lambda log: (0, 0) if log.closed else (1, -log.cost)):
                log.trim(log.cost - (self.used - self.sandbox_bytes))
                if self.used <= self.sandbox_bytes:
                    return


class OutputLog:
    def __init__(self, budget: OutputBudget, on_change: Callable[[], None]) -> None:
        self.end = 0
        self.newlines = 0
        self.cost = 0
        self.closed = False
        self._budget = budget
        self._on_change = on_change
        self._segments: list[_Segment] = []
        self._readers: set[Reader] = set()
        self._waiting: list[Callable[[], None]] = []
        self._stall_timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    @property
    def start(self) -> int:
        return self._segments[0].offset if self._segments else self.end

    def append(self, stream: Stream.ValueType, data: bytes) -> None:
        last = self._segments[-1] if self._segments else None
        cost = len(data)
        if last and last.stream == stream and len(last.data) + len(data) < _MERGE_BELOW_BYTES:
            last.data += data
        else:
            stored = bytearray(data) if len(data) < _MERGE_BELOW_BYTES else data
            self._segments.append(_Segment(self.end, stream, stored))
            cost += _SEGMENT_OVERHEAD_BYTES
        self.end += len(data)
        self.newlines += data.count(b"\n")
        self._charge(cost)
        self._keep_to_limits()
        self._on_change()

    def close(self) -> None:
        self.closed = True
        for reader in self._readers:
            reader.read_time = self._loop.time()

    def trim(self, target_cost: int) -> None:
        """Drop the oldest output, but none that a reader which keeps reading still needs."""
        # Nothing waits for a closed log's readers, so no timer marks them as stalled.
        patience = self._loop.time() - STALL_SECONDS if self.closed else 0
        reading = (each.offset for each in self._readers if not each.stalled and each.read_time >= patience)
        needed = min(reading, default=self.end)
        count = freed = 0
        for segment in self._segments:
            if self.cost - freed <= target_cost or segment.offset + len(segment.data) > needed:
                break
            count += 1
            freed += len(segment.data) + _SEGMENT_OVERHEAD_BYTES
        del self._segments[:count]
        self._charge(-freed)

    @contextlib.contextmanager
    def reader(self, offset: int, *, lossless: bool = False) -> Iterator[Reader]:
        reader = Reader(offset, self._loop.time(), lossless)
        self._readers.add(reader)
        try:
            yield reader
        finally:
            self._readers.remove(reader)
            self._keep_to_limits()  # Output past them may have been kept for this reader.
            self._release_writers()

    def read(self, reader: Reader, until: int) -> ActionEvent:
        """What comes next for a reader whose offset is below `until`."""
        event, parts = self.read_in_parts(reader, until)
        if parts:
            event.output.data = b"".join(parts)
        return event

    def read_in_parts(self, reader: Reader, until: int) -> tuple[ActionEvent, list[bytes | bytearray]]:
        """As `read`, but the data is left out of the event, and not yet copied."""
        offset, event, parts = reader.offset, ActionEvent(), list[bytes | bytearray]()
        slow = self._loop.time() - reader.read_time > _SLOW_READ_SECONDS
        reader.chunk_bytes = _MIN_CHUNK_BYTES if slow else min(2 * reader.chunk_bytes, _MAX_CHUNK_BYTES)
        if offset < self.start:
            event.gap.offset, event.gap.size = offset, min(self.start, until) - offset
            reader.offset += event.gap.size
        else:
            index = bisect.bisect_right(self._segments, offset, key=lambda segment: segment.offset) - 1
            stream, stop = self._segments[index].stream, min(until, offset + reader.chunk_bytes)
            while reader.offset < stop and (segment := self._segments[index]).stream == stream:
                parts.append(segment.data[reader.offset - segment.offset : stop - segment.offset])
                reader.offset += len(parts[-1])
                index += 1
            event.output.stream, event.output.offset = stream, offset
        reader.stalled, reader.read_time = False, self._loop.time()
        self._release_writers()
        return event, parts

    def check_offset(self, field: str, offset: int) -> None:
        if not 0 <= offset <= self.end:
            raise field_refusal(
                field, f"{offset} is outside the output, which ends at {self.end}", Reason.OFFSET_PAST_END
            )

    def retained(self, start: int, stop: int) -> bytes:
        """What is still there of a range, both streams together."""
        first = bisect.bisect_right(self._segments, start, key=lambda segment: segment.offset)
        within = itertools.takewhile(
            lambda segment: segment.offset < stop, self._segments[max(first - 1, 0) :]
        )
        return b"".join(each.data[max(start - each.offset, 0) : stop - each.offset] for each in within)

    def is_congested(self) -> bool:
        return any(self._holds_back(reader) for reader in self._readers)

    def when_clear(self, resume: Callable[[], None]) -> None:
        """Call `resume` once every lagging reader has caught up or stalled."""
        self._waiting.append(resume)
        self._release_writers()

    def _keep_to_limits(self) -> None:
        if self.cost > self._budget.action_bytes:
            self.trim(self._budget.action_bytes)
        self._budget.enforce()

    def _holds_back(self, reader: Reader) -> bool:
        return not reader.stalled and self.end - reader.offset > _MAX_LAG_BYTES

    def _release_writers(self) -> None:
        if not self._waiting:
            return
        if self.is_congested():
            if not self._stall_timer:
                self._stall_timer = self._loop.call_later(STALL_SECONDS, self._give_up, self._loop.time())
            return
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None
        while self._waiting:
            self._waiting.pop()()

    def _give_up(self, waiting_since: float) -> None:
        self._stall_timer = None
        for reader in self._readers:
            if self._holds_back(reader) and reader.read_time <= waiting_since and not reader.lossless:
                reader.stalled = True
        self._release_writers()

    def _charge(self, cost: int) -> None:
        self.cost += cost
        self._budget.used += cost
        if self.cost:
            self._budget.logs[self] = None
        else:
            self._budget.logs.pop(self, None)
