"""Finds the programs that may be a language's kernel."""

import contextlib
import glob
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from agent_service import shims
from agent_service.actions.workspace import workspace
from agent_service.files.paths import open_regular, resolve
from sandward.wire.boot import BROUGHT_KERNEL, HOME, USER_HOME, bundled
from sandward.wire.errors import Reason, Refusal, field_refusal

PYTHON = "python"
CONNECTION_FILE = "{connection_file}"
NO_IPYKERNEL = (
    "no Python here has ipykernel: run `pip install ipykernel` in the workspace's .venv or in the image, "
    'or give the master its own with `pip install "sandward[interpreter]"`'
)
_OTHER_NAMES = {
    "": PYTHON,
    "python3": PYTHON,
    "py": PYTHON,
    "js": "javascript",
    "ts": "typescript",
    "sh": "bash",
}
_ENVIRONMENTS = (".venv", "venv")
_MAX_SPEC_BYTES, _MAX_SPECS = 65536, 64


@dataclass(frozen=True)
class Spec:
    language: str
    argv: list[str]
    env: Mapping[str, str] = field(default_factory=dict)


def language_named(name: str) -> str:
    return _OTHER_NAMES.get(name.lower(), name.lower())


def python_specs(cwd: str, environment: Mapping[str, str]) -> Iterator[Spec]:
    """The best first. Each exits at once if it can import no ipykernel."""
    packages = os.path.dirname(os.path.dirname(shims.__path__[0]))
    start = [shims.kernel_shim(), CONNECTION_FILE, brought := f"{packages}/{BROUGHT_KERNEL}"]
    folders = [f"{parent}/{name}" for parent in (cwd, workspace.path) for name in _ENVIRONMENTS]
    for folder in dict.fromkeys(filter(None, (environment.get("VIRTUAL_ENV"), *folders))):
        if os.access(f"{folder}/bin/python", os.X_OK):
            activated = {"VIRTUAL_ENV": folder, "PATH": f"{folder}/bin:{environment['PATH']}"}
            yield Spec(PYTHON, [f"{folder}/bin/python", *start], activated)
    if python := shutil.which("python3", path=environment["PATH"]):
        yield Spec(PYTHON, [python, *start])
    if os.path.isdir(brought):  # Its compiled parts may fit no Python but the agent's own.
        code = os.path.dirname(packages)
        if os.path.exists(f"{code}/lib/ld.so"):
            yield Spec(PYTHON, [*bundled(code, "python"), "-I", *start])
        for own in glob.glob(f"{code}/python/bin/python*"):
            yield Spec(PYTHON, [own, "-I", *start], {"LD_LIBRARY_PATH": f"{code}/python/lib"})
        if sys.executable.startswith("/usr/"):
            yield Spec(PYTHON, [sys.executable, *start])


def installed_spec(language: str) -> Spec:
    """The kernelspec that has this name, or else this language."""
    own = [f"{workspace.path}/{name}" for name in _ENVIRONMENTS] + [f"{HOME}/.local", f"{USER_HOME}/.local"]
    found: dict[str, Spec] = {}
    for prefix in (*own, "/root/.local", "/opt/conda", "/usr/local", "/usr"):
        for path in glob.glob(f"{glob.escape(prefix)}/share/jupyter/kernels/*/kernel.json")[:_MAX_SPECS]:
            if (spec := _read(path)) and spec.language != PYTHON:
                found.setdefault(os.path.basename(os.path.dirname(path)).lower(), spec)
    if spec := found.get(language) or next(
        (each for each in found.values() if each.language == language), None
    ):
        return spec
    names = ascii(sorted({PYTHON, *(each.language[:40] for each in found.values())})[:20])
    problem = f"no Jupyter kernel for {language!r} is installed in the sandbox, which has {names}"
    raise field_refusal("language", problem, Reason.KERNEL_MISSING)


def _read(path: str) -> Spec | None:
    with (
        contextlib.suppress(OSError, Refusal, ValueError, RecursionError),
        open(open_regular(resolve("path", path)), "rb") as file,
    ):
        match spec := json.loads(file.read(_MAX_SPEC_BYTES)):
            case {"argv": [_, *_] as argv, "language": str(language)} if isinstance(
                env := spec.get("env", {}), dict
            ):
                words = [str(each).replace("{resource_dir}", os.path.dirname(path)) for each in argv]
                env = {name: str(value) for name, value in env.items() if name and "=" not in name}
                if b"\0" not in "".join((*words, *env, *env.values())).encode():
                    return Spec(language_named(language), words, env)
    return None
