"""A file's new content, which has no name until it is complete."""

import contextlib
import errno
import hashlib
import io
import os
from collections.abc import Mapping

from agent_service.files import paths


def draft_name() -> str:
    return f".sandward-{os.urandom(8).hex()}"


class Draft:
    def __init__(self, destination: str, mode: int | None) -> None:
        self.destination = destination
        self._mode = mode
        self._hash = hashlib.sha256()
        replaceable_mode(destination)  # Refuse now, before the data is sent.
        folder = os.path.dirname(destination)
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        self._name = draft_name()
        self._visible_path: str | None = None
        try:
            fd = paths.open_resolved(folder, os.O_TMPFILE | os.O_RDWR)
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:
                raise
            # Network file systems have no nameless files.
            self._visible_path = os.path.join(folder, self._name)
            fd = paths.open_resolved(self._visible_path, os.O_CREAT | os.O_EXCL | os.O_RDWR)
        self._file = io.BufferedWriter(io.FileIO(fd, "w"))

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._hash.update(data)

    def set_attributes(self, attributes: Mapping[str, str]) -> None:
        for name, value in attributes.items():
            os.setxattr(self._file.fileno(), paths.ATTRIBUTE_PREFIX + name, value.encode())

    def describe(self) -> str:
        return f"{self._file.tell()} bytes, SHA-256 {self._hash.hexdigest()}"

    def descriptor(self) -> int:
        self._file.flush()
        return self._file.fileno()

    def commit(self) -> None:
        fd = self.descriptor()
        current_mode = replaceable_mode(self.destination)
        os.fchmod(fd, current_mode if self._mode is None else self._mode)
        os.utime(fd)  # Else a slow upload would pass for a change that the host made between actions.
        os.fsync(fd)
        with paths.parent_of(self.destination, create=True) as (folder, name):
            if self._visible_path is None:
                os.link(f"/proc/self/fd/{fd}", self._name, dst_dir_fd=folder)
                self._visible_path = os.path.join(os.path.dirname(self.destination), self._name)
            with paths.parent_of(self._visible_path) as (source_folder, _):
                os.rename(self._name, name, src_dir_fd=source_folder, dst_dir_fd=folder)
        self._visible_path = None

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
        if self._visible_path:
            with contextlib.suppress(OSError), paths.parent_of(self._visible_path) as (folder, name):
                os.unlink(name, dir_fd=folder)


def replaceable_mode(path: str) -> int:
    """A rename asks no right to the file that it replaces, so this checks that it is writable."""
    try:
        fd = paths.open_regular(path, os.O_WRONLY)
    except FileNotFoundError:
        return 0o644
    except OSError as error:
        if error.errno != errno.ETXTBSY:
            raise
        return paths.describe(path).mode  # A running program is safe to replace.
    try:
        return os.fstat(fd).st_mode & 0o777
    finally:
        os.close(fd)
