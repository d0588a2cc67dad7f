"""The agent with its own Python, libraries and loader, in one folder that runs in any image, at any path."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from master_service.adapter.host.trees import run_tool
from master_service.adapter.runtime.agent_code import agent_code, package_paths
from master_service.adapter.runtime.brought_kernel import kernel_parts
from master_service.adapter.runtime.kept_copies import Part, Recipe, kept_copy
from sandward.wire.boot import AGENT_CODE, CHECKPOINTS, HIDDEN, HIDDEN_PLACES, PYTHON_FLAGS, SUDO, bundled
from sandward.wire.errors import Reason, Refusal, failure_reason

_START = """\
import os, sys
sys.path.append(os.path.dirname(__file__) + "/packages")
from agent_service.main import main
main()
"""
# The loader would take the libraries that an image names in these files.
_LOADERS_FILES = (b"/etc/ld.so.preload\0", b"/etc/ld.so.cache\0")


def kept_bundle(home: Path, run_folder: Path) -> Path:
    """For as long as that folder; or, as for `sandward run`, whose folder is elsewhere, this process."""
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        return kept_copy(
            home.resolve() / "bundles",
            Recipe(parts, finish),
            run_folder if home in run_folder.parents else None,
        )
    except OSError as error:
        problem = f"the sandbox agent can't be copied to the state folder, as an image needs: {error}"
        raise Refusal(failure_reason(error, Reason.LAUNCH_FAILED), problem) from None


def parts() -> Iterator[Part]:
    yield Part("bin/python", agent_code().host_python[0])
    # It holds namespaces open, where nothing of the image's may run.
    yield Part("bin/cat", shutil.which("cat", path=os.defpath) or "")
    standard_library = Path(sysconfig.get_path("stdlib"))
    yield Part(f"{sys.platlibdir}/{standard_library.name}", str(standard_library), is_pythons=True)
    for path in package_paths():
        yield Part(f"packages/{path.name}", str(path))
    yield from kernel_parts("packages")


def finish(bundle: Path) -> None:
    mount_points = (CHECKPOINTS, HIDDEN, *HIDDEN_PLACES)
    for folder in ("lib", "run", *(os.path.relpath(each, AGENT_CODE) for each in mount_points)):
        (bundle / folder).mkdir(exist_ok=True)
        (bundle / folder).chmod(0o755)
    (bundle / "private").mkdir(0o700)  # For what Kubernetes mounts, and the workload must not write.
    # So that one relative path leads to the libraries from here, and from a sandbox's root.
    (bundle / AGENT_CODE.lstrip("/")).symlink_to("..")
    sudo = [
        *bundled(AGENT_CODE, "python"),
        *PYTHON_FLAGS,
        f"{AGENT_CODE}/packages/agent_service/shims/sudo.py",
    ]
    _write(bundle / os.path.relpath(SUDO, AGENT_CODE), f'#!/bin/sh\nexec {" ".join(sudo)} "$@"\n'.encode())
    _write(bundle / "start.py", _START.encode())
    _add_libraries(bundle)


def _add_libraries(bundle: Path) -> None:
    """Of the programs as they are installed, since those may find theirs by a relative path."""
    programs = [each.path for each in parts() if os.path.isfile(each.path) and each.place.startswith("bin/")]
    extensions = [
        f"{each.path}/{found.relative_to(bundle / each.place)}"
        for each in parts()
        for found in (bundle / each.place).rglob("*.so")
    ] + [each.path for each in parts() if each.path.endswith(".so")]
    needs = os.fsdecode(run_tool("ldd", *programs, *extensions).stdout)
    in_wheels = tuple(
        f"{os.path.realpath(each)}/"
        for each in (*map(str, package_paths()), *(part.path for part in kernel_parts("")))
    )
    for name, path in re.findall(r"^\t(\S+) => (/.*) \(0x", needs, re.MULTILINE):
        if not (
            (target := bundle / "lib" / Path(name).name).exists()
            or os.path.realpath(path).startswith(in_wheels)
        ):
            _write(target, Path(path).read_bytes())
    if not (loaders := re.findall(r"^\t(/\S*ld\S+)", needs, re.MULTILINE)):
        raise OSError("its Python has no loader of the GNU C library's")
    loader = Path(loaders[0]).read_bytes()
    for name in _LOADERS_FILES:
        if name not in loader:
            raise OSError(f"{loaders[0]} is not the GNU C library's loader")
        loader = loader.replace(name, b"/dev/null/none".ljust(len(name), b"\0"))
    _write(bundle / "lib/ld.so", loader)


def _write(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    path.chmod(0o755)
