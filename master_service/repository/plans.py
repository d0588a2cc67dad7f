"""A sandbox's plan, as the JSON that the database holds. Enums are stored by their numbers in the protos."""

from typing import Any

from pydantic import TypeAdapter

from master_service.domain.sandbox import Plan

_PLAN = TypeAdapter(Plan)


def plan_to_json(plan: Plan) -> Any:
    return _PLAN.dump_python(plan, mode="json", exclude_none=True)


def plan_from_json(stored: Any) -> Plan:
    return _PLAN.validate_python(stored)
