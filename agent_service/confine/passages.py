"""The folders of a writable root that lead to a mount, such as / and /run.

The workload owns them, and so can lock them. The agent reaches its own code, /proc and the workspace through
them, so it opens them again around each action, and before a checkpoint or a late import.
"""

import contextlib
import os
import stat
import sys
from collections.abc import Collection
from pathlib import PurePosixPath


class Passages:
    def __init__(self) -> None:
        self._folders: list[str] = []

    def keep_open(self, mount_points: Collection[str]) -> None:
        mounts = {PurePosixPath(each) for each in mount_points if each != "/"}
        outermost = (each for each in mounts if mounts.isdisjoint(each.parents))
        self._folders = sorted({str(folder) for each in outermost for folder in each.parents})
        sys.meta_path.insert(0, self)

    def open(self) -> None:
        for folder in self._folders:
            with contextlib.suppress(OSError):
                if ~(mode := os.stat(folder).st_mode) & stat.S_IRWXU:
                    os.chmod(folder, mode & 0o1777 | stat.S_IRWXU)

    def find_spec(self, *_: object) -> None:
        """Python asks this before each import, and then the usual finders."""
        self.open()


# An agent serves one sandbox. Without a writable root, this has no folders.
passages = Passages()
