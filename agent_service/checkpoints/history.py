"""Takes a chat's checkpoints, and keeps them within their room. Blocks, and does one thing at a time."""

import collections
import contextlib
import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from agent_service.checkpoints.layered import Image, LayeredScanner
from agent_service.checkpoints.places import Places
from agent_service.checkpoints.scanning import Scanner
from agent_service.gate.file_view import within
from sandward.agent.v1.control_pb2 import Retention
from sandward.wire.checkpoints.layers import changes_since
from sandward.wire.checkpoints.objects import EMPTY
from sandward.wire.checkpoints.records import ACTION, FOUND, REQUEST, Record
from sandward.wire.checkpoints.shelves import FolderShelf
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import (
    Entry,
    differences,
    is_folder,
    is_same,
    look_up,
    root_entry,
    shown_path,
)
from sandward.wire.errors import Reason, Refusal, failure_reason, field_refusal

_MAX_KEPT = 1000
_SHOWN_PATHS, _SHOWN_CHARACTERS = 5, 200
# Looking for what is no longer needed reads every folder's object, so it waits for this many to be dropped.
_DROPPED_BEFORE_COLLECTING = 200
_USUAL_WASTE, _WASTE_WHEN_SHORT = 0.5, 0.1
_HOLDS_COMPARED, _REMEMBERED_PATHS = 10, 10_000


