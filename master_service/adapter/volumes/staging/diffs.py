"""A change's unified diff."""

import contextlib
import hashlib
import os
import stat
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from master_service.adapter.host import kernel
from master_service.adapter.host.folder import Folder
from master_service.domain.changes import MAX_SHOWN_BYTES, Change, Entry, EntryType, first_to_show
from sandward.wire.errors import Reason, Refusal

NOT_SHOWN = "The file is too large to show, or can't be read\n"
_MAX_DIFF_BYTES = 256 * 1024
_DIFF_SECONDS = 5
_SHOWN_CHANGES, _SHOWN_NAME_BYTES = 200, 48 * 1024
_SHOWN_DIFF_BYTES, _SHOWN_BYTES_OF_ONE = 96 * 1024, 16 * 1024


def diff_of(change: Change, lower: Folder, upper: Folder, *, hashed: bool = False) -> str:
    """Its hunks, or a line that says why there are none. With `hashed`, of exactly the content that was."""
    if change.old and change.new and change.old.type != change.new.type:
        # As in git, one goes and another comes. Else a link that replaced its own text would show no target.
        halves = (replace(change, new=None), replace(change, old=None))
        return "".join(diff_of(half, lower, upper, hashed=hashed) for half in halves)
    old, new = content_of(lower, change.path, change.old), content_of(upper, change.path, change.new)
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
    if not (old and new):  # Most changes are such, and a process for each would take most of the time.
        hunk = _whole_file_hunk(old or new, b"+" if new else b"-")
        return shortened(hunk.decode(errors="backslashreplace"), _MAX_DIFF_BYTES)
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


def as_shown(changes: Sequence[Change], diff: Callable[[Change], str]) -> list[Change]:
    """As many as a ticket holds, with their diffs."""
    shown, names_room, diffs_room = [], _SHOWN_NAME_BYTES, _SHOWN_DIFF_BYTES
    for change in first_to_show(changes, _SHOWN_CHANGES):
        if (names_room := names_room - name_bytes(change)) < 0:
            break
        shown.append(replace(change, diff=shortened(diff(change), min(diffs_room, _SHOWN_BYTES_OF_ONE))))
        diffs_room -= len(shown[-1].diff.encode())
    return shown


def name_bytes(change: Change) -> int:
    text = change.path + "".join(each.link_target for each in (change.old, change.new) if each)
    return len(text.encode(errors="backslashreplace")) + 64


def content_of(root: Folder, path: str, entry: Entry | None) -> bytes | None:
    """None if it is too large, or can't be read."""
    if entry is None or entry.type != EntryType.FILE:
        return os.fsencode(entry.link_target) if entry else b""
    with opened(root, path) as file:
        content = file.read(MAX_SHOWN_BYTES + 1) if file else None
    return content if content is not None and len(content) <= MAX_SHOWN_BYTES else None


@contextlib.contextmanager
def opened(root: Folder, path: str) -> Iterator[BinaryIO | None]:
    with contextlib.ExitStack() as stack:
        file = None
        with contextlib.suppress(PermissionError):
            folder = stack.enter_context(root.parent_of(path))
            file = stack.enter_context(folder.file(os.path.basename(path))) if folder else None
        status = file and os.fstat(file.fileno())
        # A workload can delete a file that it can't read, and a master that is root could show it.
        may_show = status and (status.st_uid == os.fstat(root.fd).st_uid or status.st_mode & stat.S_IROTH)
        yield file if may_show else None


def _whole_file_hunk(content: bytes, sign: bytes) -> bytes:
    lines = content.removesuffix(b"\n").split(b"\n")
    span = b"1" if len(lines) == 1 else b"1,%d" % len(lines)
    heading = b"@@ -0,0 +%s @@\n" % span if sign == b"+" else b"@@ -%s +0,0 @@\n" % span
    ending = b"" if content.endswith(b"\n") else b"\\ No newline at end of file\n"
    return heading + b"".join(sign + line + b"\n" for line in lines) + ending
