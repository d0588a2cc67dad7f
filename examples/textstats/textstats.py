"""Counts the words in a text: a small project for the demo to test in a sandbox."""

import collections
import re


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.casefold())


def most_common(text: str, count: int) -> list[tuple[str, int]]:
    return collections.Counter(words(text)).most_common(count)
