"""Output for people and for programs. Text from a sandbox or a caller never controls the terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC
from typing import TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from sandward.wire.text import visible, visible_lines

M = TypeVar("M", bound=Message)


def warn(message: str) -> None:
    print("sandward:", visible_lines(message), file=sys.stderr, flush=True)


def shortened(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def local_time(time: Timestamp) -> str:
    if not time.seconds:
        return ""
    return time.ToDatetime(tzinfo=UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def print_json(value: Message | Sequence[Message]) -> None:
    as_dict = json_format.MessageToDict
    print(
        json.dumps(
            as_dict(value) if isinstance(value, Message) else [as_dict(each) for each in value], indent=2
        )
    )


def print_list(items: Sequence[M], columns: Mapping[str, Callable[[M], str]], *, as_json: bool) -> None:
    if as_json:
        print_json(items)
    else:
        print_rows([list(columns), *([cell(item) for cell in columns.values()] for item in items)])


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
