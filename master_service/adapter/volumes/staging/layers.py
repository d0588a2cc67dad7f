"""Walks an overlay's upper layer beside the folder that it covers."""

import bisect
import contextlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from master_service.adapter.host.folder import Folder, child_of
from master_service.domain.changes import Entry, EntryType
from sandward.wire.errors import Reason, Refusal

Listings: TypeAlias = dict[str, list[str]]

MAX_DEPTH = 100
_LARGE_FOLDER = 100
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Place:
    """A path that the upper layer covers. Its folders are open only until the walk goes on."""

    path: str
    lower: Folder | None
    upper: Folder | None
    old: Entry | None
    new: Entry | None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def differs(self) -> bool:
        old, new = self.old, self.new
        if old and old.type == EntryType.OTHER and self.upper and (status := self.upper.status(self.name)):
            return new is not None or stat.S_ISCHR(status.st_mode)
        if old is None or new is None:
            return old is not new
        if (old.type, old.mode, old.size, old.link_target) != (new.type, new.mode, new.size, new.link_target):
            return True
        return old.type == EntryType.FILE and not self._has_same_content()

    def _has_same_content(self) -> bool:
        assert self.lower and self.upper
        with (
            contextlib.suppress(PermissionError),
            self.lower.file(self.name) as old,
            self.upper.file(self.name) as new,
        ):
            while old and new and (chunk := old.read(_CHUNK_BYTES)) == new.read(_CHUNK_BYTES):
                if not chunk:
                    return True
        return False


def mark_of(status: os.stat_result) -> str:
    """A folder's times change with what it holds, which has marks of its own."""
    if stat.S_ISDIR(status.st_mode):
        return folder_mark(status.st_mode)
    # Adding or removing one name of a file, as pnpm, uv and git do, changes the ctime of the others.
    ctime = status.st_ctime_ns if status.st_nlink == 1 else ""
    return f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns} {status.st_ino}/{ctime}"


def is_unchanged(seen: str | None, now: Entry | None) -> bool:
    """The ctime counts only if both marks have one."""
    if seen is None or now is None:
        return seen is None and now is None
    return now.mark in (seen, seen.partition("/")[0] + "/") or seen == now.mark.partition("/")[0] + "/"


def folder_mark(mode: int) -> str:
    return f"folder {mode & 0o777:o}"


def entry_in(folder: Folder | None, name: str) -> Entry | None:
    if folder is None or (status := folder.status(name)) is None:
        return None
    kind = EntryType.of_mode(status.st_mode)
    target = folder.link_target(name) if kind == EntryType.SYMLINK else ""
    return Entry(
        kind, status.st_mode & 0o777, status.st_size * (kind == EntryType.FILE), target, mark_of(status)
    )


def place_in(lower: Folder | None, upper: Folder | None, path: str) -> Place:
    old, new = (entry_in(folder, os.path.basename(path)) for folder in (lower, upper))
    # A deletion is a device. No device, socket or pipe is ever carried over.
    return Place(path, lower, upper, old, None if new and new.type == EntryType.OTHER else new)


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.type == EntryType.DIRECTORY


def walk(
    lower: Folder | None,
    upper: Folder | None,
    wanted: Callable[[str], bool] = bool,
    listings: Listings | None = None,
    start: Sequence[str] = (),
    prefix: str = "",
    hiding: bool = False,
) -> Iterator[Place]:
    """In order of name, each folder before what it holds. Nothing below an unwanted path is looked at.

    It begins at the path whose parts are `start`. `listings` keeps large folders' names for a later walk.
    """
    if listings is None or (names := listings.get(prefix)) is None:
        names = sorted({*(upper.names() if upper else ()), *(lower.names() if lower and hiding else ())})
        if listings is not None and len(names) > _LARGE_FOLDER:
            listings[prefix] = names
    if names and prefix.count("/") >= MAX_DEPTH:
        problem = f"{prefix[:200]}... is more than {MAX_DEPTH} folders deep; remove it, or name other paths"
        raise Refusal(Reason.TOO_MANY_CHANGES, problem)
    for name in names[bisect.bisect_left(names, start[0]) if start else 0 :]:
        if wanted(prefix + name):
            yield (place := place_in(lower, upper, prefix + name))
            if is_folder(place.old) or is_folder(place.new):
                with child_of(lower, name) as below, child_of(upper, name) as above:
                    hides = hiding or above is None or above.is_opaque()
                    rest = start[1:] if start and name == start[0] else ()
                    yield from walk(below, above, wanted, listings, rest, f"{place.path}/", hides)