class History:
    def __init__(
        self,
        shelf: FolderShelf,
        places: Places,
        retention: Retention,
        folder: str,
        image: Image | None,
        *,
        watching: bool,
    ) -> None:
        shelf.remove_drafts()
        self.shelf, self.places, self.folder = shelf, places, folder
        self.store, self.image, self.base = Store(shelf), image, image.base if image else EMPTY
        if image and not self.store.objects.has(image.base):
            image.add_listing(shelf)
            self.store = Store(shelf)
        self.store.objects.check_room = self._check_room
        self._retention, self._watching = retention, watching
        self._scanner: Scanner | None = None
        # The files at the last scan.
        self.tree = EMPTY
        self._unlimited = self._unflushed = self._was_short = False
        self._dropped = self._collected_size = 0
        # By path: the checkpoint that was held for it, and what the action that passed unasked left there.
        self._left: dict[str, tuple[str, Entry | None]] = {}

    @property
    def has_failed(self) -> bool:
        return self._scanner is None

    def is_here(self, record: Record) -> bool:
        """An earlier sandbox of the chat may have had another folder, or another root."""
        return (record.folder, record.base) == (self.folder, self.base)

    def current(self, thoroughly: Iterable[str] = (), *, exactly: bool = False) -> Record:
        """A checkpoint of the files as they are: a new one, unless at most folders' times have changed."""
        with self.writing():
            self.scan(thoroughly)
            newest = self._newest_here()
            if newest and (newest.tree == self.tree or not (exactly or self._differs_from(newest))):
                return newest
            return self.add(FOUND)

    def after_action(self, action_id: str, summary: str, undoable_paths: Collection[str]) -> Record | None:
        """None if it changed no file. A lock file that came and went is no change."""
        with self.writing():
            before, newest = self.tree, self._newest_here()
            self.scan()
            for path in undoable_paths:
                if path in self._left:
                    self._left[path] = self._left[path][0], look_up(self.store.objects, self.tree, path)
            # After a failure, nobody knows which of the changes are the action's.
            cause = FOUND if before == EMPTY else ACTION
            record = self._next_record(cause, before=before, action_id=action_id, summary=summary)
            if newest and not (record.paths or self._differs_from(newest)):
                return None
            return self._keep(record)

    def take(self, name: str, request_id: str, *, only_if_changed: bool, whatever_the_size: bool) -> Record:
        for earlier in self.store.records.values():
            if request_id and earlier.request_id == request_id:
                if earlier.name != name:
                    raise field_refusal("request_id", "was used for another name", Reason.REQUEST_ID_REUSED)
                return earlier
        if name and any(each.name == name for each in self.store.records.values()):
            raise field_refusal("name", f"the chat has a checkpoint {name!r}", Reason.CHECKPOINT_EXISTS)
        if name:
            self._require_place()
        self._unlimited = whatever_the_size
        try:
            if only_if_changed:
                return self.current(self.places.roots, exactly=True)
            with self.writing():
                self.scan(self.places.roots)
                return self.add(REQUEST, name=name, request_id=request_id)
        finally:
            self._unlimited = False
            self.flush()

    def secure(self, paths: Collection[str]) -> Record:
        """Returns once all that is at those paths can be brought back, for good. Otherwise it refuses."""
        record = self.current(paths)
        assert self._scanner
        for at_risk in self.places.at_risk(self._scanner.omitted):
            near = any(within(at_risk, each) or within(each, at_risk) for each in paths)
            if near and look_up(self.store.objects, record.tree, at_risk):
                raise Refusal(Reason.FILE_UNSUITABLE, f"{shown_path(at_risk)} could not be brought back")
        if len(self._left) > _REMEMBERED_PATHS:
            self._left.clear()
        for path in paths:
            entry = look_up(self.store.objects, record.tree, path)
            if not (holder := self._holder_of(path, entry)):
                if record.id not in self.store.held:
                    self._require_place()
                self.store.hold(record)
                holder, self._unflushed = record.id, True
            self._left[path] = holder, entry
        self.flush()
        return record

    def delete(self, id_or_name: str, *, even_if_held: bool) -> None:
        self.store.delete(id_or_name, even_if_held=even_if_held)
        # It is gone, though its space may come back only with a later one's.
        with contextlib.suppress(Refusal):
            self._collect(waste=0)

    def tidy(self) -> None:
        """Drop the oldest checkpoints that are past the count, or past half the room."""
        self.flush()
        self._drop(len(self._droppable()) - max(self._retention.count - 2, 0))
        if self._dropped >= _DROPPED_BEFORE_COLLECTING:
            self._collect(_USUAL_WASTE)
        # If what must stay is itself past the half, it looks again only after some growth.
        mark = max(self._retention.bytes // 2, self._collected_size + self._retention.bytes // 20)
        was_short, self._was_short = self._was_short, False
        if self.store.size > mark or was_short:
            self._collect(_WASTE_WHEN_SHORT)
            while self.store.size > self._retention.bytes // 2 and (droppable := self._droppable()):
                self._drop(-(-len(droppable) // 4))
                self._collect(_WASTE_WHEN_SHORT)

    def scan(self, thoroughly: Iterable[str] = ()) -> None:
        if self._scanner is None:
            what = (self.store.objects, self.places.roots, self.places.denied.__contains__)
            self._scanner = (
                LayeredScanner(*what, self.image, watching=self._watching)
                if self.image
                else Scanner(*what, watching=self._watching)
            )
        self.tree = self._scanner.scan(thoroughly)

    def add(self, cause: str, **facts: Any) -> Record:
        return self._keep(self._next_record(cause, **facts))

    def _next_record(self, cause: str, *, summary: str = "", **facts: Any) -> Record:
        assert self._scanner
        newest, counts, paths = self._newest_here(), collections.Counter[str](), list[str]()
        for change in changes_since(self.store.objects, newest, self.tree, self.base):
            if "/" in change.path:
                counts["modified" if change.old and change.new else "added" if change.new else "deleted"] += 1
                if len(paths) < _SHOWN_PATHS:
                    paths.append(shown_path(change.path)[:_SHOWN_CHARACTERS])
        return Record(
            self.store.next_sequence,
            time.time(),
            cause,
            self.tree,
            folder=self.folder,
            parent=newest.id if newest else "",
            summary=summary[:_SHOWN_CHARACTERS].encode(errors="backslashreplace").decode(),
            paths=tuple(paths),
            omitted=len(self._scanner.omitted),
            image=self.image.key if self.image else "",
            base=self.base,
            **{**counts, **facts},
        )

    def _keep(self, record: Record) -> Record:
        self.store.add(record)
        self._unflushed = True
        return record

    def flush(self) -> None:
        if self._unflushed:
            self.shelf.flush()
            self._unflushed = False

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """After a failure the scanner may remember objects that were never stored, so it starts afresh."""
        try:
            yield
        except BaseException as error:
            if self._scanner:
                self._scanner.close()
            self._scanner, self.tree = None, EMPTY
            self.store.objects.abandon()
            self._was_short |= isinstance(error, Refusal) and error.reason == Reason.NO_SPACE
            if isinstance(error, OSError):
                problem = f"the checkpoint can't be taken: {error.strerror}"
                raise Refusal(failure_reason(error, Reason.FILE_UNSUITABLE), problem) from None
            raise

    def _newest_here(self) -> Record | None:
        return newest if (newest := self.store.newest) and self.is_here(newest) else None

    def _differs_from(self, record: Record) -> bool:
        found = differences(
            self.store.objects, root_entry(record.tree), root_entry(self.tree), with_omitted=True
        )
        return any(each.is_of_substance or not is_folder(each.new) for each in found)

    def _holder_of(self, path: str, entry: Entry | None) -> str | None:
        """A held checkpoint that makes another needless: it has this entry, or what this one replaced."""
        holder, left = self._left.get(path, ("", None))
        if holder in self.store.held and is_same(left, entry):
            return holder
        held = [each for each in self.store.records.values() if each.id in self.store.held]
        for record in held[-_HOLDS_COMPARED:][::-1]:
            if record.folder == self.folder and is_same(
                look_up(self.store.objects, record.tree, path), entry
            ):
                return record.id
        return None

    def _require_place(self) -> None:
        if sum(map(self.store.is_kept, self.store.records.values())) >= _MAX_KEPT:
            raise Refusal(Reason.NO_SPACE, f"{_MAX_KEPT} checkpoints are named or held, which is the limit")

    def _check_room(self, size: int) -> None:
        if self.store.size + size > self._retention.bytes and not self._unlimited:
            problem = f"the chat's checkpoints would pass their {self._retention.bytes / 2**20:.1f} MiB"
            raise Refusal(Reason.NO_SPACE, f"{problem}; delete some of them, or some files")
        if self.shelf.free_bytes() - size < self._retention.min_free_bytes:
            raise Refusal(Reason.NO_SPACE, "the disk is too full for a checkpoint")

    def _droppable(self) -> list[Record]:
        """The newest two stay, as an undo needs them."""
        return [each for each in [*self.store.records.values()][:-2] if not self.store.is_kept(each)]

    def _drop(self, count: int) -> None:
        for record in self._droppable()[: max(count, 0)]:
            self.store.delete(record.id, even_if_held=False)
            self._dropped += 1

    def _collect(self, waste: float) -> None:
        self._dropped, self._collected_size = 0, self.store.size
        with self.writing():
            self.store.collect([self.tree, self.base], waste=waste, flush=self.shelf.flush)
        self._collected_size = self.store.size
