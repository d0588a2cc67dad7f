"""Keeps a copy of the agent's code in the state folder, so that an agent outlives its installation.

An agent imports much of its code at first use, when the installation may have been upgraded or removed.
So sandboxes mount code/ID in its place: the agent's packages, and the Python if it isn't the system's.
Each sandbox's run folder holds a hard link to the copy's pin, so the pin's count of links tells whether a
copy is in use. A launch removes those that aren't.
"""

import contextlib
import functools
import hashlib
import logging
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from master_service.adapter.runtime.process.agent_code import (
    AGENT_IMPORTS,
    PYTHON_INSIDE,
    UNUSED_OF_PYTHON,
    AgentCode,
    agent_code,
    locations,
)
from master_service.domain.paths import AGENT_CODE
from sandward.wire.errors import Reason, Refusal

PIN = "code"
# Installers replace a file, which leaves a hard link as it was. But these may be a checkout's, and be edited.
_OWN_PACKAGES = ("agent_service", "sandward")
# Any process may add to these folders at any time.
_COMPILED = "/__pycache__/"
_MAX_SHARE_OF_FREE_ROOM = 0.1

_lock = threading.Lock()
logger = logging.getLogger(__name__)


def kept_code(run_folder: Path) -> AgentCode:
    """The code for the sandbox of HOME/run/INSTALLATION/SANDBOX, kept for as long as that folder."""
    root, pin = run_folder.parents[2].resolve() / "code", run_folder / PIN
    with _lock:
        if (copy := _copy_in(root)) and not (copy / PIN).exists():
            _copy_in.cache_clear()  # Someone has removed it.
            copy = _copy_in(root)
        pin.unlink(missing_ok=True)
        if copy:
            pin.hardlink_to(copy / PIN)
        for other in root.glob("*"):
            if other != copy and not ((other / PIN).exists() and (other / PIN).stat().st_nlink > 1):
                _remove(other)
    return _moved(agent_code(), copy) if copy else agent_code()


@functools.cache
def _copy_in(root: Path) -> Path | None:
    try:
        root.mkdir(exist_ok=True)
        files = _files()
        if not ((copy := root / _identity(files)) / PIN).exists():
            try:
                _fill(copy, files)
                if _identity(_files()) != copy.name:
                    raise Refusal(Reason.BACKEND_UNAVAILABLE, "Sandward's installation is being changed")
                (copy / PIN).touch()
            except BaseException:
                _remove(copy)
                raise
        return copy
    except OSError as error:
        problem = "the agent's code can't be kept in %s, so restart each sandbox after an upgrade: %s"
        logger.warning(problem, root, error)
        return None


def _remove(copy: Path) -> None:
    with contextlib.suppress(OSError):
        (copy / PIN).unlink()  # First, as it also says that the copy is whole.
    shutil.rmtree(copy, ignore_errors=True)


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


_Files = dict[str, tuple[str, os.stat_result]]


def _files() -> _Files:
    """By its place in a copy, each file's path and status."""
    return {
        place.removeprefix(f"{AGENT_CODE}/"): (path, status)
        for inside, source in _parts()
        for place, path, status in _walk(inside, source)
    }


def _parts() -> Iterator[tuple[str, str]]:
    """The files and folders that an agent may load: the place inside, and the path on the host."""
    code = agent_code()
    for location in (Path(each) for module in AGENT_IMPORTS for each in locations(module)):
        # A wheel's own shared libraries are in a folder beside its package.
        for path in (location, *location.parent.glob(f"{location.name}*.libs")):
            yield f"{code.places[str(location.parent)]}/{path.name}", str(path)
    if prefix := next((host for host, inside in code.places.items() if inside == PYTHON_INSIDE), None):
        yield code.argv[0], code.host_python[0]
        standard_library = Path(shutil.__file__).parent.name
        for pattern in (f"lib*/{standard_library}", "lib/*.so*", "lib64/*.so*"):
            for path in Path(prefix).glob(pattern):
                yield f"{PYTHON_INSIDE}/{path.relative_to(prefix)}", str(path)


def _walk(inside: str, path: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """Follows links, as what they lead to may be removed too."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return
    if not stat.S_ISDIR(status.st_mode):
        if _COMPILED not in inside or inside.endswith(".pyc"):  # Else Python is still writing it.
            yield inside, path, status
        return
    for name in os.listdir(path):
        if not (inside.startswith(PYTHON_INSIDE) and UNUSED_OF_PYTHON.fullmatch(name)):
            yield from _walk(f"{inside}/{name}", f"{path}/{name}")


def _identity(files: _Files) -> str:
    """No copy is used after a reboot, since a power cut may have left its files empty."""
    facts = sorted(
        (place, each.st_ino, each.st_size, each.st_mtime_ns)
        for place, (_, each) in files.items()
        if _COMPILED not in place
    )
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return hashlib.sha256(ascii((boot, facts)).encode()).hexdigest()[:16]


def _fill(copy: Path, files: _Files) -> None:
    _remove(copy)
    device, room = copy.parent.stat().st_dev, os.statvfs(copy.parent)
    if room.f_flag & os.ST_NOEXEC:
        raise OSError("its file system is mounted noexec")
    linked = {
        place
        for place, (_, status) in files.items()
        if (status.st_dev, status.st_uid) == (device, os.geteuid())
        and place.split("/")[1] not in _OWN_PACKAGES
    }
    needed = sum(status.st_size for place, (_, status) in files.items() if place not in linked)
    if needed > _MAX_SHARE_OF_FREE_ROOM * room.f_bavail * room.f_frsize:
        raise OSError(f"{needed // 2**20} MiB is more than a tenth of the free room")

    @functools.cache
    def make_folder(folder: str) -> None:
        if folder != str(copy):
            make_folder(os.path.dirname(folder))
        os.mkdir(folder)
        os.chmod(folder, 0o755)  # An agent may be another user, whatever the master's umask.

    for place, (path, _) in files.items():
        make_folder(os.path.dirname(target := f"{copy}/{place}"))
        if place in linked:
            with contextlib.suppress(OSError):  # One file system may be mounted twice, or have no links.
                os.link(os.path.realpath(path) if os.path.islink(path) else path, target)
                continue
        shutil.copy2(path, target)  # With its time, which a compiled file is checked against.
