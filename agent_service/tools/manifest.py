"""Reads one tool's manifest. Import this only when a tool is used."""

import json
from pathlib import Path
from typing import Any

from agent_service.tools.definition import ToolDefinition
from agent_service.tools.schemas import check_schema
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire.documents import parse_duration, read_document, unknown_key_problem

_KEYS = ("name", "description", "parameters", "command", "timeout", "risk")
_DEFAULTS = {"parameters": {"type": "object"}, "timeout": 60, "risk": "P1"}
_MAX_DEFINITION_BYTES = 32 * 1024


def read_manifest(path: Path) -> ToolDefinition:
    """Raises ValueError, with the cause."""
    given = read_document(path)
    values: dict[str, Any] = {
        **_DEFAULTS,
        **{key: value for key, value in given.items() if value is not None},
    }
    key = ""
    try:
        for key in given:
            if key not in _KEYS:
                raise ValueError(unknown_key_problem(key, _KEYS))
        for key in _KEYS:
            if key not in values:
                raise ValueError("is required")
            values[key] = _checked(key, values[key], path.parent)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path}: {key}: {error}") from None
    return ToolDefinition(**values)


def _checked(key: str, value: Any, folder: Path) -> Any:
    size = 0
    for part in json.JSONEncoder(ensure_ascii=False, allow_nan=False).iterencode(value):
        if (size := size + len(part.encode())) > _MAX_DEFINITION_BYTES:
            raise ValueError(f"is larger than {_MAX_DEFINITION_BYTES} bytes")
    match key:
        case "name" if value != folder.name:
            raise ValueError(f"must be the folder's name, {folder.name}")
        case "description" if not isinstance(value, str) or not value.strip():
            raise ValueError("must be text")
        case "parameters":
            check_schema(value := json.loads(json.dumps(value)))
        case "command":
            words = (
                [str(word) for word in value if type(word) in (str, int)] if isinstance(value, list) else []
            )
            if not words or len(words) != len(value) or not words[0] or "\0" in "".join(words):
                raise ValueError("must be a list of words, such as [python3, ./main.py]")
            return tuple(str(folder / word) if word.startswith("./") else word for word in words)
        case "timeout":
            return parse_duration(value)
        case "risk":
            if str(value).strip().upper() not in ("P0", "P1", "P2", "P3"):
                raise ValueError("must be P0, P1, P2 or P3")
            return Risk.Value(f"RISK_{value.strip().upper()}")
    return value
