"""YAML and JSON files as people write them: policies, the config and tools' manifests."""

import difflib
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml

MAX_DOCUMENT_BYTES = 2**20
_MAX_VALUES, _MAX_DEPTH = 50_000, 64
_SIZE = re.compile(r"(\d{1,19}(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*([smhd]?)", re.IGNORECASE)
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_SECONDS = 10 * 365 * 86400


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = self._characters = 0
        # For each anchor: the values and characters that an alias of it stands for.
        self._sizes: dict[str, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Refuses while it reads: a few aliases can stand for more than memory holds."""
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        is_alias, before = isinstance(event, yaml.AliasEvent), (self._values, self._characters)
        size = self._sizes.get(event.anchor, (0, 0)) if is_alias else (1, len(getattr(event, "value", "")))
        self._values, self._characters = self._values + size[0], self._characters + size[1]
        if problem := self._problem(event):
            raise yaml.MarkedYAMLError(None, None, problem, event.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor and not is_alias:
            self._sizes[event.anchor] = (self._values - before[0], self._characters - before[1])
        return node

    def _problem(self, event: Any) -> str | None:
        if isinstance(event, yaml.AliasEvent) and event.anchor not in self._sizes:
            return (
                f"the alias *{event.anchor} comes after no whole value of that name; text needs quotes here"
            )
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            return "a tag is not allowed; text that begins with ! needs quotes"
        if self._depth > _MAX_DEPTH:
            return f"it is nested more than {_MAX_DEPTH} deep"
        if self._values > _MAX_VALUES or self._characters > MAX_DOCUMENT_BYTES:
            return (
                f"it holds more than {_MAX_VALUES} values or {MAX_DOCUMENT_BYTES} characters, aliases counted"
            )
        return None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        # PyYAML would keep the last of two equal keys, and so drop a restriction without a word.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        # JSON escapes an emoji as a surrogate pair, which PyYAML leaves in halves.
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _plain_integer(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    """YAML 1.1 would read 010 as 8, and 1:30 as 90."""
    return int(node.value) if re.fullmatch("0|-?[1-9][0-9]{0,30}", node.value) else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _plain_integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file. Raises ValueError, with the cause."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(content) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"{path}: is larger than {MAX_DOCUMENT_BYTES} bytes")
        if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            # YAML reads JSON, except for tabs between its tokens. A JSON string holds none.
            content = content.replace(b"\t", b" ")
        document = yaml.load(content, _Loader)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{path}: {line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: {error}".partition("\n")[0]) from None
    if not content.strip():
        # More likely a failed save than a wish for no restrictions.
        raise ValueError(f"{path}: is empty; write {{}} in it to mean the defaults")
    if not isinstance(document, dict | None):
        raise ValueError(f"{path}: must hold keys and their values")
    return document or {}


def parse_duration(value: object) -> float:
    match = _DURATION.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if not match or not 0 < (seconds := float(match[1]) * _SECONDS_IN[match[2].lower()]) <= _MAX_SECONDS:
        raise ValueError("must be a number of seconds above zero, or a duration such as 15m, 12h or 7d")
    return seconds


def parse_size(value: object) -> int:
    """Bytes, from a number or from text such as 512M or 1.5GiB. Units are powers of 1024."""
    match = _SIZE.fullmatch(str(value).strip()) if isinstance(value, str | int) else None
    if not match:
        raise ValueError("must be a size, such as 512MiB")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def unknown_key_problem(key: object, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(str(key).lower(), names, n=1)
    return "is not a known key; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(names)}")
