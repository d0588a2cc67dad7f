"""A change's unified diff."""

import contextlib
import hashlib
import os
import stat
import subprocess
from dataclasses import replace

from master_service.adapter.host import kernel
from master_service.adapter.host.folder import Folder
from master_service.domain.changes import Change, Entry, EntryType
from sandward.wire.errors import Reason, Refusal

MAX_FILE_BYTES = 2**20
NOT_SHOWN = "The file is too large to show, or can't be read\n"
_MAX_DIFF_BYTES = 256 * 1024
_DIFF_SECONDS = 5


def diff_of(change: Change, lower: Folder, upper: Folder, *, hashed: bool = False) -> str:
    """Its hunks, or a line that says why there are none. With `hashed`, of exactly the content that was."""
    if change.old and change.new and change.old.type != change.new.type:
        # As in git, one goes and another comes. Else a link that replaced its own text would show no target.
        halves = (replace(change, new=None), replace(change, old=None))
        return "".join(diff_of(half, lower, upper, hashed=hashed) for half in halves)
    old, new = _content(lower, change.path, change.old), _content(upper, change.path, change.new)
    if old is None or new is None:
        return NOT_SHOWN
    if hashed and change.new and change.new.mark and hashlib.sha256(new).hexdigest() != change.new.mark:
        raise Refusal(Reason.CONCURRENT_CHANGE, f"{change.path} is still being written; try again")
    return unified_diff(old, new)


def unified_diff(old: bytes, new: bytes) -> str:
    if old == new:
        return ""
    if b"\0" in old + new:
        return "Binary files differ\n"
    with open(kernel.memory_file(b"old"), "wb", 0) as before:
        before.write(old)
        # difflib can take minutes over a file that was made for it.
        argv = ["diff", "-au", f"/proc/self/fd/{before.fileno()}", "-"]
        try:
            done = subprocess.run(
                argv,
                input=new,
                capture_output=True,
                pass_fds=[before.fileno()],
                env={},
                timeout=_DIFF_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return "The files are too unlike to compare\n"
    if done.returncode != 1:
        raise OSError(done.stderr.decode(errors="replace"))
    return shortened(done.stdout.split(b"\n", 2)[2].decode(errors="backslashreplace"), _MAX_DIFF_BYTES)


def shortened(diff: str, most_bytes: int) -> str:
    if len(encoded := diff.encode()) <= most_bytes:
        return diff
    kept = encoded[: encoded.rfind(b"\n", 0, max(most_bytes, 0)) + 1]
    return f"{kept.decode()}The rest of the diff, {len(encoded) - len(kept)} bytes, is left out\n"


def _content(root: Folder, path: str, entry: Entry | None) -> bytes | None:
    if entry is None or entry.type != EntryType.FILE:
        return os.fsencode(entry.link_target) if entry else b""
    with (
        contextlib.suppress(PermissionError),
        root.parent_of(path) as folder,
        contextlib.ExitStack() as stack,
    ):
        if file := folder and stack.enter_context(folder.file(os.path.basename(path))):
            status = os.fstat(file.fileno())
            # A workload can delete a file that it can't read, and a master that is root could show it.
            if status.st_uid == os.fstat(root.fd).st_uid or status.st_mode & stat.S_IROTH:
                content = file.read(MAX_FILE_BYTES + 1)
                return content if len(content) <= MAX_FILE_BYTES else None
    return None
