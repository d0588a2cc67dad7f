"""Reading commands, and fitting text into messages."""

import re

_COMMAND = re.compile(r"\s*[/!]((?i:hand[-_]back)|[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


def parse_command(text: str) -> tuple[str, str]:
    """A command's name and what follows it. Matrix clients keep "/" to themselves, so "!" does too."""
    match = _COMMAND.fullmatch(text)
    return (re.sub("[-_]", "", match[1].lower()), (match[2] or "").strip()) if match else ("", "")


def split(text: str, limit: int) -> list[str]:
    """Parts of at most `limit` UTF-16 units, cut at a line or a word where one is near. None is blank."""
    parts = []
    while text:
        part = text[:limit].encode("utf-16-le")[: 2 * limit].decode("utf-16-le", "ignore")
        if len(part) < len(text):
            half = len(part) // 2
            part = part[: part.rfind("\n", half) + 1 or part.rfind(" ", half) + 1 or None]
        parts.append(part)
        text = text[len(part) :]
    return [part for part in parts if part.strip()]


def without_mention(text: str, *names: str) -> str:
    """What follows a name with which the text begins, as in "@helper: /status"."""
    return re.sub(rf"\A\s*(?:{'|'.join(map(re.escape, names))})(?!\w)[:,]?\s*", "", text, flags=re.IGNORECASE)
