"""Turns what a program wrote for a terminal into the text that a person would have seen."""

import itertools
import re

_ESCAPE = re.compile(
    r"""\x1b(?:
        \[ [0-?]* [ -/]* [@-~]                        # colours, cursor movement
      | [\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)?      # titles, hyperlinks
      | [ -/]* [0-~]
    )""",
    re.VERBOSE,
)
_TO_LINE_START = re.compile(r"\x1b\[[01]?G")
_CONTROL = re.compile(r"[\x00-\x07\x0b-\x1f\x7f-\x9f]")
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f]")
_UNDECODED = re.compile("[\udc80-\udcff]")
# The start of an escape sequence, or of a UTF-8 character, whose end is still to come.
_UNFINISHED = re.compile(
    rb"(?:\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*|[ -/]*)"
    rb"|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)


def unfinished_length(data: bytes) -> int:
    match = _UNFINISHED.search(data[-256:])
    return len(match[0]) if match else 0


def clean(data: bytes) -> str:
    lines = data.decode(errors="surrogateescape").split("\n")
    if any(map(_is_binary, lines)):
        # Random bytes hold newlines too, so between suspect lines only what is plainly text counts as text.
        suspects = [index for index, line in enumerate(lines) if "\0" in line or _UNDECODED.search(line)]
        middle, kept = slice(suspects[0], suspects[-1] + 1), []
        for is_text, run in itertools.groupby(lines[middle], key=_is_plainly_text):
            joined = "\n".join(run)
            kept += (
                joined.split("\n")
                if is_text
                else [f"[binary output: {len(joined.encode(errors='surrogateescape'))} bytes]"]
            )
        lines[middle] = kept
    return "\n".join(map(_clean_line, lines))


def quote(data: bytes) -> str:
    """For a file's text, of which nothing may be lost: what a terminal would obey is spelled out."""
    text = data.decode(errors="replace").replace("\r\n", "\n")
    return _UNSHOWABLE.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _is_plainly_text(line: str) -> bool:
    return len(line) >= 8 and "\0" not in line and not _UNDECODED.search(line)


def _is_binary(line: str) -> bool:
    return "\0" in line or len(_UNDECODED.findall(line)) > max(1, len(line) // 4)


def _clean_line(line: str) -> str:
    drafts = _ESCAPE.sub("", _TO_LINE_START.sub("\r", line)).split("\r")
    # A progress bar redraws its line; the last drawing is the one that stayed.
    line = _CONTROL.sub("", next((draft for draft in reversed(drafts) if draft.strip()), drafts[0]))
    if "\b" in line:
        kept: list[str] = []
        for character in line:
            if character == "\b":
                del kept[-1:]
            else:
                kept.append(character)
        line = "".join(kept)
    return _UNDECODED.sub("\ufffd", line)
