"""Tests and case patterns whose answer is known beforehand, so that a branch can't be taken."""

from fnmatch import fnmatchcase

from agent_service.gate.values import Glob, is_known

_MAX_CHARACTERS = 512


def may_match(subject: str, pattern: str) -> bool:
    """Letter case counts for nothing, as `shopt` may have seen to."""
    if not is_known(subject + pattern) or "[" in pattern or len(subject + pattern) > _MAX_CHARACTERS:
        return True
    return (
        fnmatchcase(subject.lower(), pattern.lower())
        if isinstance(pattern, Glob)
        else _same(subject, pattern)
    )


def surely_matches(subject: str, pattern: str) -> bool:
    return is_known(subject) and not isinstance(pattern, Glob) and subject == pattern


def answer_of(words: list[str]) -> bool | None:
    """Of `test` with those arguments. None if only running can tell."""
    if len(words) != 3 or words[1] not in ("=", "==", "!="):
        return None
    left, operator, right = words
    # In [[ ]], the right side is a pattern, and ~ is expanded.
    if (
        set(left + right) & set("*?[~\\")
        or not is_known(left + right)
        or (left != right and _same(left, right))
    ):
        return None
    return (left == right) == (operator != "!=")


def _same(one: str, other: str) -> bool:
    return one.lower() == other.lower()
