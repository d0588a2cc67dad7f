"""The kinds of value that the master's and the bots' configs have."""

import re
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator

from sandward.wire.documents import parse_duration, parse_size

_PROBLEMS = {"extra_forbidden": "is not a known key", "model_type": "must hold keys and their values"}


def _existing(path: Path) -> Path:
    path = path.expanduser()
    if not path.is_absolute():
        raise ValueError(f"{path} must be an absolute path")
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path.resolve()


def _folder(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    return path


def comma_separated(value: object) -> object:
    """A list may be given as text, as a variable must."""
    return re.findall(r"[^,\s]+", value) if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(parse_duration)]
Size = Annotated[int, BeforeValidator(parse_size)]
ExistingPath = Annotated[Path, AfterValidator(_existing)]
Folder = Annotated[ExistingPath, AfterValidator(_folder)]


class Section(pydantic.BaseModel, extra="forbid"):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """A key with nothing after it, as when its lines are commented out, counts as left out."""
        if isinstance(given, dict):
            return {
                key: value for key, value in given.items() if value is not None or key not in cls.model_fields
            }
        return {} if given is None else given


def describe_problems(error: pydantic.ValidationError) -> str:
    return "; ".join(map(_describe, error.errors()))


def _describe(error: Any) -> str:
    problem = _PROBLEMS.get(error["type"], error["msg"])
    return ": ".join(filter(None, (".".join(map(str, error["loc"])), problem.removeprefix("Value error, "))))
