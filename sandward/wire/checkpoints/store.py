"""One chat's checkpoints on a shelf. Its one writer is the agent or, with none running, the master."""

import contextlib
import functools
from collections.abc import Callable, Iterable

from sandward.wire.checkpoints.objects import Blob, Objects
from sandward.wire.checkpoints.records import HOLD, RECORD, Record
from sandward.wire.checkpoints.shelves import Shelf
from sandward.wire.checkpoints.trees import mark_needed
from sandward.wire.errors import Reason, Refusal


class Store:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._sizes = shelf.sizes()
        # By id, oldest first.
        self.records: dict[str, Record] = {}
        # By file name: why a record can't be read. The others stay usable.
        self.unreadable: dict[str, Refusal] = {}
        for name in sorted(each for each in self._sizes if each.endswith(RECORD)):
            with contextlib.suppress(FileNotFoundError):  # Retention has dropped it this moment.
                self._load(name)
        self.held = {each for each in self.records if each + HOLD in self._sizes}

    @functools.cached_property
    def objects(self) -> Objects:
        return Objects(self._shelf, self._sizes)

    @property
    def newest(self) -> Record | None:
        return next(reversed(self.records.values()), None)

    @property
    def next_sequence(self) -> int:
        names = [*self.unreadable, *([self.newest.file_name] if self.newest else [])]
        return max((int(name[:12]) for name in names if name[:12].isdigit()), default=0) + 1

    @property
    def size(self) -> int:
        return sum(self.objects.packs.values())

    def is_kept(self, record: Record) -> bool:
        """Whether retention must leave it."""
        return bool(record.name) or record.id in self.held

    def find(self, id_or_name: str) -> Record:
        named = (each for each in self.records.values() if each.name and each.name == id_or_name)
        if found := self.records.get(id_or_name) or next(named, None):
            return found
        for name, problem in self.unreadable.items():
            if name.endswith(f"-{id_or_name}{RECORD}"):
                raise problem
        unsure = f"; {', '.join(self.unreadable)} can't be read" if self.unreadable else ""
        raise Refusal(Reason.CHECKPOINT_NOT_FOUND, f"the chat has no checkpoint {id_or_name!r}{unsure}")

    def require_newest(self) -> Record | None:
        """For a caller who takes it for the chat's files, and so must not be given an older one."""
        last = max(self.unreadable, default="")
        if last > (self.newest.file_name if self.newest else ""):
            raise self.unreadable[last]
        return self.newest

    def add(self, record: Record) -> None:
        self.objects.commit()
        self._shelf.write(record.file_name, record.encoded())
        self.records[record.id] = record

    def hold(self, record: Record) -> None:
        if record.id not in self.held:
            self._shelf.write(record.id + HOLD, b"held\n")
            self.held.add(record.id)

    def delete(self, id_or_name: str, *, even_if_held: bool) -> None:
        """Its objects stay until `collect`."""
        for name in [each for each in self.unreadable if each.endswith(f"-{id_or_name}{RECORD}")]:
            self._shelf.remove(name)
            del self.unreadable[name]
            return
        record = self.find(id_or_name)
        if record.id in self.held and not even_if_held:
            problem = f"checkpoint {record.id} has the last copy of a caller's file, so deleting it"
            raise Refusal(Reason.ROLE_MISSING, f"{problem} needs the operator role")
        self._shelf.remove(record.file_name)
        self._shelf.remove(record.id + HOLD)
        del self.records[record.id]
        self.held.discard(record.id)

    def collect(self, also_needed: Iterable[Blob], *, waste: float, flush: Callable[[], None]) -> None:
        """Free what no checkpoint needs. While it can't tell what one needs, it frees nothing."""
        for problem in self.unreadable.values():
            raise problem
        trees = [*also_needed, *(tree for each in self.records.values() for tree in (each.tree, each.base))]
        trees += [each.before for each in self.records.values() if each.parent in self.records]
        needed, seen = set[bytes](), set[Blob]()
        for tree in trees:
            mark_needed(self.objects, tree, needed, seen)
        flush()  # Else a power cut could bring back a record without its objects.
        self.objects.keep_only(needed, waste=waste, flush=flush)

    def _load(self, name: str) -> None:
        data = self._shelf.read(name)
        try:
            record = Record.decoded(data, name)
            self.records[record.id] = record
        except Refusal as problem:
            self.unreadable[name] = problem
