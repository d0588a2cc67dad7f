"""The host's folder as the sandbox was shown it, by which a change there meanwhile is told.

Each entry has a mark, which changes whenever the entry does. With `review: git` a file has a base too: the id
of its content, as git would give it. That tells an edit from a touch, and is what a merge starts from. The
content is in the caller's repository, or else kept here. A path that was applied or discarded under a running
sandbox has a base in any mode, as its staged copy stays until the next start.
"""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.state_folder import write_private
from master_service.adapter.volumes.staging.diffs import content_of
from master_service.adapter.volumes.staging.layers import Place, entry_in, is_folder, mark_of, walk
from master_service.adapter.volumes.staging.repository import Repository
from master_service.domain.changes import MAX_SHOWN_BYTES, Entry, EntryType, is_in_repository
from master_service.domain.policy import policy_refusal
from sandward.wire.errors import Reason, Refusal

_MAX_ENTRIES = 1_000_000
_MAX_KEPT_FILES, _MAX_KEPT_BYTES = 5000, 64 * 2**20
_MARKS, _BASES, _KEPT = "baseline.json", "bases.json", "bases"
# The base of a path where there is nothing.
_ABSENT = ""
_CHUNK_BYTES = 2**20


@dataclass
class Baseline:
    stage: Path
    marks: dict[str, str]
    bases: dict[str, str]

    @classmethod
    def read(cls, stage: Path) -> "Baseline":
        return cls(stage, _read(stage / _MARKS), _read(stage / _BASES))

    def save(self) -> None:
        if self.bases or (self.stage / _BASES).exists():
            write_private(self.stage / _BASES, json.dumps(self.bases))
        write_private(self.stage / _MARKS, json.dumps(self.marks))

    def is_as_shown(self, path: str, folder: Folder | None, entry: Entry | None) -> bool:
        """Whether one side has the content and the mode of its base. `folder` is the one that holds it."""
        if (base := self.bases.get(path)) is None or entry is None or base == _ABSENT:
            return base == _ABSENT and entry is None
        if not (folder and (seen := self.seen(path)) and (seen.type, seen.mode) == (entry.type, entry.mode)):
            return False
        same_size = entry.type == EntryType.SYMLINK or seen.size == entry.size
        return same_size and _blob_id(folder, os.path.basename(path), entry, like=base) == base

    def seen(self, path: str) -> Entry | None:
        """The file or the link that the sandbox was shown."""
        if path not in self.marks or self.marks[path].startswith("folder"):
            return None
        mode, size = (int(each, base) for each, base in zip(self.marks[path].split(), (8, 10), strict=False))
        return Entry(EntryType.SYMLINK if stat.S_ISLNK(mode) else EntryType.FILE, mode & 0o777, size)

    def content(self, path: str, repository: Repository | None) -> bytes | None:
        """Of a file's base, if that is at hand and small enough to merge."""
        base, seen = self.bases.get(path), self.seen(path)
        if not (base and seen and seen.type == EntryType.FILE and seen.size <= MAX_SHOWN_BYTES):
            return None
        if (kept := self.stage / _KEPT / base).exists():
            return kept.read_bytes()
        found = repository and repository.git.attempt("cat-file", "blob", base)
        # Through a filter, as with CRLF or LFS, a blob is not what the file held.
        return found.stdout if found and not found.returncode and len(found.stdout) == seen.size else None

    def settle(self, lower: Folder, paths: Iterable[str]) -> None:
        """From now on, what the host has at those paths is what the sandbox was shown."""
        room = _Room()
        for path in paths:
            with lower.parent_of(path) as folder:
                entry = entry_in(folder, os.path.basename(path))
                self.marks.pop(path, None)
                self.bases.pop(path, None)
                self.marks.update({path: entry.mark} if entry else {})
                if not (folder and entry):
                    self.bases[path] = _ABSENT
                elif not is_folder(entry) and not self._keep(lower, path, entry, room):
                    self.bases[path] = _blob_id(folder, os.path.basename(path), entry)
        self.save()

    def renew(self, source: str, lower: Folder, upper: Folder, *, with_bases: bool, is_callers: bool) -> None:
        """At each start. What the stage has changed keeps the mark that it had when it was changed."""
        before = Baseline(self.stage, self.marks, self.bases)
        self.marks, self.bases = _survey(source), {}
        if with_bases:
            self._find_bases(Repository.of(source) if is_callers else None, lower, before)
        try:
            for place in filter(Place.differs, walk(lower, upper)):
                for now, earlier in ((self.marks, before.marks), (self.bases, before.bases)):
                    now.pop(place.path, None)
                    now.update({place.path: earlier[place.path]} if place.path in earlier else {})
        except Refusal:  # Too deep to walk. The sandbox must still start, if only to remove that.
            self.marks, self.bases = before.marks, before.bases
        self.save()
        for unused in {each.name for each in (self.stage / _KEPT).glob("*")} - {*self.bases.values()}:
            (self.stage / _KEPT / unused).unlink()

    def _find_bases(self, repository: Repository | None, lower: Folder, before: "Baseline") -> None:
        index, room = repository.index() if repository else {}, _Room()
        for path in [*index, *repository.untracked()] if repository else list(self.marks):
            if not (seen := self.seen(path)) or is_in_repository(path):
                continue
            _, _, mtime, inode = self.marks[path].partition("/")[0].split()
            if path in index and index[path][1:] == (seen.size % 2**32, int(mtime), int(inode) % 2**32):
                self.bases[path] = index[path].blob
            elif before.bases.get(path) and before.marks.get(path) == self.marks[path]:
                self.bases[path] = before.bases[path]
            elif seen.type == EntryType.FILE:
                self._keep(lower, path, seen, room, index[path].blob if path in index else "")

    def _keep(self, lower: Folder, path: str, entry: Entry, room: "_Room", indexed: str = "") -> bool:
        """Give it a base whose content is at hand, if there is room. `indexed` is the blob that it may be."""
        if entry.size > MAX_SHOWN_BYTES or not (indexed or room.has(entry.size)):
            return False
        if (content := content_of(lower, path, entry)) is None:
            return False
        digest = _hasher(len(content), indexed)
        digest.update(content)
        if (base := digest.hexdigest()) != indexed:
            if not room.has(len(content)):
                return False
            room.files, room.bytes = room.files - 1, room.bytes - len(content)
            (self.stage / _KEPT).mkdir(mode=0o700, exist_ok=True)
            (self.stage / _KEPT / base).write_bytes(content)
        self.bases[path] = base
        return True


