"""Builds a request from a caller's arguments, which may be paths, or of the wrong type."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from sandward.client.connection import M
from sandward.client.errors import InvalidArgumentError

PathText: TypeAlias = str | os.PathLike[str]


class _WrongType(InvalidArgumentError, TypeError):
    """A TypeError too, as callers may already catch that."""


def message(kind: type[M], **fields: Any) -> M:
    given = {name: _as_text(value) for name, value in fields.items()}
    try:
        return kind(**given)
    except (TypeError, ValueError, AttributeError):
        for name, value in given.items():
            try:
                kind(**{name: value})
            except UnicodeError:
                raise
            except (TypeError, ValueError, AttributeError) as error:
                raise wrong_type(name, fields[name], str(error)) from None
        raise


def wrong_type(name: str, value: object, why: str) -> InvalidArgumentError:
    problem = f"{name}: can't be given this {type(value).__name__} ({why})"
    return _WrongType(problem, "INVALID_FIELD", {"field": name})


def _as_text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return {name: _as_text(each) for name, each in value.items()} if isinstance(value, dict) else value


def label_pairs(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (labels or {}).items()]
