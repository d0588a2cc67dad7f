"""The log of a long-running command: JSON lines that carry the trace id, and no secret."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime

from sandward.wire.text import visible_lines
from sandward.wire.tracing import trace_parent

# Sandward's own tokens, a bearer token, and the password in a URL.
_SECRET = re.compile(r"\bsw[klc]_[\w.-]{16,}|(?<=Bearer )[\w.~+/=-]{8,}|(?<=:)[^\s:@/]{1,256}(?=@[\w\[/])")
_SECRET_VARIABLE = re.compile("TOKEN|KEY|SECRET|PASSWORD")
_MIN_SECRET_LENGTH = 8
_CHATTY = ("alembic", "httpx", "httpx2", "openai")
# Its messages are JSON objects already.
TRANSITIONS_LOGGER = "sandward.transitions"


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
        line = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        if parent := trace_parent():
            line["trace_id"] = parent.split("-")[1]
        text = super().format(record).strip()
        line |= json.loads(text) if record.name == TRANSITIONS_LOGGER else {"message": text}
        line = {
            name: self._redact(value) if isinstance(value, str) else value for name, value in line.items()
        }
        if self._as_json or "message" not in line:
            return json.dumps(line)
        return f"{time} {record.levelname} {visible_lines(line['message'])}"

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return _SECRET.sub("[secret]", text)


def start_logging() -> None:
    """Plain lines on a terminal, and JSON anywhere else."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=not sys.stderr.isatty()))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)
