"""What the bodies of requests have in common: a field that isn't known is refused by name."""

import re
from typing import Any, Self

import pydantic
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from sandward.client.errors import InvalidArgumentError
from sandward.gateway.e2b.errors import unsupported

_UNKNOWN = "unknown_field"
_MAX_VALUES = 20_000
_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


class Body(pydantic.BaseModel, alias_generator=to_camel, populate_by_name=True):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {name for each, field in cls.model_fields.items() for name in (each, field.alias)}
        if unknown := next((name for name, value in given.items() if value and name not in known), None):
            raise PydanticCustomError(_UNKNOWN, "{name}", {"name": unknown})
        return {name: value for name, value in given.items() if name in known and value is not None}

    @classmethod
    def of(cls, text: bytes) -> Self:
        # Each value may become an error of its own, while every other caller waits.
        if (
            len(text) > _MAX_VALUES
            and text.count(b",") - sum(each.count(b",") for each in _TEXT.findall(text)) > _MAX_VALUES
        ):
            raise InvalidArgumentError(f"a body holds at most {_MAX_VALUES} values", "BODY_TOO_LARGE")
        try:
            return cls.model_validate_json(text.strip() or "{}")
        except pydantic.ValidationError as error:
            problem = error.errors(include_input=False)[0]
            if problem["type"] == _UNKNOWN:
                raise unsupported(".".join(map(str, [*problem["loc"], problem["msg"]]))[:200]) from None
            field = ".".join(map(str, problem["loc"]))[:200] or "the body"
            raise InvalidArgumentError(f"{field}: {problem['msg']}") from None
