"""What the bodies of requests have in common: a field that isn't known is refused by name."""

from typing import Any, Self

import pydantic
from pydantic.alias_generators import to_camel

from sandward.client.errors import InvalidArgumentError
from sandward.gateway.e2b.errors import unsupported


class Body(pydantic.BaseModel, alias_generator=to_camel, populate_by_name=True, extra="forbid"):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_what_asks_for_nothing(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {name for each, field in cls.model_fields.items() for name in (each, field.alias)}
        return {
            name: value for name, value in given.items() if value or (name in known and value is not None)
        }

    @classmethod
    def of(cls, text: bytes | str) -> Self:
        try:
            return cls.model_validate_json(text.strip() or "{}")
        except pydantic.ValidationError as error:
            problem = error.errors(include_input=False)[0]
            field = ".".join(map(str, problem["loc"]))[:200] or "the body"
            if problem["type"] == "extra_forbidden":
                raise unsupported(field) from None
            raise InvalidArgumentError(f"{field}: {problem['msg']}") from None
