"""Output for people and for programs. Text from a sandbox or a caller never controls the terminal."""

import itertools
import json
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC
from typing import TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from sandward.wire.text import visible, visible_lines

M = TypeVar("M", bound=Message)

# A longer table is printed as it comes, and its columns may widen on the way.
_ROWS_AT_ONCE = 1000


def warn(message: str) -> None:
    print("sandward:", visible_lines(message), file=sys.stderr, flush=True)


def shortened(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def local_time(time: Timestamp) -> str:
    if not time.seconds:
        return ""
    return time.ToDatetime(tzinfo=UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def print_json(value: Message | Iterable[Message]) -> None:
    if isinstance(value, Message):
        print(_as_json(value))
        return
    separator = "[\n"
    for each in value:
        print(separator, textwrap.indent(_as_json(each), "  "), sep="", end="")
        separator = ",\n"
    print("\n]" if separator == ",\n" else "[]")


def _as_json(message: Message) -> str:
    return json.dumps(json_format.MessageToDict(message), indent=2)


def print_list(items: Iterable[M], columns: Mapping[str, Callable[[M], str]], *, as_json: bool) -> None:
    if as_json:
        print_json(items)
    else:
        print_rows(
            itertools.chain([list(columns)], ([cell(item) for cell in columns.values()] for item in items))
        )


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    rest = ([visible(cell) for cell in row] for row in rows)
    widths: list[int] = []
    while cells := list(itertools.islice(rest, _ROWS_AT_ONCE)):
        needed = (max(map(len, column)) for column in zip(*cells, strict=True))
        widths = list(map(max, needed, widths or itertools.repeat(0)))
        for row in cells:
            print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
