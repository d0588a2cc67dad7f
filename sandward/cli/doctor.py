"""`sandward doctor`: tries each backend, and on it staging and limits, in real sandboxes."""

import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from sandward.wire.home import config_file, sandward_home
from sandward.wire.text import visible

_LIMITS = {"memory": "256MiB", "cpus": 1, "processes": 128}
# To replace one of the caller's folders, an overlay needs all that it asks of a file system.
_REPLACE_FOLDER = "mv folder moved && mkdir folder"


def doctor(arguments: Namespace) -> int:
    """Fails only if no backend works."""
    if sys.platform != "linux":
        print("sandboxes need Linux: run `make up`, or use a master on another machine")
        return 1
    from master_service.adapter.settings.local import local_admission

    offers = local_admission(sandward_home(), config_file()).offers()
    working = [_check(runtime.name, isolation.name.lower()) for runtime, isolation in offers]
    return 0 if any(working) else 1


def _check(backend: str, isolation: str) -> bool:
    from master_service.adapter.runtime.process.diagnosis import why_no_sandbox, why_no_staging

    name = backend if backend == isolation else f"{backend} ({isolation})"
    policy: dict[str, object] = {"backend": backend, "isolation": isolation}
    if error := _error_of(policy):
        _report(name, error)
        if backend == "process":
            _explain(why_no_sandbox())
        elif "does not answer" in error:
            _explain("the engine is out of reach: start it, and let this user open its socket")
        return False
    print(f"{name}: works (started a sandbox, and ran a command in it)")

    error = _error_of(policy | {"filesystem": {"staged": True}}, _REPLACE_FOLDER)
    _report("  staging", error)
    if error and backend == "process":
        _explain(why_no_staging())

    if _error_of(policy | {"limits": _LIMITS}):
        for limit, value in _LIMITS.items():  # A refusal names only the first, with its cause.
            _report(f"  limits.{limit}", _error_of(policy | {"limits": {limit: value}}))
    else:
        _report(f"  limits ({', '.join(_LIMITS)})", None)
    return True


def _error_of(policy: dict[str, object], script: str = "true") -> str | None:
    """In a process of its own: a one-shot sandbox must be made before gRPC has been used."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "policy.json")).write_text(json.dumps(policy))
        options = ["--policy", str(file), "--timeout", "30", "-c", script]
        if "filesystem" in policy:
            Path(scratch, "workspace/folder").mkdir(parents=True)
            options += ["--workspace", f"{scratch}/workspace"]
        done = subprocess.run(
            [sys.executable, "-I", "-m", "sandward.cli", "run", *options],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if done.returncode == 0:
        return None
    return done.stderr.strip().removeprefix("sandward: ") or f"the command exited with {done.returncode}"


def _report(subject: str, error: str | None) -> None:
    print(f"{subject}: does not work: {visible(error)}" if error else f"{subject}: works")


def _explain(cause: str | None) -> None:
    if cause:
        print(f"    because {visible(cause)}")
