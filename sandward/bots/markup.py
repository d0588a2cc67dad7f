"""A model's Markdown as plain text, and as the few HTML tags that every platform shows.

The model is not trusted, so nothing that it writes becomes a tag, an attribute, a mention or a picture to
fetch. A link shows its address beside its label, and so can't pass for another.
"""

import contextlib
import html
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from sandward.bots.text import split

_PARSER = MarkdownIt("js-default")  # CommonMark with tables and strikethrough. HTML in it is only text.
_TAGS = {"strong": "b", "heading": "b", "th": "b", "em": "i", "s": "s"}
_SEPARATORS = {"root": "\n\n", "blockquote": "\n> ", "tr": " | "} | dict.fromkeys(
    ("bullet_list", "ordered_list", "list_item", "table", "thead", "tbody"), "\n"
)
# More stays plain, or it would hold up every chat. A table's empty cells, and a link that is named many
# times, can make much of a short text.
_MAX_CHARACTERS, _MAX_TOKENS = 16_000, 10_000


class _Run(NamedTuple):
    text: str
    tags: tuple[str, ...] = ()


def render(markdown: str, limit: int) -> list[tuple[str, str]]:
    """Messages, each as plain text and as HTML of at most `limit` UTF-16 units. No tag spans two."""
    runs = []
    if len(markdown) <= _MAX_CHARACTERS and len(tokens := _PARSER.parse(markdown)) <= _MAX_TOKENS:
        with contextlib.suppress(RecursionError):
            runs = list(_runs(SyntaxTreeNode(tokens), (), 0))
    text, messages, start = "".join(each.text for each in runs), [], 0
    if not text.strip() or len(text) > 2 * _MAX_CHARACTERS:
        return [(part, "") for part in split(markdown, limit)]
    pending = split(text, limit)[::-1]
    while pending:
        part = pending.pop()
        start = text.index(part, start)
        marked = _html(runs, start, start + len(part))
        if len(marked.encode("utf-16-le")) > 2 * limit and len(part) > 2:
            pending += split(part, max(2, len(part) * 2 // 3))[::-1]
        else:
            messages.append((part, marked))
            start += len(part)
    return messages


def _runs(node: SyntaxTreeNode, tags: tuple[str, ...], depth: int) -> Iterator[_Run]:
    """`depth` counts the lists around the node."""
    match node.type:
        case "text":
            yield _Run(node.content, tags)
        case "code_inline":  # Telegram allows no other tag around code.
            yield _Run(node.content, ("code",))
        case "fence" | "code_block":
            yield _Run(node.content.removesuffix("\n"), ("pre",))
        case "softbreak" | "hardbreak":
            yield _Run("\n")
        case "hr":
            yield _Run("———")
        case "blockquote":
            yield _Run("> ")
        case "list_item":
            yield _Run("  " * depth + (f"{node.info}. " if node.info else "• "))
            depth += 1
    if (tag := _TAGS.get(node.type)) and tag not in tags:
        tags = (*tags, tag)
    inner = []
    for number, child in enumerate(node.children):
        if number and node.type in _SEPARATORS:
            inner.append(_Run(_SEPARATORS[node.type]))
        inner += _runs(child, tags, depth)
    yield from inner
    if node.type in ("link", "image"):
        address = str(node.attrs.get("href") or node.attrs.get("src") or "")
        if address and node.markup != "autolink" and address != "".join(each.text for each in inner):
            yield _Run(f" ({address})", tags)


def _html(runs: list[_Run], start: int, end: int) -> str:
    pieces, position = [], 0
    for text, tags in runs:
        if shown := text[max(0, start - position) : max(0, end - position)]:
            opening, closing = (f"<{each}>" for each in tags), (f"</{each}>" for each in reversed(tags))
            pieces += [*opening, html.escape(shown, quote=False), *closing]
        position += len(text)
    return "".join(pieces)
