"""What the master tells the agent of its sandbox after launch. It is filled in before any lease works."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.boot import BASE_ENVIRONMENT, HOME


@dataclass(frozen=True)
class Profile:
    environment: dict[str, str]
    policy: Policy = field(default_factory=Policy)


def workload_environment(of_image: Mapping[str, str]) -> dict[str, str]:
    environment = {**BASE_ENVIRONMENT, **of_image, "HOME": HOME, "USER": BASE_ENVIRONMENT["USER"]}
    if "PATH" in of_image:
        environment["PATH"] += f":{HOME}/.local/bin"
    if os.geteuid() == 0:
        # tar would take the workload for root, and fail to give each file to its owner in the archive.
        environment.setdefault("TAR_OPTIONS", "--no-same-owner")
    return environment
