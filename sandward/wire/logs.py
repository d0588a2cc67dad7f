"""The log of a long-running command: JSON lines that carry the trace id, and no secret."""

import json
import logging
import os
import re
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

from sandward.wire.text import visible_lines
from sandward.wire.tracing import trace_parent

# Sandward's own tokens, a bearer token, and the password in a URL.
_SECRET = re.compile(r"\bsw[klcsi]_[\w.-]{16,}|(?<=Bearer )[\w.~+/=-]{8,}|(?<=:)[^\s:@/]{1,256}(?=@[\w\[/])")
# Every such secret has one of these, which take far less time to look for.
_SIGN_OF_A_SECRET = re.compile("sw[klcsi]_|Bearer |@")
_SECRET_VARIABLE = re.compile("TOKEN|KEY|SECRET|PASSWORD")
_MIN_SECRET_LENGTH = 8
_CHATTY = ("alembic", "httpx", "httpx2", "openai")
# A stranger can make these write a line, or a traceback, with each request.
_FLOODABLE = ("asyncio", "grpc", "uvicorn", "sandward.gateway", "sandward.wire.serving")
_FLOOD_SECONDS = 600
_SHOWN_IN_FULL = 3


class Fields(dict[str, object]):
    """A message whose fields join those of its line. Any other formatter shows them as JSON."""

    def __str__(self) -> str:
        return json.dumps(self)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        values = [value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
        self._secrets = sorted(
            (each for each in values if len(each) >= _MIN_SECRET_LENGTH), key=len, reverse=True
        )

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line: dict[str, Any] = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        if parent := trace_parent():
            line["trace_id"] = parent.split("-")[1]
        line |= record.msg if isinstance(record.msg, Fields) else {"message": super().format(record).strip()}
        line = {
            name: self._redact(value) if isinstance(value, str) else value for name, value in line.items()
        }
        if self._as_json or "message" not in line:
            return json.dumps(line)
        return f"{time} {record.levelname} {visible_lines(line['message'])}"

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return _SECRET.sub("[secret]", text) if _SIGN_OF_A_SECRET.search(text) else text


class _FloodFilter(logging.Filter):
    """Of one cause's records in ten minutes, passes the first few, and then the 10th, 100th and so on."""

    def __init__(self) -> None:
        super().__init__()
        # By where it was logged and where its error was raised: when the count began, and the count.
        self._counts: dict[tuple[object, ...], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(_FLOODABLE):
            return True
        if not hasattr(record, "passes"):  # Judging changes it, and each handler gets the same record.
            record.passes = self._judge(record)
        return bool(vars(record)["passes"])

    def _judge(self, record: logging.LogRecord) -> bool:
        kind, _, trace = record.exc_info or (None, None, None)
        raised_at = [(frame.f_code, line) for frame, line in traceback.walk_tb(trace)][-1:]
        cause = (record.pathname, record.lineno, kind, *raised_at)
        since, count = self._counts.get(cause, (0, 0))
        if record.created - since > _FLOOD_SECONDS:
            since, count = record.created, 0
        self._counts[cause] = (since, count := count + 1)
        if count <= _SHOWN_IN_FULL:
            return True
        if str(count).rstrip("0") != "1":
            return False
        record.msg = (
            f"{record.getMessage()} ({count} times in {record.created - since:.0f} s; most are not logged)"
        )
        record.args, record.exc_info = None, None
        return True


def log_handler(handler: logging.Handler, *, as_json: bool) -> logging.Handler:
    """Keeps secrets and floods from it."""
    handler.setFormatter(_Formatter(as_json))
    handler.addFilter(_FloodFilter())
    return handler


def start_logging() -> None:
    """Plain lines on a terminal, and JSON anywhere else."""
    handler = log_handler(logging.StreamHandler(), as_json=not sys.stderr.isatty())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)
