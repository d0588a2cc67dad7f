"""JSON Schema checks. Import this only when a tool is used: jsonschema takes several MiB."""

import json
from typing import Any, NoReturn

import jsonschema
import referencing
import referencing.exceptions

from sandward.wire.errors import Reason, Refusal

_MAX_PROBLEM_CHARACTERS = 300


def check_schema(schema: object) -> None:
    """Raises ValueError."""
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError("must be a JSON Schema with `type: object`")
    try:
        _dialect(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(_describe(error)) from None


def parse_arguments(tool: str, text: str, schema: dict[str, Any], *, null_is_unset: bool) -> dict[str, Any]:
    try:
        arguments: dict[str, Any] = json.loads(text.strip() or "{}", parse_constant=_not_json)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
        if null_is_unset and isinstance(arguments, dict):
            arguments = {name: value for name, value in arguments.items() if value is not None}
        # With an empty registry, a $ref is never fetched.
        errors = _dialect(schema)(schema, registry=referencing.Registry()).iter_errors(arguments)
        error = jsonschema.exceptions.best_match(errors)
    except (ValueError, RecursionError) as problem:
        raise Refusal(
            Reason.INVALID_TOOL_ARGUMENTS, f"the arguments of {tool} are not JSON: {problem}"
        ) from None
    except referencing.exceptions.Unresolvable as problem:
        raise Refusal(
            Reason.TOOL_BROKEN, f"the schema of {tool} refers to what it lacks: {problem.ref}"
        ) from None
    if error:
        raise Refusal(Reason.INVALID_TOOL_ARGUMENTS, f"the arguments of {tool} don't fit: {_describe(error)}")
    return arguments


def _dialect(schema: dict[str, Any]) -> Any:
    return jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")


def _describe(error: jsonschema.SchemaError | jsonschema.ValidationError) -> str:
    place = ".".join(map(str, error.absolute_path))
    # The message begins with the value, which may be long, and ends with what is wrong.
    return (place and f"{place}: ") + error.message[-_MAX_PROBLEM_CHARACTERS:]
