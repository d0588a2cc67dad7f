"""Turns the sandbox's folders into a tree of objects, reading only what has changed since the last time.

It remembers each entry with a signature of its status. With watches, it visits only the names that had
events; without, it compares every signature. A signature has the ctime, which a workload can't set back.
"""

import contextlib
import errno
import functools
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from agent_service.checkpoints.watching import Overflow, Watches
from sandward.wire.checkpoints.objects import CHUNK_BYTES, EMPTY, Blob, Objects
from sandward.wire.checkpoints.trees import MAX_DEPTH, MAX_ENTRIES, OMITTED, Entry
from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

# File times move in ticks, so a file that changed this lately could change again and keep its ctime.
_TICK_NANOSECONDS, _COARSE_TICK_NANOSECONDS = 20_000_000, 2_000_000_000
_UNSIGNED = bytes(8)
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ESTALE, errno.ENXIO, errno.EINVAL)
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Folder:
    __slots__ = ("below", "entries", "folders", "inode", "name", "parent", "tree", "visits", "whole")

    def __init__(self, parent: "Folder | None", name: str, inode: int) -> None:
        self.parent, self.name, self.inode = parent, name, inode
        # By name: a signature, and then the entry as it is encoded.
        self.entries: dict[str, bytes] = {}
        self.folders: dict[str, Folder] = {}
        self.tree = EMPTY
        # In a writable root: the image's folder that shows through this one.
        self.below = EMPTY
        # The names to look at, and whether to read each whatever its signature. Or all, and all below.
        self.visits: dict[str, bool] = {}
        self.whole = True

    def visit(self, name: str, *, reread: bool = False) -> None:
        if name:
            self.visits[name] = reread or self.visits.get(name, False)
        if self.parent and self.name not in self.parent.visits:
            self.parent.visit(self.name)


class Scanner:
    def __init__(
        self, objects: Objects, roots: Mapping[str, str], is_denied: Callable[[str], bool], *, watching: bool
    ) -> None:
        self._objects, self._roots, self._is_denied = objects, roots, is_denied
        self._top = Folder(None, "", 0)
        self._watches: Watches[Folder] | None = None
        if watching:
            with contextlib.suppress(OSError):
                self._watches = Watches()
        self._count = 0
        self._met_link = False
        # The paths that are not stored.
        self.omitted: set[str] = set()

    def close(self) -> None:
        if self._watches:
            self._watches.close()
        self._watches = None

    def scan(self, thoroughly: Iterable[str] = ()) -> Blob:
        """At and below those paths it doesn't rely on events, which a mapping or another mount can evade."""
        whole = self._top.whole or not self._take_events()
        for path in thoroughly:
            self._distrust(path)
        self._met_link = False
        self._scan_roots(whole)
        if self._met_link and not whole:
            self._scan_roots(whole=True)  # A file's other names had no event.
        return self._top.tree

    def _take_events(self) -> bool:
        if not self._watches:
            return False
        try:
            for folder, name, replaced in self._watches.events():
                folder.visit(name, reread=replaced)
        except Overflow:
            return False
        return True

    def _distrust(self, path: str) -> None:
        folder = self._top
        for name in path.split("/"):
            folder.visit(name)
            if name not in folder.folders:
                return
            folder = folder.folders[name]
        folder.whole = True

    def _scan_roots(self, whole: bool) -> None:
        top = self._top
        visits, top.visits, top.whole = top.visits, {}, False
        if whole or visits:
            for name, place in self._roots.items():
                if whole or name in visits:
                    self._update(top, None, place, name, name, whole=whole, reread=False)
            top.tree = self._put_tree(top)

    def _scan_folder(self, folder: Folder, path: str, whole: bool, fd: int) -> None:
        whole, visits, folder.visits, folder.whole = whole or folder.whole, folder.visits, {}, False
        if whole:
            self._watch(fd, folder)  # Before the listing, so that nothing falls between them.
        changed = False
        for name in {*os.listdir(fd), *folder.entries} if whole else visits:
            reread = visits.get(name, False)
            changed |= self._update(folder, fd, name, name, f"{path}/{name}", whole=whole, reread=reread)
        if changed:
            folder.tree = self._put_tree(folder)

    def _update(
        self, folder: Folder, fd: int | None, place: str, name: str, path: str, *, whole: bool, reread: bool
    ) -> bool:
        """Whether its entry has changed."""
        known, signature, entry = folder.entries.get(name), _UNSIGNED, None
        try:
            status = os.lstat(place, dir_fd=fd)
            if stat.S_ISDIR(status.st_mode) and not self._is_denied(path) and path.count("/") < MAX_DEPTH:
                entry = self._folder_entry(folder, fd, place, path, status, whole=whole or reread)
            else:
                self._forget_folder(folder, name)
                if known and not reread and known.startswith(_signature(status)):
                    return False
                entry, signature = self._other_entry(fd, place, path, status)
        except OSError as error:
            if not (error.errno in _GONE or isinstance(error, PermissionError)):
                raise
            self._forget_folder(folder, name)
            entry = OMITTED if isinstance(error, PermissionError) else None
        if entry == OMITTED:
            self.omitted.add(path)
        else:
            self.omitted.discard(path)
        self._count += (entry is not None) - (known is not None)
        if self._count > MAX_ENTRIES:
            raise Refusal(Reason.TOO_MANY_CHANGES, f"a checkpoint holds at most {MAX_ENTRIES} entries")
        if entry is None:
            return folder.entries.pop(name, None) is not None
        folder.entries[name] = signature + (encoded := entry.encoded(name))
        return not known or known[len(signature) :] != encoded

    def _folder_entry(
        self, parent: Folder, fd: int | None, place: str, path: str, status: os.stat_result, *, whole: bool
    ) -> Entry:
        name = path.rpartition("/")[2]
        if name not in parent.folders or parent.folders[name].inode != status.st_ino:
            self._forget_folder(parent, name)
            parent.folders[name] = Folder(parent, name, status.st_ino)
        folder = parent.folders[name]
        if whole or folder.whole or folder.visits:
            _reading(fd, place, status, functools.partial(self._scan_folder, folder, path, whole))
        return Entry(status.st_mode, status.st_mtime_ns, folder.tree)

    def _other_entry(
        self, fd: int | None, place: str, path: str, status: os.stat_result
    ) -> tuple[Entry | None, bytes]:
        kind, content, age = stat.S_IFMT(status.st_mode), EMPTY, time.time_ns() - status.st_ctime_ns
        if kind == stat.S_IFDIR or self._is_denied(path):
            return OMITTED, _UNSIGNED
        if kind == stat.S_IFREG:
            content = _reading(fd, place, status, functools.partial(self._put_file, status))
            self._met_link |= status.st_nlink > 1
        elif kind == stat.S_IFLNK:
            content = self._objects.put(os.readlink(os.fsencode(place), dir_fd=fd))
        elif kind != stat.S_IFIFO:
            return None, _UNSIGNED
        group = status.st_ino if kind == stat.S_IFREG and status.st_nlink > 1 else 0
        entry = Entry(status.st_mode, status.st_mtime_ns, content, group)
        if not status.st_mode & stat.S_IRUSR:  # Reading it has changed its ctime, and would do so each time.
            return entry, _signature(os.lstat(place, dir_fd=fd))
        tick = _TICK_NANOSECONDS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NANOSECONDS
        return entry, _signature(status) if age > tick else _UNSIGNED

    def _put_file(self, status: os.stat_result, fd: int) -> Blob:
        """Up to the size that it had, so that one that grows without end has an end."""
        digests, size, hole = [], 0, b""
        sparse = status.st_blocks * 512 + CHUNK_BYTES < status.st_size
        while True:
            wanted = min(CHUNK_BYTES, status.st_size - size)
            if sparse and wanted == CHUNK_BYTES and _next_data(fd, size) >= size + CHUNK_BYTES:
                hole = hole or self._objects.put_chunk(bytes(CHUNK_BYTES))
                digests.append(hole)
                size += CHUNK_BYTES
                continue
            chunk = os.pread(fd, wanted, size)
            if chunk or not digests:
                digests.append(self._objects.put_chunk(chunk))
            size += len(chunk)
            if len(chunk) < CHUNK_BYTES:
                return self._objects.join(size, digests)

    def _put_tree(self, folder: Folder) -> Blob:
        entries = self._encoded_entries(folder)
        return self._objects.put(b"".join([entries[name] for name in sorted(entries, key=os.fsencode)]))

    def _encoded_entries(self, folder: Folder) -> dict[str, bytes]:
        return {name: each[len(_UNSIGNED) :] for name, each in folder.entries.items()}

    def _watch(self, fd: int, folder: Folder) -> None:
        try:
            if self._watches:
                self._watches.add(fd, folder)
        except OSError:
            self.close()

    def _forget_folder(self, parent: Folder, name: str) -> None:
        if (folder := parent.folders.pop(name, None)) is None:
            return
        names, above = [name], parent
        while above.parent:
            names, above = [above.name, *names], above.parent
        self.omitted = {each for each in self.omitted if not each.startswith("/".join([*names, ""]))}
        pending = [folder]
        while pending:
            self._count -= len((folder := pending.pop()).entries)
            pending += folder.folders.values()


