"""The part of the host's /etc that tells nothing of the host, kept as a copy that sandboxes mount.

A file is in it if anyone may read it, a package owns it, and it still has the digest that it came with:
so it can't hold what someone put there. A link is in it if it leads into /usr, or to such a file. The copy is
brought up to date in place, so a running sandbox keeps its mount.
"""

import contextlib
import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from master_service.adapter.runtime.process.packages import DATABASES, packaged_digests
from master_service.domain.paths import folders_above, within

_MAX_FILE_BYTES = 2**20
# By the length of a digest in hex.
_ALGORITHMS = {32: "md5", 64: "sha256"}
# A link's target, or a file's mode and content.
_Entry = str | tuple[int, bytes]


def public_config(folder: Path, left_out: frozenset[str], root: Path = Path("/")) -> Path:
    """`left_out` has paths below /etc that sandboxes get in another way."""
    copy, stamp, state = folder / "etc", folder / "stamp", f"{_state_of(root)} {sorted(left_out)}"

    def is_current() -> bool:
        return copy.is_dir() and stamp.exists() and stamp.read_text() == state

    if is_current():
        return copy
    folder.mkdir(0o700, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_current():
            _update(copy, _public_entries(root, left_out))
            stamp.write_text(state)
    return copy


def _state_of(root: Path) -> str:
    """With the boot, as a power cut may have left the copy's files empty."""
    times = [(root / each).stat().st_mtime_ns for each in ("etc", *DATABASES) if (root / each).exists()]
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {times}"


def _public_entries(root: Path, left_out: frozenset[str]) -> dict[str, _Entry]:
    digests, links = packaged_digests(root), {}
    entries: dict[str, _Entry] = {}
    # With text for paths, as `sandward run` may wait for this, and pathlib would take most of its time.
    top = str(root).rstrip("/")
    for name, status in _open_to_all(f"{top}/etc", "", left_out):
        path = f"{top}/etc/{name}"
        if stat.S_ISLNK(status.st_mode):
            links[name] = os.path.realpath(path).removeprefix(top)
        elif name in digests and stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_FILE_BYTES:
            with contextlib.suppress(OSError), open(path, "rb", 0) as file:
                content, algorithm = file.readall(), _ALGORITHMS[len(digests[name])]
                if hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == digests[name]:
                    entries[name] = (status.st_mode & 0o755, content)
    files = {f"/etc/{name}" for name in entries}
    return entries | {
        name: target for name, target in links.items() if within(target, "/usr") or target in files
    }


def _open_to_all(etc: str, prefix: str, left_out: frozenset[str]) -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(f"{etc}/{prefix}"):
        with contextlib.suppress(OSError):  # It has gone this moment.
            name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
            if name in left_out or not status.st_mode & stat.S_IROTH:
                continue
            if not stat.S_ISDIR(status.st_mode):
                yield name, status
            elif status.st_mode & stat.S_IXOTH:
                yield from _open_to_all(etc, f"{name}/", left_out)


def _update(copy: Path, entries: dict[str, _Entry]) -> None:
    folders = {".", *(above for name in entries for above in folders_above(name))}
    is_new = not copy.exists()
    for above, subfolders, files in os.walk(copy, topdown=False):
        for path in (Path(above, each) for each in (*files, *subfolders)):
            is_folder = stat.S_ISDIR(path.lstat().st_mode)
            if str(path.relative_to(copy)) not in (folders if is_folder else entries):
                (path.rmdir if is_folder else path.unlink)()
    for folder in (str(copy), *(f"{copy}/{name}" for name in sorted(folders - {"."}))):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
        os.chmod(folder, 0o755)  # The workload may be another user, whatever the master's umask.
    draft = copy.with_name("draft")
    for name, entry in entries.items():
        if is_new:
            _write(f"{copy}/{name}", entry)
        # Replacing one needlessly would take off the mask that a running sandbox has on it.
        elif _entry_at(copy / name) != entry:
            draft.unlink(missing_ok=True)
            _write(str(draft), entry)
            draft.replace(copy / name)


def _write(path: str, entry: _Entry) -> None:
    if isinstance(entry, str):
        os.symlink(entry, path)
        return
    with open(path, "wb") as file:
        file.write(entry[1])
        os.fchmod(file.fileno(), entry[0])


def _entry_at(path: Path) -> _Entry | None:
    if path.is_symlink():
        return os.readlink(path)
    return (path.stat().st_mode & 0o777, path.read_bytes()) if path.is_file() else None
