"""The HostPaths port, on this machine's file system, and opening a path that it has checked."""

import os
import stat

from sandward.wire.errors import Reason, Refusal


class LocalPaths:
    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def problem(self, resolved: str, *, folder: bool) -> str | None:
        try:
            resolved.encode()
            mode = os.lstat(resolved).st_mode
        except UnicodeEncodeError:
            return "leads to a name that is not UTF-8"
        except OSError as error:
            return error.strerror
        if stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and not folder):
            return None
        return "is not a folder" if folder else "is neither a folder nor a regular file"


def open_exactly(resolved: str) -> int:
    """A descriptor of a path that was checked, unless a link has been swapped into it since."""
    fd = os.open(resolved, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{fd}") != resolved:
        os.close(fd)
        raise swapped(resolved)
    return fd


def swapped(path: str) -> Refusal:
    return Refusal(Reason.PATH_FORBIDDEN, f"{path} leads elsewhere than when it was checked")
