"""The HostPaths port, on this machine's file system."""

import os
import stat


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
