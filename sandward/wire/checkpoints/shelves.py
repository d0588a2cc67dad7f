"""Where a store's files are: in a folder here, and elsewhere in a pod or a bucket."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from sandward.wire.errors import Reason, Refusal

# So that any of them fits in one message.
MAX_FILE_BYTES = 3 * 2**20 + 2**16
_NAME = re.compile(r"[0-9a-z][0-9a-z.-]{0,99}")
_DRAFT_PREFIX = ".draft-"


class Shelf(Protocol):
    def sizes(self) -> dict[str, int]:
        """Of each file, by name."""

    def read(self, name: str, offset: int = 0, length: int = MAX_FILE_BYTES) -> bytes:
        """Less at the file's end. Raises FileNotFoundError."""

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole, or not at all."""

    def remove(self, name: str) -> None:
        """It may be missing."""


def is_file_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def damaged(what: str) -> Refusal:
    return Refusal(Reason.STORE_DAMAGED, f"the store is damaged: {what}")


@dataclass(frozen=True)
class FolderShelf:
    # May be O_PATH.
    fd: int

    @classmethod
    @contextlib.contextmanager
    def at(cls, folder: str | os.PathLike[str]) -> Iterator["FolderShelf"]:
        fd = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            yield cls(fd)
        finally:
            os.close(fd)

    def sizes(self) -> dict[str, int]:
        found = {}
        with self._opened(".", os.O_RDONLY) as folder:
            for name in filter(is_file_name, os.listdir(folder)):
                with contextlib.suppress(FileNotFoundError):
                    found[name] = os.lstat(name, dir_fd=folder).st_size
        return found

    def read(self, name: str, offset: int = 0, length: int = MAX_FILE_BYTES) -> bytes:
        with self._opened(_checked(name), os.O_RDONLY) as fd:
            if not stat.S_ISREG((status := os.fstat(fd)).st_mode):
                raise damaged(f"{name} is not a file")
            return os.pread(fd, max(min(length, MAX_FILE_BYTES, status.st_size - offset), 0), offset)

    def write(self, name: str, data: bytes) -> None:
        """Its bytes outlast a power cut at once, and its name after `flush`."""
        draft = _DRAFT_PREFIX + os.urandom(8).hex()
        try:
            with self._opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
                # The folder keeps it private. A master that is root writes files that an agent must read.
                os.fchmod(fd, 0o444)
                with open(fd, "wb", closefd=False) as file:
                    file.write(data)
                os.fdatasync(fd)
            os.rename(draft, _checked(name), src_dir_fd=self.fd, dst_dir_fd=self.fd)
        except BaseException:
            self.remove(draft)
            raise

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self.fd)

    def flush(self) -> None:
        with self._opened(".", os.O_RDONLY) as folder:
            os.fsync(folder)

    def remove_drafts(self) -> None:
        """For the store's only writer: what a crash left."""
        with self._opened(".", os.O_RDONLY) as folder:
            for name in os.listdir(folder):
                if name.startswith(_DRAFT_PREFIX):
                    self.remove(name)

    def free_bytes(self) -> int:
        with self._opened(".", os.O_RDONLY) as folder:
            room = os.fstatvfs(folder)
        return room.f_bavail * room.f_frsize

    @contextlib.contextmanager
    def _opened(self, name: str, flags: int) -> Iterator[int]:
        fd = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o400, dir_fd=self.fd)
        try:
            yield fd
        finally:
            os.close(fd)


def _checked(name: str) -> str:
    if not is_file_name(name):
        raise FileNotFoundError(name)
    return name
