"""Writes approved changes to the host's folder. Any step may be repeated, so a crash loses none."""

import contextlib
import dataclasses
import errno
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from master_service.adapter.host import kernel
from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import swapped
from master_service.adapter.host.state_folder import write_private
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.staging.baseline import Baseline
from master_service.adapter.volumes.staging.layers import entry_in, is_folder, place_in
from master_service.adapter.volumes.staging.pruning import prune
from master_service.domain.changes import Change, Entry, EntryType

_JOURNAL = "applying.json"
_CHUNK_BYTES = 2**20
_REMEMBERED_TICKETS = 100


def begin_applying(
    storage: ChatStorage, ticket_id: str, changes: list[Change], *, mounted: bool, partial: bool
) -> None:
    """`partial` says that a deleted folder may hold files whose deletion was left out."""
    listed = list(map(dataclasses.asdict, changes))
    journal = {"ticket": ticket_id, "changes": listed, "mounted": mounted, "partial": partial}
    write_private(storage.stage / _JOURNAL, json.dumps(journal))


def stage_merged(upper: Folder, changes: list[Change], contents: dict[str, bytes]) -> None:
    """Put each merged file in the place of the sandbox's own, in a layer that is not mounted."""
    for change in (each for each in changes if each.merged):
        with upper.parent_of(change.path) as folder:
            assert folder and change.new
            name, draft = os.path.basename(change.path), f".sandward-{os.urandom(6).hex()}"
            owner = os.lstat(name, dir_fd=folder.fd)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder.fd), "wb") as file:
                file.write(contents[change.path])
                file.flush()
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                os.fchmod(file.fileno(), change.new.mode)
                os.fsync(file.fileno())
            os.rename(draft, name, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)


def is_applying(storage: ChatStorage) -> bool:
    return (storage.stage / _JOURNAL).exists()


def left_by(storage: ChatStorage, ticket_id: str) -> list[str] | None:
    """The paths that a ticket's application had to leave, with the causes. None unless that has ended."""
    return _read(storage.applied_record).get(ticket_id)


def record_applied(storage: ChatStorage, ticket_id: str, left: list[str]) -> None:
    """After a crash or an outage, other tickets may be applied before the database learns of this one."""
    latest = [*_read(storage.applied_record).items(), (ticket_id, left)][-_REMEMBERED_TICKETS:]
    write_private(storage.applied_record, json.dumps(dict(latest)))


def finish_applying(storage: ChatStorage, source: str) -> None:
    """Does nothing unless an application has begun and not ended."""
    if not (journal := _read(storage.stage / _JOURNAL)):
        return
    if left_by(storage, journal["ticket"]) is None:
        # An earlier release's journal stays when it has ended, with what it left.
        left = journal["left"] if "left" in journal else _write_out(storage, source, journal)
        record_applied(storage, journal["ticket"], left)
    (storage.stage / _JOURNAL).unlink(missing_ok=True)


def _write_out(storage: ChatStorage, source: str, journal: dict[str, Any]) -> list[str]:
    changes = [
        Change(each["path"], each["old"] and Entry(**each["old"]), each["new"] and Entry(**each["new"]))
        for each in journal["changes"]
    ]
    with Folder.at(source, unlocking=True) as host, Folder.at(str(storage.upper), unlocking=True) as upper:
        if not (host and upper):
            raise swapped(source)
        left = _Writer(host, upper, f".sandward-{journal['ticket']}", bool(journal.get("partial"))).write(
            changes
        )
        # The stage's copies are about to go, so the renames must be on disk.
        kernel.checked(kernel.libc.syncfs(host.fd))
        if journal.get("mounted"):
            Baseline.read(storage.stage).settle(
                host, [each.path for each in changes if each.path not in left]
            )
        else:
            prune(host, upper)
    return [f"{path}: {why}" for path, why in left.items()]


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError):
        return dict(json.loads(path.read_text()))
    return {}