def _signature(status: os.stat_result) -> bytes:
    facts = (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hash(facts).to_bytes(len(_UNSIGNED), signed=True)


def _next_data(fd: int, offset: int) -> int:
    try:
        return os.lseek(fd, offset, os.SEEK_DATA)
    except OSError as error:
        return os.fstat(fd).st_size if error.errno == errno.ENXIO else offset


def _reading(folder: int | None, name: str, status: os.stat_result, read: Callable[[int], T]) -> T:
    """What its owner has locked is unlocked meanwhile."""
    needed = stat.S_IRUSR | stat.S_IXUSR * stat.S_ISDIR(status.st_mode)
    if ~status.st_mode & needed and status.st_uid == os.geteuid():
        with _unlocked(folder, name, status, needed):
            return _with_open(folder, name, status, read)
    return _with_open(folder, name, status, read)


def _with_open(folder: int | None, name: str, status: os.stat_result, read: Callable[[int], T]) -> T:
    fd = os.open(name, _OPEN, dir_fd=folder)
    try:
        _require_same(fd, status)
        return read(fd)
    finally:
        os.close(fd)


@contextlib.contextmanager
def _unlocked(folder: int | None, name: str, status: os.stat_result, needed: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, place := os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
        _require_same(place, status)
        try:
            os.chmod(f"/proc/self/fd/{place}", status.st_mode | needed)
        except OSError as error:  # As on a read-only mount.
            raise PermissionError(errno.EACCES, error.strerror) from None
        stack.callback(os.chmod, f"/proc/self/fd/{place}", status.st_mode)
        yield


def _require_same(fd: int, status: os.stat_result) -> None:
    if stat.S_IFMT(os.fstat(fd).st_mode) != stat.S_IFMT(status.st_mode):
        raise OSError(errno.ESTALE, "it was replaced meanwhile")
