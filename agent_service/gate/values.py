"""Text as the gate knows it. Four control characters stand for parts that only running can tell."""

import re

# Anything at all.
UNKNOWN = "\0"
# Part of one file name, such as a date or a process id.
FRAGMENT = "\1"
# After a folder's path and a slash: any path below that folder.
BELOW = "\2"
# An item that xargs or its kind fills in: any word, but taken not to be code.
ITEM = "\3"
# The id of a process that the shell itself started. No other id is made of so many parts.
OWN_JOB = FRAGMENT * 8

_STAND_INS = re.compile("[\0-\3]")
# Private-use characters mark quoted text while a word is expanded.
_RESERVED = re.compile("[\0-\3\U000f0000-\U000f00ff]")


class Glob(str):
    """A word with an unquoted wildcard. `pattern` is for the glob module."""

    pattern: str


def is_known(text: str) -> bool:
    return not _STAND_INS.search(text)


def is_unknown(text: str) -> bool:
    return UNKNOWN in text or ITEM in text


def from_outside(text: str) -> str:
    """So that no command, file or variable can forge a stand-in."""
    return _RESERVED.sub(UNKNOWN, text)


def readable(text: str) -> str:
    return _STAND_INS.sub("…", text)


def any_match(word: str) -> str:
    """Stands for each name that a word's wildcards may match."""
    if not isinstance(word, Glob):
        return word
    return UNKNOWN if "[" in word or "**" in word else re.sub("[*?]+", FRAGMENT, word)
