"""An open folder, in which no link is ever followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

_OPAQUE = "user.overlay.opaque"
_NEEDED = {
    (stat.S_IFDIR, True): 0o700,
    (stat.S_IFDIR, False): 0o500,
    (stat.S_IFREG, True): 0o400,
    (stat.S_IFREG, False): 0,
}


@dataclass(frozen=True)
class Folder:
    fd: int
    # While a folder of its own is open, an ordinary user lends itself the right to read it. With this, also
    # the right to write it, and to read a file.
    unlocking: bool

    @classmethod
    @contextlib.contextmanager
    def at(cls, resolved: str, *, unlocking: bool) -> Iterator["Folder | None"]:
        with _opened(resolved, None, stat.S_IFDIR, unlocking) as fd:
            exact = fd is not None and os.readlink(f"/proc/self/fd/{fd}") == resolved
            yield cls(fd, unlocking) if fd is not None and exact else None

    @contextlib.contextmanager
    def child(self, name: str) -> Iterator["Folder | None"]:
        """None unless a folder is there."""
        with _opened(name, self.fd, stat.S_IFDIR, self.unlocking) as fd:
            yield None if fd is None else Folder(fd, self.unlocking)

    @contextlib.contextmanager
    def parent_of(self, path: str) -> Iterator["Folder | None"]:
        with contextlib.ExitStack() as stack:
            folder: Folder | None = self
            for name in path.split("/")[:-1]:
                folder = folder and stack.enter_context(folder.child(name))
            yield folder

    @contextlib.contextmanager
    def file(self, name: str) -> Iterator[BinaryIO | None]:
        """None unless a regular file is there."""
        with _opened(name, self.fd, stat.S_IFREG, self.unlocking) as fd:
            yield None if fd is None else open(fd, "rb", closefd=False)  # noqa: SIM115

    def has(self, path: str) -> bool:
        with self.parent_of(path) as folder:
            return bool(folder and folder.status(os.path.basename(path)))

    def names(self) -> list[str]:
        return os.listdir(self.fd)

    def status(self, name: str) -> os.stat_result | None:
        try:
            return os.lstat(name, dir_fd=self.fd)
        except FileNotFoundError:
            return None

    def link_target(self, name: str) -> str:
        with contextlib.suppress(OSError):  # It has been replaced this moment.
            return os.readlink(name, dir_fd=self.fd)
        return ""

    def chmod(self, name: str, mode: int) -> None:
        """Of a folder, whose setgid and sticky bits stay as they are."""
        fd = os.open(name, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=self.fd)
        try:
            os.chmod(f"/proc/self/fd/{fd}", os.fstat(fd).st_mode & 0o3000 | mode)
        finally:
            os.close(fd)

    def is_opaque(self) -> bool:
        """In an upper layer: whether it hides all that the lower folder holds."""
        try:
            return os.getxattr(self.fd, _OPAQUE) == b"y"
        except OSError as error:
            if error.errno != errno.ENODATA:
                raise
            return False

    def set_opaque(self, opaque: bool) -> None:
        if opaque:
            os.setxattr(self.fd, _OPAQUE, b"y")
        else:
            os.removexattr(self.fd, _OPAQUE)


def child_of(folder: Folder | None, name: str) -> contextlib.AbstractContextManager[Folder | None]:
    return folder.child(name) if folder else contextlib.nullcontext()


@contextlib.contextmanager
def _opened(name: str, parent: int | None, kind: int, unlocking: bool) -> Iterator[int | None]:
    with contextlib.ExitStack() as stack:
        fd = None
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            # O_PATH first: opening a pipe or a device would block, or do something.
            place = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
            stack.callback(os.close, place)
            status, path = os.fstat(place), f"/proc/self/fd/{place}"
            if stat.S_IFMT(status.st_mode) == kind:
                needed = _NEEDED[kind, unlocking]
                if ~status.st_mode & needed and 0 < os.geteuid() == status.st_uid:
                    os.chmod(path, status.st_mode | needed)
                    stack.callback(os.chmod, path, status.st_mode)
                fd = os.open(path, os.O_RDONLY)
                stack.callback(os.close, fd)
        yield fd