@dataclass
class _Room:
    files: int = _MAX_KEPT_FILES
    bytes: int = _MAX_KEPT_BYTES

    def has(self, size: int) -> bool:
        return self.files > 0 and self.bytes >= size


def _read(path: Path) -> dict[str, str]:
    with contextlib.suppress(FileNotFoundError):
        return dict(json.loads(path.read_text()))
    return {}


def _hasher(size: int, like: str) -> "hashlib._Hash":
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % size)


def _blob_id(folder: Folder, name: str, entry: Entry, like: str = "") -> str:
    target = os.fsencode(entry.link_target)
    digest, remaining = _hasher(entry.size or len(target), like), entry.size
    digest.update(target)
    with contextlib.suppress(PermissionError), folder.file(name) as file:
        while file and (chunk := file.read(min(remaining, _CHUNK_BYTES))):
            digest.update(chunk)
            remaining -= len(chunk)
    return digest.hexdigest()


def _survey(source: str) -> dict[str, str]:
    marks, pending = {}, [source]
    while pending:
        # What has no mark counts as changed, so what can't be read here fails closed.
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                marks[entry.path[len(source) + 1 :]] = mark_of(entry.stat(follow_symlinks=False))
                pending += [entry.path] * entry.is_dir(follow_symlinks=False)
        if len(marks) > _MAX_ENTRIES:
            problem = f"the folder holds more than {_MAX_ENTRIES} entries"
            raise policy_refusal("staged", problem, Reason.POLICY_UNENFORCEABLE)
    return marks
