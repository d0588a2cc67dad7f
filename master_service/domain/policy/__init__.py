"""What a workload may touch. fields.py declares each field, with the rules of the two modules beside it."""

from master_service.domain.policy.fields import (
    DECLARATIONS,
    DEFAULT_PROFILE,
    DEFAULTS,
    Policy,
    field_name,
    policy_refusal,
)
from master_service.domain.policy.values import (
    CheckpointMode,
    CommandMode,
    CommandRule,
    Decision,
    Entrypoint,
    Home,
    Isolation,
    NetworkMode,
    OnExpiry,
    Review,
    Unlisted,
    WorkspacePath,
)

__all__ = [
    "DECLARATIONS",
    "DEFAULTS",
    "DEFAULT_PROFILE",
    "CheckpointMode",
    "CommandMode",
    "CommandRule",
    "Decision",
    "Entrypoint",
    "Home",
    "Isolation",
    "NetworkMode",
    "OnExpiry",
    "Policy",
    "Review",
    "Unlisted",
    "WorkspacePath",
    "field_name",
    "policy_refusal",
]
