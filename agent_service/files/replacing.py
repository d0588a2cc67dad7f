"""Replaces text in a file's content, and keeps the ends of its lines.

The read tool shows every line end as a newline, so a newline in an edit stands for either LF or CRLF.
"""

import array
import bisect
import itertools
import re
from collections.abc import Iterator

from sandward.wire.errors import Reason, Refusal

MAX_EDIT_BYTES = 8 * 2**20
_LINE_END = re.compile(rb"\r?\n")


def replace(content: bytes, old: bytes, new: bytes, *, replace_all: bool) -> tuple[bytes, int]:
    """The new content, and the number of replacements."""
    _check_size(len(content))
    crlf_count = content.count(b"\r\n")
    if 0 < crlf_count == content.count(b"\n"):
        old, new = (_LINE_END.sub(b"\r\n", text) for text in (old, new))
    elif crlf_count and b"\n" in old + new and b"\r\n" not in old + b"\n":  # Else it spells its ends out.
        return _replace_in_mixed(content, old, new, replace_all)
    count = content.count(old)
    _check_count(count, replace_all)
    _check_size(len(content) + count * (len(new) - len(old)))
    return content.replace(old, new), count


def _replace_in_mixed(content: bytes, old: bytes, new: bytes, replace_all: bool) -> tuple[bytes, int]:
    spans = _spans(content, old)
    count = content.replace(b"\r\n", b"\n").count(old)
    if count > 1 and not replace_all and content.count(old) == 1:  # An exact match settles it.
        start = content.find(old)
        start -= old.startswith(b"\n") and content.endswith(b"\r", 0, start)
        spans, count = iter([(start, content.find(old) + len(old))]), 1
    _check_count(count, replace_all)
    new_lines = new.split(b"\n")
    from_the_end = zip(reversed(old.split(b"\n")[:-1]), reversed(new_lines[:-1]), strict=False)
    kept = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], from_the_end)))
    result, done, line_end = bytearray(), 0, -1
    for start, end in spans:
        if line_end < end and (line_end := content.find(b"\n", end)) < 0:
            line_end = len(content)
        own_end = b"\r\n" if content.startswith(b"\r\n", line_end - 1) else b"\n"
        ends = _new_ends(_LINE_END.findall(content, start, end), len(new_lines) - 1, kept, own_end)
        result += content[done:start]
        for line, ending in zip(new_lines, ends, strict=False):
            result += line + (b"\n" if line.endswith(b"\r") else ending)
        result += new_lines[-1]
        done = end
        _check_size(len(result))
    _check_size(len(result) + len(content) - done)
    return bytes(result) + content[done:], count


def _spans(content: bytes, old: bytes) -> Iterator[tuple[int, int]]:
    """Where `old` is, if CRLF is read as LF."""
    plain = content.replace(b"\r\n", b"\n")
    dropped = array.array("i", (match.start() - n for n, match in enumerate(re.finditer(b"\r\n", content))))
    end = 0
    while (start := plain.find(old, end)) >= 0:
        end = start + len(old)
        yield start + bisect.bisect_left(dropped, start), end + bisect.bisect_left(dropped, end)


def _new_ends(old_ends: list[bytes], count: int, kept: int, otherwise: bytes) -> list[bytes]:
    """The last `kept` lines are unchanged. The others take the old ends in order, and then the latest."""
    first, last = old_ends[: len(old_ends) - kept], old_ends[len(old_ends) - kept :]
    filler = first[-1:] or last[:1] or [otherwise]
    return (first + filler * count)[: count - kept] + last


def _check_count(count: int, replace_all: bool) -> None:
    if count == 0:
        raise Refusal(Reason.EDIT_MISMATCH, "old_text is not in the file")
    if count > 1 and not replace_all:
        problem = f"old_text is in the file {count} times; give more of it, or set replace_all"
        raise Refusal(Reason.EDIT_MISMATCH, problem)


def _check_size(size: int) -> None:
    if size > MAX_EDIT_BYTES:
        raise Refusal(
            Reason.FILE_UNSUITABLE, f"an edit takes and makes files of up to {MAX_EDIT_BYTES} bytes"
        )
