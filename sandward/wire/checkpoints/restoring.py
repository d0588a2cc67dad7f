"""Writes a tree's files. A workload may be changing the folders meanwhile, so no link is followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence

from sandward.wire.checkpoints.objects import CHUNK_BYTES, EMPTY, Blob, Objects
from sandward.wire.checkpoints.shelves import damaged
from sandward.wire.checkpoints.trees import Difference, Entry, differences, is_folder, root_entry, shown_path
from sandward.wire.errors import Reason, failure_reason

# Always the same, so that finishing after a crash uses up the one that was left.
_DRAFT = ".sandward-restoring"
_PLACE = os.O_PATH | os.O_NOFOLLOW
_MAX_LINK_BYTES = 4096
# How an overlay's upper layer marks one. No stored tree can hold it.
DELETION = Entry(stat.S_IFCHR, 0, EMPTY)


class Restoration:
    """From the tree that the folders hold now, to another."""

    def __init__(
        self,
        objects: Objects,
        roots: Mapping[str, str],
        trees: tuple[Blob, Blob],
        is_protected: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self._objects, self._roots, self._wanted = objects, roots, root_entry(trees[1])
        self.steps = [
            each
            for each in differences(objects, root_entry(trees[0]), self._wanted)
            if each.path.partition("/")[0] in roots
            and (is_folder(each.new) if each.path in roots else True)
            and not is_protected(each.path)
        ]
        self._open: tuple[str, int] | None = None
        # By link group and content: a file that is in place.
        self._linked: dict[tuple[int, Blob], str] = {}
        self._problems: list[str] = []
        # To refuse with, if there are problems.
        self.reason = Reason.FILE_UNSUITABLE

    def verify(self) -> None:
        """So that a damaged store is found before anything is removed."""
        for blob in {step.new.content for step in self.steps if step.new and needs_writing(step)}:
            for _ in self._objects.chunks(blob):
                pass

    def run(self) -> list[str]:
        """Goes on past a path that fails, and gives each such path with its cause."""
        self._find_links()
        folders = [each for each in self.steps if is_folder(each.old)]
        gone = [each for each in self.steps if each.old and not (each.new and each.new.kind == each.old.kind)]
        try:
            self._each(folders, self._unlock)
            self._each(gone[::-1], self._remove)
            self._each([each for each in self.steps if each.new], self._make)
        finally:
            # Last, and from below: a folder's time changes with its entries, and its mode may lock them.
            self._each([each for each in self.steps[::-1] if is_folder(each.new)], self._set_attributes)
            self._leave()
        return self._problems

    def _each(self, steps: Sequence[Difference], act: Callable[[int, str, Difference], None]) -> None:
        for step in steps:
            try:
                act(*self._enter(step.path), step)
            except OSError as error:
                self._problems.append(f"{shown_path(step.path)}: {error.strerror}")
                self.reason = failure_reason(error, self.reason)
        self._leave()

    def _enter(self, path: str) -> tuple[int, str]:
        """Its folder, which stays open for the next path there, and its name."""
        above, _, name = path.rpartition("/")
        if not above:
            above, name = os.path.split(self._roots[path])
        if not self._open or self._open[0] != above:
            self._leave()
            self._open = above, self._open_folder(above)
        return self._open[1], name

    def _leave(self) -> None:
        if self._open:
            os.close(self._open[1])
        self._open = None

    def _open_folder(self, path: str) -> int:
        root, *names = path.split("/")
        if not root:  # It holds a root.
            return os.open(path, os.O_PATH)
        fd = os.open(self._roots[root], _PLACE | os.O_DIRECTORY)
        for name in names:
            above = fd
            try:
                fd = os.open(name, _PLACE | os.O_DIRECTORY, dir_fd=above)
            finally:
                os.close(above)
        return fd

    def _find_links(self) -> None:
        """A file may have been a hard link of one that has not changed since."""
        if any(step.new and step.new.is_linked for step in self.steps):
            changing = {step.path for step in self.steps}
            for path, _, entry in differences(self._objects, None, self._wanted):
                if (
                    entry
                    and entry.is_linked
                    and path not in changing
                    and path.partition("/")[0] in self._roots
                ):
                    self._linked[entry.group, entry.content] = path

    def _unlock(self, folder: int, name: str, step: Difference) -> None:
        assert step.old
        if ~step.old.mode & stat.S_IRWXU:
            with contextlib.suppress(OSError):  # If it matters, what is done in there fails.
                _set_mode(folder, name, step.old.mode | stat.S_IRWXU)

    def _remove(self, folder: int, name: str, step: Difference) -> None:
        try:
            if is_folder(step.old):
                _remove_folder(folder, name)
            else:
                os.unlink(name, dir_fd=folder)
        except OSError as error:
            # A folder stays for the sake of what is protected, or was never stored.
            stays = error.errno in (errno.ENOTEMPTY, errno.EBUSY) and not step.new
            if not (stays or error.errno == errno.ENOENT):
                raise

    def _make(self, folder: int, name: str, step: Difference) -> None:
        entry = step.new
        assert entry
        if is_folder(entry):
            if not is_folder(step.old):
                os.mkdir(name, 0o700, dir_fd=folder)
            return
        if not needs_writing(step):
            self._set_attributes(folder, name, step)
        else:
            with _drafting(folder, name):
                if not self._link(folder, entry):
                    self._write(folder, entry)
                    self._set_attributes(folder, _DRAFT, step)
        if entry.is_linked:
            self._linked.setdefault((entry.group, entry.content), step.path)

    def _link(self, folder: int, entry: Entry) -> bool:
        if not (entry.is_linked and (other := self._linked.get((entry.group, entry.content)))):
            return False
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:  # Else a copy will do.
            stack.callback(os.close, source := self._open_folder(os.path.dirname(other)))
            os.link(
                os.path.basename(other), _DRAFT, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False
            )
            return True
        return False

    def _write(self, folder: int, entry: Entry) -> None:
        if entry.kind == stat.S_IFIFO:
            os.mkfifo(_DRAFT, 0o600, dir_fd=folder)
        elif entry == DELETION:
            os.mknod(_DRAFT, entry.mode, dir_fd=folder)
        elif entry.kind == stat.S_IFLNK:
            if entry.content.size > _MAX_LINK_BYTES or b"\0" in (target := self._objects.read(entry.content)):
                raise damaged(f"object {entry.content.digest.hex()} is not a link's target")
            os.symlink(target, _DRAFT, dir_fd=folder)
        else:
            with open(
                os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
            ) as file:
                for chunk in self._objects.chunks(entry.content):
                    if len(chunk) == CHUNK_BYTES and not chunk.lstrip(b"\0"):
                        file.truncate(file.seek(CHUNK_BYTES, os.SEEK_CUR))  # A sparse file stays one.
                    else:
                        file.write(chunk)

    def _set_attributes(self, folder: int, name: str, step: Difference) -> None:
        entry = step.new
        assert entry
        status = os.lstat(name, dir_fd=folder)
        if entry.kind != stat.S_IFLNK and status.st_mode != entry.mode:
            _set_mode(folder, name, entry.mode)
        if status.st_mtime_ns != entry.mtime_ns:
            # Only its owner may set a time, and another's folder is not worth failing for.
            with contextlib.suppress(*[PermissionError] * is_folder(entry)):
                os.utime(name, ns=(status.st_atime_ns, entry.mtime_ns), dir_fd=folder, follow_symlinks=False)


def needs_writing(step: Difference) -> bool:
    assert step.new
    same = step.old and (step.old.kind, step.old.content) == (step.new.kind, step.new.content)
    return not (is_folder(step.new) or same)


@contextlib.contextmanager
def _drafting(folder: int, name: str) -> Iterator[None]:
    def discard() -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_DRAFT, dir_fd=folder)

    discard()
    try:
        yield
        os.rename(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        if name != _DRAFT:
            discard()


def _remove_folder(folder: int, name: str) -> None:
    """With its sockets, which no checkpoint has."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, fd := os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder))
        for each in os.listdir(fd):
            if stat.S_ISSOCK(os.lstat(each, dir_fd=fd).st_mode):
                os.unlink(each, dir_fd=fd)
    os.rmdir(name, dir_fd=folder)


def _set_mode(folder: int, name: str, mode: int) -> None:
    """A workload may leave no file that runs as its owner or group, and so neither may its checkpoint."""
    fd = os.open(name, _PLACE, dir_fd=folder)
    try:
        if stat.S_IFMT(os.fstat(fd).st_mode) != stat.S_IFMT(mode):
            raise OSError(errno.ESTALE, "It was replaced meanwhile")
        try:
            os.chmod(f"/proc/self/fd/{fd}", mode & (0o3777 if stat.S_ISDIR(mode) else 0o1777))
        except PermissionError:  # A sandbox's filter refuses setgid for root's group.
            os.chmod(f"/proc/self/fd/{fd}", mode & 0o1777)
    finally:
        os.close(fd)
