"""A sandbox's plan, as the JSON that the database holds."""

from enum import Enum
from typing import Any

from master_service.domain.policy import Isolation, NetworkMode, Policy
from master_service.domain.sandbox import Plan

_ENUMS: dict[str, type[Enum]] = {"isolation": Isolation, "network": NetworkMode}


def plan_to_json(plan: Plan) -> dict[str, Any]:
    policy = {
        name: value.name if isinstance(value, Enum) else value
        for name, value in vars(plan.policy).items()
        if value is not None
    }
    return {**vars(plan), "policy": policy}


def plan_from_json(stored: dict[str, Any]) -> Plan:
    policy = {name: _attribute(name, value) for name, value in stored["policy"].items()}
    return Plan(**{**stored, "policy": Policy(**policy)})


def _attribute(name: str, value: Any) -> Any:
    if name in _ENUMS:
        return _ENUMS[name][value]
    return tuple(value) if isinstance(value, list) else value
