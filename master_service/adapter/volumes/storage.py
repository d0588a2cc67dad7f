"""The folders that are kept for a chat. Their contents are the workload's, so no link is followed."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from master_service.domain.identity import new_id
from master_service.domain.sandbox import Plan
from sandward.wire.errors import Reason, Refusal, failure_reason

_MEASURE_SECONDS = 10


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

    def prepare(self, run_folder: Path) -> None:
        try:
            for private in (self.folder, run_folder):
                private.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.home, self.workspace):
                folder.mkdir(exist_ok=True)
                folder.chmod(0o755)  # The last workload may have locked itself out.
        except OSError as error:
            raise Refusal(
                failure_reason(error, Reason.LAUNCH_FAILED), f"its folders can't be made: {error.strerror}"
            ) from error

    def give_to(self, uid: int, gid: int) -> None:
        """For a master that is root, while the chat has no running sandbox."""
        for folder in filter(Path.exists, (self.home, self.workspace, self.upper)):
            status = folder.stat()
            if (status.st_uid, status.st_gid) != (uid, gid):
                _run("chown", "-R", "-h", f"+{uid}:+{gid}", "--", folder)


def workload_owner(plan: Plan) -> tuple[int, int]:
    """Who owns the workload's files on the host: with no capability, only a folder's owner can use it."""
    if os.geteuid() == 0 and plan.workspace:
        status = os.stat(plan.workspace)
        return status.st_uid, status.st_gid
    return os.geteuid(), os.getegid()


class LocalStorage:
    """The Storage port, in the state folder."""

    def __init__(self, home: Path, min_free_bytes: int) -> None:
        self._home = home
        self._trash = home / "trash"
        self._min_free_bytes = min_free_bytes
        self._emptying = threading.Lock()

    def require_room(self) -> None:
        if (free := shutil.disk_usage(self._home).free) < self._min_free_bytes:
            problem = (
                f"the master's disk has {free // 2**20} MiB free, which is below storage.min_free_bytes; "
                "`sandward workspaces list` shows what chats keep"
            )
            raise Refusal(Reason.NO_SPACE, problem)

    async def size(self, storage_id: str) -> int | None:
        argv = ["du", "-sxB1", "--", str(ChatStorage.of(self._home, storage_id).folder)]
        with contextlib.suppress(subprocess.TimeoutExpired):
            # It still gives a total if a file vanishes meanwhile, or a folder is locked.
            done = await asyncio.to_thread(
                subprocess.run, argv, capture_output=True, timeout=_MEASURE_SECONDS
            )
            return int(done.stdout.partition(b"\t")[0] or 0)
        return None

    async def discard(self, storage_id: str) -> None:
        self.throw_away(ChatStorage.of(self._home, storage_id).folder)

    def throw_away(self, folder: Path) -> None:
        self._trash.mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            folder.rename(self._trash / new_id())

    async def purge(self) -> None:
        def purge() -> None:
            with self._emptying:
                for folder in self._trash.glob("*"):
                    remove_tree(folder)

        await asyncio.to_thread(purge)


def remove_tree(folder: Path) -> None:
    """For a folder that no process is changing. Unlike shutil, these tools take any depth and mode."""
    if os.geteuid():
        with contextlib.suppress(OSError):  # Docker's overlay marks deletions with entries of root's.
            _run("chmod", "-R", "u+rwX", "--", folder)
    _run("rm", "-rf", "--", folder)


def _run(*argv: str | Path) -> None:
    done = subprocess.run(
        argv, cwd="/", env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").partition("\n")[0])
