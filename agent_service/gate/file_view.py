"""The gate's view of a sandbox's files: what exists, what it holds, and whose it is."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import has_magic
from typing import NamedTuple

from agent_service.gate.values import UNKNOWN, from_outside, is_known, is_unknown
from sandward.policy.v1.policy_pb2 import Filesystem
from sandward.wire.boot import HOME, WORKSPACE

MAX_SCRIPT_BYTES = 256 * 1024
_TEMPORARY = ("/tmp", "/dev/shm")
_MAX_LINKS = 40
# The mode of what can't be looked at: a file's, with a bit that no real one has.
_UNSEEN = stat.S_IFREG | 1 << 16


class OutOfLooks(Exception):
    """The view has looked at as many files as it may."""


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Folders(NamedTuple):
    """Those that the policy lets the workload write, beside /chat."""

    # Its path on the host, if it has that inside too.
    workspace: str
    # What is done to these is done for good.
    granted: Sequence[str]
    # What is done to these is kept from the host's own, and so can be undone.
    staged: Sequence[str]
    # Whether all else is a layer of the sandbox's own over its image.
    root: bool = False

    @classmethod
    def of(cls, filesystem: Filesystem, workspace: str, resolve: Callable[[str], str] = str) -> "Folders":
        granted, staged = (
            list(map(resolve, each.values)) for each in (filesystem.read_write, filesystem.copy_on_write)
        )
        (staged if filesystem.staged else granted).extend({WORKSPACE, workspace})
        return cls(workspace, granted, staged, filesystem.writable_root)

    @property
    def in_checkpoints(self) -> tuple[str, ...]:
        return HOME, WORKSPACE, self.workspace


@dataclass
class FileView:
    """For one verdict. Paths are absolute, and as the workload sees them."""

    # Whether the sandbox itself made the entry at a resolved path.
    is_own: Callable[[str], bool]
    folders: Folders
    # Where a path is found from this process.
    locate: Callable[[str], str] = str
    looks_left: int = 300_000
    # The SHA-256 of each file that was read as code.
    digests: dict[str, str] = field(default_factory=dict)
    # The folders that a checkpoint can bring back, and the paths there whose loss passed for that reason.
    checkpointed: Sequence[str] = ()
    undoable_paths: set[str] = field(default_factory=set)
    # Whether some loss was let pass because it is staged.
    relied_on_staging: bool = False
    # Whether the entry at a resolved path is as it was before the sandbox first ran.
    is_untouched: Callable[[str], bool] = bool
    # With a writable root: whether the entry at a path, which may be a link, is the image's own.
    is_from_image: Callable[[str], bool] = bool

    def resolve(self, path: str, *, follow: bool = True) -> str:
        reached, remaining, links = "/", path.split("/"), 0
        while remaining:
            reached = os.path.normpath(os.path.join(reached, remaining.pop(0)))
            if reached == "/dev/fd" or reached.startswith(("/proc/", "/dev/std")):
                # These lead to different places for each process.
                return os.path.join(reached, *remaining)
            mode = self.mode(reached) if follow or remaining else 0
            if mode == _UNSEEN and self.is_temporary(reached):
                return UNKNOWN  # It may be a link, in a folder that the workload can unlock.
            if stat.S_ISLNK(mode):
                if (links := links + 1) > _MAX_LINKS:
                    return UNKNOWN
                try:
                    target = from_outside(os.readlink(self.locate(reached)))
                except OSError:
                    return UNKNOWN
                reached = "/" if target.startswith("/") else os.path.dirname(reached)
                remaining[:0] = target.split("/")
        return reached

    def mode(self, path: str) -> int:
        """0 if there is nothing there. What can't be looked at counts as a file."""
        self._look()
        try:
            return os.lstat(self.locate(path)).st_mode
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return 0
        except OSError:
            return _UNSEEN

    def is_temporary(self, path: str) -> bool:
        overlaps_grant = any(within(path, each) or within(each, path) for each in self.folders.granted)
        return (
            any(within(path, folder) for folder in _TEMPORARY) and not overlaps_grant
        ) or self.is_in_own_root(path)

    def is_in_own_root(self, path: str) -> bool:
        """Whether it, and all below it, is in a writable root and in no other mount."""
        if not self.folders.root:
            return False
        known = re.split("[\0-\3*?[]", path)[0]
        others = (HOME, "/proc", "/dev", *self.folders.granted, *self.folders.staged)
        return not any(
            within(path, each) or (within(each, path) if known == path else each.startswith(known))
            for each in others
        )

    def is_images(self, path: str) -> bool:
        """Whether a writable root has it, and what it leads to, from the image."""
        if not self.is_in_own_root(path) or within(path, "/tmp"):
            return False
        if (mode := self.mode(path)) == _UNSEEN or not (mode and self.is_from_image(path)):
            return False
        if stat.S_ISLNK(mode):
            return is_known(target := self.resolve(path)) and self.is_images(target)
        return not stat.S_ISDIR(mode)

    def is_staged(self, path: str) -> bool:
        return any(within(path, folder) for folder in self.folders.staged)

    def can_be_undone(self, path: str) -> bool:
        folder = next((each for each in self.checkpointed if within(path, each)), None)
        if folder:
            self.undoable_paths.add(path if is_known(path) else folder)
        return folder is not None

    def all_can_be_undone(self) -> bool:
        """For a loss that may be anywhere that the workload can write."""
        if covered := bool(self.checkpointed) and set(self.folders.granted) <= set(self.checkpointed):
            self.undoable_paths.update(self.checkpointed)
        return covered

    def is_system(self, path: str) -> bool:
        writable = (HOME, *_TEMPORARY, *self.folders.granted, *self.folders.staged)
        return not (any(within(path, folder) for folder in writable) or self.is_in_own_root(path))

    def is_read_only(self, path: str) -> bool:
        """Whether nothing at or below it can be written."""
        known = re.split("[\0-\3]", path)[0]
        writable = (HOME, *_TEMPORARY, *self.folders.granted, *self.folders.staged)
        leads_anywhere = path.startswith(("/proc", "/dev/fd", "/dev/std")) or is_unknown(path)
        return self.is_system(path) and not (
            leads_anywhere or any(each.startswith(known) for each in writable)
        )

    def is_own_tree(self, path: str) -> bool:
        return self.is_own(path) and all(map(self.is_own, self.walk(path)))

    def walk(self, folder: str) -> Iterator[str]:
        """Everything below, following no link."""
        pending = [folder]
        while pending:
            if stat.S_ISDIR(self.mode(folder := pending.pop())):
                entries = [os.path.join(folder, name) for name in self._names(folder)]
                yield from entries
                pending += entries

    def glob(self, pattern: str) -> list[str]:
        """Hidden files match too, as `shopt` may have made them."""
        found = ["/"]
        for part in filter(None, pattern.split("/")):
            if part == "**":
                found = [each for folder in found for each in (folder, *self.walk(self.resolve(folder)))]
            elif has_magic(part):
                names = ((folder, name) for folder in found for name in self._names(self.resolve(folder)))
                found = [os.path.join(folder, name) for folder, name in names if fnmatchcase(name, part)]
            else:
                found = [os.path.join(folder, part) for folder in found]
        suffix = "/" * pattern.endswith("/")
        return sorted(path + suffix for path in found if self.mode(self.resolve(path + suffix, follow=False)))

    def read(self, path: str) -> str | None:
        """The text of a resolved path: None if it is missing, UNKNOWN if it can't be had."""
        if not (mode := self.mode(path)):
            return None
        if not stat.S_ISREG(mode) or path.startswith("/proc/"):
            return UNKNOWN
        try:
            with open(os.open(self.locate(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                content = file.read(MAX_SCRIPT_BYTES + 1) or b""
        except OSError:
            return UNKNOWN
        self._look(len(content) // 32)
        self.digests[path] = hashlib.sha256(content).hexdigest()
        text = from_outside(content.decode(errors="replace"))
        return text if len(content) <= MAX_SCRIPT_BYTES else text[:256] + UNKNOWN

    def _names(self, folder: str) -> list[str]:
        try:
            names = [] if folder.startswith("/proc") else os.listdir(self.locate(folder))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return []
        except OSError:
            return [UNKNOWN]
        self._look(len(names) // 8)
        return list(map(from_outside, names))

    def _look(self, count: int = 1) -> None:
        self.looks_left -= count
        if self.looks_left < 0:
            raise OutOfLooks
