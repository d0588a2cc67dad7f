"""Untrusted text, and enums, made fit to show or to send."""

from typing import Any


def visible(text: str) -> str:
    """Control, bidirectional and other unprintable characters become escapes."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def visible_lines(text: str) -> str:
    return "\n".join(map(visible, text.split("\n")))


def whole(text: str) -> str:
    """JSON, or a file's name, can hold half a character, which no message or database takes."""
    return text.encode(errors="replace").decode()


def enum_word(enum: Any, number: int) -> str:
    """STATE_RUNNING as "running"."""
    name: str = enum.Name(number)
    return name.removeprefix(enum.Name(0).removesuffix("UNSPECIFIED")).lower()


def ignored_files(count: int) -> str:
    """The start of a sentence."""
    return "1 file that git ignores is" if count == 1 else f"{count} files that git ignores are"
