"""Finds this installation's Python and the agent's packages, to mount them in a sandbox."""

import functools
import os
import re
import site
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from master_service.domain.paths import within
from sandward.wire.boot import AGENT_CODE, AGENT_ENVIRONMENT, PYTHON_FLAGS, bundled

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
# The names of the standard library's files and folders that no agent loads.
UNUSED_OF_PYTHON = re.compile(
    r"(site|dist)-packages|test|config-.*|ensurepip|idlelib|lib2to3|pydoc_data|tkinter|turtledemo"
    r"|(_tkinter|_curses|_g?dbm|_crypt|readline|nis)[._].*|_test.*|sitecustomize\.py|.*\.opt-\d\.pyc"
)
PYTHON_INSIDE = f"{AGENT_CODE}/python"


@dataclass(frozen=True)
class AgentCode:
    # The place inside, and the path on the host.
    mounts: dict[str, str]
    argv: list[str]
    environment: dict[str, str]
    # All of Sandward's code on the host, which stays read-only even inside a caller's folder.
    host_paths: tuple[str, ...]
    # The interpreter on the host, its search path there, and where each folder of code is inside.
    host_python: list[str]
    search_path: list[str]
    places: dict[str, str]
    # If it is the bundle: where that is on the host.
    bundle: str = ""


@functools.cache
def agent_code() -> AgentCode:
    mounts: dict[str, str] = {}
    search_path: dict[str, str] = {}
    for module in AGENT_IMPORTS:
        for location in locations(module):
            folder, name = os.path.split(location)
            inside = search_path.setdefault(folder, f"{AGENT_CODE}/lib{len(search_path)}")
            if (
                sys.prefix != sys.base_prefix
                and folder in site.getsitepackages([sys.prefix])
                and not os.path.islink(location)
            ):
                # Each mount slows a start, and this environment holds only what was installed for Sandward.
                mounts[inside] = os.path.realpath(folder)
            else:
                mounts[f"{inside}/{name}"] = os.path.realpath(location)

    prefix = os.path.realpath(sys.base_prefix)
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    host_python, places = [python, *PYTHON_FLAGS], dict(search_path)
    environment = dict(AGENT_ENVIRONMENT)
    own_code = [*mounts.values(), *map(os.path.realpath, locations("master_service"))]
    if sys.prefix != sys.base_prefix:
        own_code.append(os.path.realpath(sys.prefix))
    if not within(prefix, "/usr"):
        # Not at its own path, which may be in a user's home, or where the workload can write.
        inside = PYTHON_INSIDE
        for part in ("lib", "lib64", os.path.relpath(python, prefix)):
            if os.path.exists(f"{prefix}/{part}"):
                mounts[f"{inside}/{part}"] = os.path.realpath(f"{prefix}/{part}")
        python = f"{inside}/{os.path.relpath(python, prefix)}"
        environment["LD_LIBRARY_PATH"] = f"{inside}/lib"
        places |= {prefix: inside, sys.base_prefix: inside}
        own_code.append(prefix)

    start = f"import sys; sys.path += {[*search_path.values()]}; from agent_service.main import main; main()"
    argv = [python, *PYTHON_FLAGS, "-c", start]
    return AgentCode(mounts, argv, environment, tuple(own_code), host_python, [*search_path], places)


def bundled_code(bundle: str) -> AgentCode:
    """For a sandbox on a stored image. Its agent is always forked."""
    # Relative, so that it is right both in the bundle and at the sandbox's root.
    host_python = [*bundled(AGENT_CODE.lstrip("/"), "python"), *PYTHON_FLAGS]
    places = {bundle + AGENT_CODE: AGENT_CODE, bundle: AGENT_CODE}
    paths, search_path = agent_code().host_paths, [f"{bundle}/packages"]
    return AgentCode(
        {AGENT_CODE: bundle}, [], AGENT_ENVIRONMENT, paths, host_python, search_path, places, bundle
    )


def package_paths() -> Iterator[Path]:
    for location in (Path(each) for module in AGENT_IMPORTS for each in locations(module)):
        # A wheel's own shared libraries are in a folder beside its package.
        yield from (location, *location.parent.glob(f"{location.name}*.libs"))


def locations(module: str) -> list[str]:
    # Not importlib's find_spec, which fails on a module that another thread is importing.
    spec = next(filter(None, (finder.find_spec(module, None) for finder in sys.meta_path)), None)
    if spec is None:
        raise ModuleNotFoundError(module)
    return list(spec.submodule_search_locations or [str(spec.origin)])
