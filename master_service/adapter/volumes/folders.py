"""The folders that are kept for a chat. Their contents are the workload's, so no link is followed."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ChatStorage:
    folder: Path

    @classmethod
    def of(cls, home: Path, storage_id: str) -> "ChatStorage":
        return cls(home / "chats" / storage_id)

    @property
    def home(self) -> Path:
        return self.folder / "chat"

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    @property
    def stage(self) -> Path:
        return self.folder / "stage"

    @property
    def upper(self) -> Path:
        return self.stage / "upper"

    @property
    def git_review_mark(self) -> Path:
        """There if the stage's latest sandbox had `review: git`."""
        return self.stage / "review-git"

    @property
    def applied_record(self) -> Path:
        """What became of the latest tickets' changes. It outlasts the stage."""
        return self.folder / "applied.json"

    @property
    def layers(self) -> Path:
        return self.folder / "layers"

    def layer(self, host_path: str) -> Path:
        """Holds what was written to a `copy_on_write` folder."""
        return self.layers / hashlib.sha256(host_path.encode()).hexdigest()[:16]

    @property
    def roots(self) -> Path:
        """By an image's key: what was written over that image."""
        return self.folder / "roots"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def final_mark(self) -> Path:
        """While no sandbox has run since, the id of a checkpoint that has all of the chat's files."""
        return self.folder / "final"

    @property
    def seed_pin(self) -> Path:
        """There while the workspace is an overlay on a seed. It holds that seed's name."""
        return self.folder / "seed"

    @property
    def forked(self) -> Path:
        """That overlay's upper layer."""
        return self.folder / "forked"

    @property
    def writable(self) -> tuple[Path, ...]:
        return self.home, self.workspace, self.upper, self.layers, self.roots, self.forked, self.checkpoints

    @property
    def quota_mark(self) -> Path:
        """There once the folders belong to a project of the kernel's quotas."""
        return self.folder / "quota"

    @property
    def outside_record(self) -> Path:
        """A sandbox's id, and the size of the caller's folders before it first ran."""
        return self.folder / "outside"

    def make(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.checkpoints.mkdir(mode=0o700, exist_ok=True)
        for folder in (self.home, *([] if self.seed_pin.exists() else [self.workspace])):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)  # The last workload may have locked itself out.

    def not_owned_by(self, uid: int, gid: int) -> list[Path]:
        statuses = {each: each.stat() for each in self.writable if each.exists()}
        return [each for each, status in statuses.items() if (status.st_uid, status.st_gid) != (uid, gid)]


def make_upper(upper: Path, lower: str, uid: int, gid: int) -> None:
    """An overlay's root shows its upper folder's owner and mode."""
    upper.mkdir(parents=True, exist_ok=True)
    upper.chmod(os.stat(lower).st_mode & 0o2777 | 0o700)
    if os.geteuid() == 0:
        os.chown(upper, uid, gid)
