"""A policy's `environment`, which the master checks and the agent fills in."""

import re
from collections.abc import Mapping

VARIABLE_NAME = "[A-Za-z_][A-Za-z0-9_]*"
VARIABLE_REFERENCE = rf"\$\$\{{|\$\{{({VARIABLE_NAME})\}}"
# With these, git has a name and an address where the repository and the workload have set none.
GIT_IDENTITY = {"name": "SANDWARD_GIT_NAME", "email": "SANDWARD_GIT_EMAIL"}


def filled_in(given: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Each reference is to `own`, so the order of `given` doesn't matter."""
    return {
        name: re.sub(VARIABLE_REFERENCE, lambda found: own.get(found[1], "") if found[1] else "${", value)
        for name, value in given.items()
    }
