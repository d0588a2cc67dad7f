"""What the master tells the agent of its sandbox after launch. It is filled in before any lease works."""

from dataclasses import dataclass, field

from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.boot import BASE_ENVIRONMENT


@dataclass(frozen=True)
class Profile:
    environment: dict[str, str] = field(default_factory=BASE_ENVIRONMENT.copy)
    policy: Policy = field(default_factory=Policy)
