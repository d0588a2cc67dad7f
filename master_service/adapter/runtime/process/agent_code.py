"""Finds this installation's Python and the agent's packages, to mount them in a sandbox."""

import functools
import importlib.util
import os
import sys
from dataclasses import dataclass

from master_service.domain.paths import AGENT_CODE, within

AGENT_IMPORTS = (
    "agent_service",
    "sandward",
    "google",
    "grpc",
    "grpc_health",
    "grpc_reflection",
    "typing_extensions",
    "tree_sitter",
    "tree_sitter_bash",
    # Imported at the first decision.
    *("cryptography", "_cffi_backend"),
    # Imported at the first use of a tool.
    *("yaml", "jsonschema", "jsonschema_specifications", "referencing", "rpds", "attr", "attrs"),
)


@dataclass(frozen=True)
class AgentCode:
    # The place inside, and the path on the host.
    mounts: dict[str, str]
    argv: list[str]
    environment: dict[str, str]
    # All of Sandward's code on the host, which stays read-only even inside a caller's folder.
    host_paths: tuple[str, ...]


@functools.cache
def agent_code() -> AgentCode:
    mounts: dict[str, str] = {}
    search_path: dict[str, str] = {}
    for module in AGENT_IMPORTS:
        for location in locations(module):
            folder, name = os.path.split(location)
            inside = search_path.setdefault(folder, f"{AGENT_CODE}/lib{len(search_path)}")
            mounts[f"{inside}/{name}"] = os.path.realpath(location)

    prefix = os.path.realpath(sys.base_prefix)
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    environment = {"GRPC_ENABLE_FORK_SUPPORT": "0", "LANG": "C.UTF-8", "MALLOC_ARENA_MAX": "1"}
    own_code = [*mounts.values(), *map(os.path.realpath, locations("master_service"))]
    if sys.prefix != sys.base_prefix:
        own_code.append(os.path.realpath(sys.prefix))
    if not within(prefix, "/usr"):
        # Not at its own path, which may be in a user's home, or where the workload can write.
        inside = f"{AGENT_CODE}/python"
        for part in ("lib", "lib64", os.path.relpath(python, prefix)):
            if os.path.exists(f"{prefix}/{part}"):
                mounts[f"{inside}/{part}"] = os.path.realpath(f"{prefix}/{part}")
        python = f"{inside}/{os.path.relpath(python, prefix)}"
        environment["LD_LIBRARY_PATH"] = f"{inside}/lib"
        own_code.append(prefix)

    start = f"import sys; sys.path += {[*search_path.values()]}; from agent_service.main import main; main()"
    return AgentCode(
        mounts, [python, "-I", "-S", "-B", "-X", "utf8", "-c", start], environment, tuple(own_code)
    )


def locations(module: str) -> list[str]:
    spec = importlib.util.find_spec(module)
    if spec is None:
        raise ModuleNotFoundError(module)
    return list(spec.submodule_search_locations or [str(spec.origin)])
