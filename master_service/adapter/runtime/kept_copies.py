"""Keeps a copy of some of this installation's files in the state folder, for as long as a sandbox has it.

Each sandbox's run folder holds a hard link to the copy's pin, so the pin's count of links tells whether a
copy is in use; and a process that launches from a copy holds a lock on its pin. A launch removes the other
copies.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from master_service.adapter.host.locks import locked
from master_service.adapter.runtime.agent_code import UNUSED_OF_PYTHON
from sandward.wire.errors import Reason, Refusal

PIN = "code"
# Installers replace a file, which leaves a hard link as it was. But these may be a checkout's, and be edited.
_OWN_PACKAGES = ("agent_service", "sandward")
# Any process may add to these folders at any time.
_COMPILED = "/__pycache__/"
_MAX_SHARE_OF_FREE_ROOM = 0.1

# By its place in a copy, each file's path and status.
Files: TypeAlias = dict[str, tuple[str, os.stat_result]]

_lock = threading.Lock()


class Part(NamedTuple):
    """A file or a folder."""

    place: str
    path: str
    is_pythons: bool = False


class Recipe(NamedTuple):
    parts: Callable[[], Iterable[Part]]
    # Adds to a copy that has its parts.
    finish: Callable[[Path], None] = lambda copy: None


def kept_copy(root: Path, recipe: Recipe, run_folder: Path | None) -> Path:
    """In `root`, for as long as that run folder, or with none, this process. Raises OSError."""
    with _lock:
        if not ((copy := _copy_in(root, recipe)) / PIN).exists():
            _copy_in.cache_clear()  # Someone has removed it.
            copy = _copy_in(root, recipe)
        if run_folder:
            (run_folder / PIN).unlink(missing_ok=True)
            (run_folder / PIN).hardlink_to(copy / PIN)
        if others := [each for each in root.glob("*") if each != copy]:
            with locked(root):
                for other in others:
                    _remove_if_unused(other)
    return copy


def files_of(parts: Iterable[Part]) -> Files:
    return {place: (path, status) for part in parts for place, path, status in _walk(*part)}


@functools.cache
def _copy_in(root: Path, recipe: Recipe) -> Path:
    root.mkdir(exist_ok=True)
    files = files_of(recipe.parts())
    with locked(root):
        if not ((copy := root / _identity(files)) / PIN).exists():
            try:
                _fill(copy, files)
                recipe.finish(copy)
                if _identity(files_of(recipe.parts())) != copy.name:
                    raise Refusal(Reason.BACKEND_UNAVAILABLE, "Sandward's installation is being changed")
                (copy / PIN).touch()
            except BaseException:
                _remove(copy)
                raise
        fcntl.flock(os.open(copy / PIN, os.O_RDONLY), fcntl.LOCK_SH)
    return copy


def _remove_if_unused(copy: Path) -> None:
    try:
        with locked(copy / PIN, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if (copy / PIN).stat().st_nlink == 1:
                _remove(copy)
    except FileNotFoundError:
        _remove(copy)
    except BlockingIOError:
        pass


def _remove(copy: Path) -> None:
    with contextlib.suppress(OSError):
        (copy / PIN).unlink()  # First, as it also says that the copy is whole.
    shutil.rmtree(copy, ignore_errors=True)


def _walk(place: str, path: str, is_pythons: bool) -> Iterator[tuple[str, str, os.stat_result]]:
    """Follows links, as what they lead to may be removed too."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return
    if not stat.S_ISDIR(status.st_mode):
        if _COMPILED not in place or place.endswith(".pyc"):  # Else Python is still writing it.
            yield place, path, status
        return
    for name in os.listdir(path):
        if not (is_pythons and UNUSED_OF_PYTHON.fullmatch(name)):
            yield from _walk(f"{place}/{name}", f"{path}/{name}", is_pythons)


def _identity(files: Files) -> str:
    """No copy is used after a reboot, since a power cut may have left its files empty."""
    facts = sorted(
        (place, each.st_ino, each.st_size, each.st_mtime_ns)
        for place, (_, each) in files.items()
        if _COMPILED not in place
    )
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return hashlib.sha256(ascii((boot, facts)).encode()).hexdigest()[:16]


def _fill(copy: Path, files: Files) -> None:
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
    write_files(copy, files, linked)


def write_files(copy: Path, files: Files, linked: set[str]) -> None:
    """Into a new folder. Those that are `linked` are hard links where they can be."""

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
