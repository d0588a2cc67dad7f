"""Keeps a copy of the agent's code in the state folder, so that an agent outlives its installation.

An agent imports much of its code at first use, when the installation may have been upgraded or removed.
So sandboxes mount code/ID in its place: the agent's packages, and the Python if it isn't the system's.
"""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from master_service.adapter.runtime.agent_code import PYTHON_INSIDE, AgentCode, agent_code, package_paths
from master_service.adapter.runtime.brought_kernel import kernel_parts
from master_service.adapter.runtime.kept_copies import Part, Recipe, kept_copy
from sandward.wire.boot import AGENT_CODE

logger = logging.getLogger(__name__)
_without_a_copy: set[Path] = set()


def kept_code(run_folder: Path) -> AgentCode:
    """The code for the sandbox of HOME/run/INSTALLATION/SANDBOX, kept for as long as that folder."""
    if (root := run_folder.parents[2].resolve() / "code") not in _without_a_copy:
        try:
            return _moved(agent_code(), kept_copy(root, Recipe(_parts), run_folder))
        except OSError as error:
            problem = (
                "the sandbox agent's code can't be kept in %s, so restart each sandbox after an upgrade: %s"
            )
            logger.warning(problem, root, error)
            _without_a_copy.add(root)
    return agent_code()


def _moved(code: AgentCode, copy: Path) -> AgentCode:
    """Inside a sandbox, all is where it would be with the installation mounted."""
    kept = {inside: f"{copy}{inside.removeprefix(AGENT_CODE)}" for inside in code.places.values()}
    python = code.argv[0].replace(AGENT_CODE, str(copy), 1)
    return replace(
        code,
        mounts=kept,
        host_python=[python, *code.host_python[1:]],
        search_path=[kept[code.places[folder]] for folder in code.search_path],
        places={folder: inside for inside, folder in kept.items()},
    )


def _parts() -> Iterator[Part]:
    """What an agent may load."""
    code = agent_code()
    for path in package_paths():
        yield Part(_in_copy(f"{code.places[str(path.parent)]}/{path.name}"), str(path))
        if path.name == "agent_service":
            yield from kernel_parts(_in_copy(code.places[str(path.parent)]))
    if prefix := next((host for host, inside in code.places.items() if inside == PYTHON_INSIDE), None):
        yield Part(_in_copy(code.argv[0]), code.host_python[0])
        standard_library = Path(shutil.__file__).parent.name
        for pattern in (f"lib*/{standard_library}", "lib/*.so*", "lib64/*.so*"):
            for path in Path(prefix).glob(pattern):
                yield Part(
                    _in_copy(f"{PYTHON_INSIDE}/{path.relative_to(prefix)}"), str(path), is_pythons=True
                )


def _in_copy(inside: str) -> str:
    return inside.removeprefix(f"{AGENT_CODE}/")
