"""Merges a file that both the host and the sandbox have edited."""

import tempfile
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.staging.diffs import content_of
from master_service.adapter.volumes.staging.git import Git
from master_service.domain.changes import Change, EntryType

_MARKER_SIZE = 71
_MOST_CONFLICTS = 127  # A higher exit code is git's own failure.
_NAMED_CONFLICTS = 5


class Unmergeable(Exception):
    """It says why, or where."""


def merged(change: Change, base: bytes | None, lower: Folder, upper: Folder, scratch: Path) -> bytes:
    if not (change.old and change.new):
        raise Unmergeable("one side has deleted it")
    if {change.old.type, change.new.type} != {EntryType.FILE}:
        raise Unmergeable("it is not a file on both sides")
    host, staged = content_of(lower, change.path, change.old), content_of(upper, change.path, change.new)
    if host is None or staged is None or b"\0" in host + staged:
        raise Unmergeable("it is binary, or too large to merge")
    if base is None:
        raise Unmergeable("there is no copy of what both began from")
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=scratch) as folder:
        sides = {"host": host, "base": base, "sandbox": staged}
        for name, content in sides.items():
            Path(folder, name).write_bytes(content)
        done = Git(folder).attempt("merge-file", "--stdout", f"--marker-size={_MARKER_SIZE}", *sides)
    if not 0 <= done.returncode <= _MOST_CONFLICTS:
        raise Unmergeable("git can't merge it")
    if done.returncode:
        raise Unmergeable(f"both sides edited the host's {_conflicting_lines(done.stdout, host)}")
    return done.stdout


def _conflicting_lines(marked: bytes, host: bytes) -> str:
    lines, spans = host.splitlines(), list[str]()
    position, inside, block = 0, b"", list[bytes]()
    for line in marked.splitlines():
        if (marker := line[:1]) in b"<|=>" and line.startswith(marker * _MARKER_SIZE) and marker:
            if marker == b">" and len(spans) < _NAMED_CONFLICTS:
                # The sandbox's other edits have moved it.
                places = (at for at in range(len(lines)) if block and lines[at : at + len(block)] == block)
                first = min(places, key=lambda at: abs(at - position), default=position) + 1
                spans.append(f"{first}-{first + len(block) - 1}" if len(block) > 1 else str(first))
                position = first - 1 + len(block)
            inside, block = marker.strip(b">"), block if marker != b"<" else []
        elif inside == b"<":
            block.append(line)
        elif not inside:
            position += 1
    return ("line " if len(spans) == 1 and "-" not in spans[0] else "lines ") + ", ".join(spans)
