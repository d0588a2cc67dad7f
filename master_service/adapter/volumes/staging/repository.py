"""The caller's own git repository, which a staged folder is the top or a part of."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from master_service.adapter.volumes.staging.git import Git, GitFailed, scratch_repository

_ENTRY = re.compile(
    rb"(\d+) (\w+) \d\t([^\0]*)\0  ctime: .*\n  mtime: (\d+):(\d+)\n.*\tino: (\d+)\n.*\n  size: (\d+)\t.*\n"
)
_SUBMODULE = b"160000"


class Indexed(NamedTuple):
    blob: str
    # The file's, when git last found that it held that blob. The index keeps 32 bits of two of them.
    size: int
    mtime_ns: int
    inode: int


@dataclass(frozen=True)
class Repository:
    git: Git
    top: str
    # From the top to the staged folder: empty, or ending in a slash.
    prefix: str
    object_format: str
    # Where its objects and its refs are.
    common_folder: Path

    @classmethod
    def of(cls, folder: str) -> "Repository | None":
        """None if there is none, or git won't trust it."""
        status = os.stat(folder)
        as_owner = os.geteuid() == 0 != status.st_uid
        identity = {"user": status.st_uid, "group": status.st_gid, "extra_groups": []} if as_owner else {}
        git = Git(folder, identity, reads_users_config=not as_owner)
        asked = ("--show-toplevel", "--show-prefix", "--show-object-format", "--git-common-dir")
        with contextlib.suppress(GitFailed, ValueError):
            top, prefix, object_format, common = git.text("rev-parse", *asked).split("\n")
            # A folder that the repository above it ignores is no part of that.
            if not prefix or git.attempt("check-ignore", "--quiet", ".").returncode == 1:
                return cls(git, top, prefix, object_format, Path(folder, common).resolve())
        return None

    def tracked(self) -> tuple[set[str], set[str]]:
        """Its files and its submodules, from the staged folder."""
        rows = [row.partition(b"\t") for row in self.git.run("ls-files", "-z", "--stage").split(b"\0")[:-1]]
        submodules = {os.fsdecode(path) for facts, _, path in rows if facts.startswith(_SUBMODULE)}
        return {os.fsdecode(path) for _, _, path in rows}, submodules

    def index(self) -> dict[str, Indexed]:
        """`git status` would say which files are as in the index, but it may run a filter."""
        listed = _ENTRY.findall(self.git.run("ls-files", "-z", "--stage", "--debug"))
        return {
            os.fsdecode(path): Indexed(blob.decode(), int(size), int(seconds) * 10**9 + int(rest), int(inode))
            for _, blob, path, seconds, rest, inode, size in listed
        }

    def untracked(self) -> list[str]:
        return self.git.text("ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]

    def tips(self) -> list[str]:
        """The commits of HEAD and of every ref, the newest first."""
        return self.git.text("rev-list", "--no-walk", "--all").split()

    @contextlib.contextmanager
    def borrowing(self, parent: Path) -> Iterator[Git]:
        """A scratch repository that can read this one's objects."""
        with scratch_repository(parent, self.object_format) as git:
            alternates = Path(git.folder, ".git/objects/info/alternates")
            alternates.write_bytes(os.fsencode(self.common_folder / "objects"))
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(self.common_folder / "shallow", Path(git.folder, ".git/shallow"))
            yield git
