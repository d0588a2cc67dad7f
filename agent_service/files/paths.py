"""Reaches a caller's path without being led into /proc, where the agent's own entries are.

Links are resolved first, as text. The result is then opened one component at a time, following none,
so a link that the workload swaps in meanwhile gives an error.
"""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator

from agent_service.actions.path_text import absolute, as_text
from sandward.agent.v1.file_pb2 import FileInfo
from sandward.wire.errors import Reason, Refusal, field_refusal

ATTRIBUTE_PREFIX, MAX_ATTRIBUTES_BYTES = "user.", 4096
_FOLDER_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_REASONS = {
    errno.ENOENT: Reason.FILE_NOT_FOUND,
    errno.EEXIST: Reason.FILE_EXISTS,
    errno.EACCES: Reason.PATH_FORBIDDEN,
    errno.EPERM: Reason.PATH_FORBIDDEN,
    errno.EROFS: Reason.PATH_FORBIDDEN,
    errno.EBUSY: Reason.PATH_FORBIDDEN,
    errno.ENOSPC: Reason.NO_SPACE,
    errno.EDQUOT: Reason.NO_SPACE,
    errno.ENAMETOOLONG: Reason.INVALID_FIELD,
}
_TYPES = {
    stat.S_IFREG: FileInfo.TYPE_FILE,
    stat.S_IFDIR: FileInfo.TYPE_DIRECTORY,
    stat.S_IFLNK: FileInfo.TYPE_SYMLINK,
}


def resolve(field: str, path: str, *, follow: bool = True) -> str:
    """The absolute path with no link in it; or, without `follow`, none before its last component."""
    given = absolute(field, path)
    parent, name = os.path.split(given.rstrip("/"))
    with explained(path):
        if follow or name in ("", ".", ".."):
            resolved = os.path.realpath(given)
        else:
            resolved = os.path.join(os.path.realpath(parent or "/"), name)
    if any(each.lstrip("/").split("/")[0] == "proc" for each in (os.path.normpath(given), resolved)):
        raise Refusal(Reason.PATH_FORBIDDEN, f"{path}: file methods don't reach /proc", field=field)
    return resolved


def resolve_file(path: str, *, follow: bool = True) -> str:
    """For a file to be written."""
    resolved = resolve("path", path, follow=follow)
    if path.endswith("/"):
        raise field_refusal("path", f"{path} names a folder, not a file")
    return resolved


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the system's errors into refusals that name the path."""
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno or 0, Reason.FILE_UNSUITABLE)
        named = {"errno": errno.errorcode[error.errno]} if error.errno else {}
        raise Refusal(reason, f"{path}: {error.strerror or error}", **named) from None
    except RecursionError:
        raise Refusal(Reason.FILE_UNSUITABLE, f"{path}: is nested too deeply") from None


@contextlib.contextmanager
def parent_of(resolved: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """A descriptor of the folder that holds a resolved path, and the path's name in it."""
    *folders, name = resolved.split("/")
    fd = os.open("/", _FOLDER_FLAGS)
    try:
        for folder in filter(None, folders):
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=fd)
            above, fd = fd, os.open(folder, _FOLDER_FLAGS, dir_fd=fd)
            os.close(above)
        yield fd, name or "."
    finally:
        os.close(fd)


def open_resolved(resolved: str, flags: int, mode: int = 0o600) -> int:
    with parent_of(resolved) as (folder, name):
        # Without O_NONBLOCK, a named pipe would hold the call until someone opened its other end.
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, mode, dir_fd=folder)


def open_regular(resolved: str, flags: int = os.O_RDONLY) -> int:
    fd = open_resolved(resolved, flags)
    mode = os.fstat(fd).st_mode
    if not stat.S_ISREG(mode):
        os.close(fd)
        raise OSError(
            *(
                (errno.EISDIR, "Is a directory")
                if stat.S_ISDIR(mode)
                else (errno.EINVAL, "Not a regular file")
            )
        )
    return fd


def describe(resolved: str) -> FileInfo:
    with parent_of(resolved) as (folder, name):
        return describe_entry(folder, name, resolved, with_attributes=True)


def describe_entry(folder: int, name: str, path: str, *, with_attributes: bool = False) -> FileInfo:
    status = os.lstat(name, dir_fd=folder)
    info = FileInfo(
        path=as_text(path),
        type=_TYPES.get(stat.S_IFMT(status.st_mode), FileInfo.TYPE_OTHER),
        size=status.st_size,
        mode=status.st_mode & 0o777,
    )
    with contextlib.suppress(ValueError):  # A file can be dated past what a Timestamp holds.
        info.modify_time.FromNanoseconds(status.st_mtime_ns)
    if info.type == FileInfo.TYPE_DIRECTORY:
        info.locked = not os.access(name, os.R_OK | os.X_OK, dir_fd=folder, effective_ids=True)
    if info.type == FileInfo.TYPE_SYMLINK:
        info.link_target = as_text(os.readlink(name, dir_fd=folder))
    if with_attributes and info.type == FileInfo.TYPE_FILE:
        info.attributes.update(_attributes(f"/proc/self/fd/{folder}/{name}"))
    return info


def _attributes(path: str) -> dict[str, str]:
    """As many as a caller could have written."""
    found, room = {}, MAX_ATTRIBUTES_BYTES
    with contextlib.suppress(OSError):
        for name in os.listxattr(path, follow_symlinks=False):
            if name.startswith(ATTRIBUTE_PREFIX):
                value, name = (
                    os.getxattr(path, name, follow_symlinks=False),
                    name.removeprefix(ATTRIBUTE_PREFIX),
                )
                if (room := room - len(name) - len(value)) >= 0:
                    found[as_text(name)] = value.decode(errors="backslashreplace")
    return found


def mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as mounts:
        return [
            os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4]))
            for line in mounts
        ]


def check_removable(resolved: str) -> None:
    """Refuse a tree that would be emptied in part, and then refuse to go."""
    for point in mount_points():
        if (point + "/").startswith(resolved.rstrip("/") + "/"):
            raise Refusal(
                Reason.PATH_FORBIDDEN, f"{resolved}: is or holds a fixed part of the sandbox, {point}"
            )
    if not os.access(os.path.dirname(resolved), os.W_OK, effective_ids=True):
        raise Refusal(Reason.PATH_FORBIDDEN, f"{resolved}: is in a folder that is not writable")