class _Writer:
    def __init__(self, host: Folder, upper: Folder, draft: str, partial: bool) -> None:
        self._partial = partial
        self._host = host
        self._upper = upper
        self._draft = draft
        self._owner = os.fstat(host.fd).st_uid
        self._left: dict[str, str] = {}

    def write(self, changes: list[Change]) -> dict[str, str]:
        """Gives each path that it had to leave, with the cause. Those stay in the stage."""
        for change in reversed(changes):
            if change.old and (change.new is None or is_folder(change.old) != is_folder(change.new)):
                self._attempt(self._remove, change)
        for change in changes:
            if change.new and change.path not in self._left:
                self._attempt(self._make, change)
        for change in reversed(changes):
            if is_folder(change.new) and change.path not in self._left:
                self._attempt(self._set_mode, change)
        return self._left

    def _attempt(self, step: Callable[[Folder, str, Change], None], change: Change) -> None:
        try:
            with self._host.parent_of(change.path) as folder:
                if folder:
                    step(folder, os.path.basename(change.path), change)
                elif change.new:
                    raise _Moved
        except _Moved:
            self._left[change.path] = "it changed on the host meanwhile"
        except _Rewritten:
            self._left[change.path] = "the sandbox changed it meanwhile"
        except OSError as error:
            if not (error.errno == errno.ENOTEMPTY and self._partial and change.new is None):
                self._left[change.path] = error.strerror or "it failed"

    def _remove(self, folder: Folder, name: str, change: Change) -> None:
        now = entry_in(folder, name)
        if _is_same(now, change.old):
            (os.rmdir if is_folder(now) else os.unlink)(name, dir_fd=folder.fd)
        elif now and not (change.new and is_folder(now) == is_folder(change.new)):
            raise _Moved

    def _make(self, folder: Folder, name: str, change: Change) -> None:
        assert change.new
        now = entry_in(folder, name)
        if is_folder(change.new):
            if not is_folder(now):
                os.mkdir(name, 0o700, dir_fd=folder.fd)
            if not is_folder(change.old):
                self._give(folder, name)
            return
        with self._upper.parent_of(change.path) as staged:
            if not (staged and staged.status(name)) or not place_in(folder, staged, change.path).differs():
                if now is None or _is_same(now, change.old):
                    raise _Rewritten
                return  # It was written before a crash.
            with self._drafting(folder):
                self._write_draft(folder, staged, name, change.new)
                if (now := entry_in(folder, name)) and not _is_same(now, change.old):
                    raise _Moved
                os.rename(self._draft, name, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)

    def _set_mode(self, folder: Folder, name: str, change: Change) -> None:
        assert change.new
        folder.chmod(name, change.new.mode)

    def _write_draft(self, folder: Folder, staged: Folder, name: str, new: Entry) -> None:
        if new.type == EntryType.SYMLINK:
            os.symlink(new.link_target, self._draft, dir_fd=folder.fd)
            self._give(folder, self._draft)
            return
        fd = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder.fd)
        with open(fd, "wb") as draft, staged.file(name) as content:
            if content is None:
                raise _Moved
            digest = hashlib.sha256()
            while chunk := content.read(min(new.size - draft.tell(), _CHUNK_BYTES)):
                digest.update(chunk)
                draft.write(chunk)
            if digest.hexdigest() != new.mark:
                raise _Rewritten
            draft.flush()
            if os.geteuid() == 0:
                os.fchown(fd, self._owner, os.fstat(folder.fd).st_gid)
            os.fchmod(fd, new.mode)
            os.fsync(fd)

    def _give(self, folder: Folder, name: str) -> None:
        if os.geteuid() == 0:
            os.chown(name, self._owner, os.fstat(folder.fd).st_gid, dir_fd=folder.fd, follow_symlinks=False)

    @contextlib.contextmanager
    def _drafting(self, folder: Folder) -> Iterator[None]:
        def clear() -> None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._draft, dir_fd=folder.fd)

        clear()
        try:
            yield
        finally:
            clear()


class _Moved(Exception):
    """The host's entry is not the one that was approved for replacement."""


class _Rewritten(Exception):
    """The stage's entry is not the one that was approved."""


def _is_same(now: Entry | None, seen: Entry | None) -> bool:
    """Whatever its ctime, and a folder whatever its mode: a crash may have left one unlocked."""
    if now is None or seen is None:
        return False
    return is_folder(seen) if is_folder(now) else now.mark.partition("/")[0] == seen.mark.partition("/")[0]
