"""The folders that are kept for a chat. Their contents are the workload's, so no link is followed."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ChatStorage:
    folder: Path

    @property
    def home(self) -> Path:
        return self.folder / "chat"

    @property
    def workspace(self) -> Path:
        return self.folder / "workspace"

    def prepare(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.home, self.workspace):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)  # The last workload may have locked itself out.

    def give_home_to(self, uid: int, gid: int) -> None:
        """For a master that is root, while the chat has no running sandbox."""
        status = self.home.stat()
        if (status.st_uid, status.st_gid) != (uid, gid):
            _run("chown", "-R", "-h", f"+{uid}:+{gid}", "--", self.home)


def remove_tree(folder: Path) -> None:
    """For a folder that no process is changing. Unlike shutil, these tools take any depth and mode."""
    if os.geteuid():
        _run("chmod", "-R", "u+rwX", "--", folder)
    _run("rm", "-rf", "--", folder)


def _run(*argv: str | Path) -> None:
    done = subprocess.run(
        argv, cwd="/", env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").partition("\n")[0])
