"""Copies files and folders between this machine and a sandbox, whose names and links are not trusted.

A folder's copy takes the destination's name. A file goes into the destination if that is a folder.
"""

import contextlib
import os
import posixpath
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Protocol, TypeAlias

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.client.errors import NotFoundError, PermissionDeniedError, SandwardError
from sandward.wire.text import whole

# Told the bytes copied so far, and the total.
Progress: TypeAlias = Callable[[int, int], object]


class RemoteFiles(Protocol):
    """What a copy needs of a sandbox's files."""

    async def stat(self, path: str) -> FileInfo: ...

    async def list_folder(self, path: str, *, recursive: bool) -> list[FileInfo]: ...

    def stream(self, path: str) -> AsyncIterator[bytes]: ...

    async def write(
        self, path: str, content: IO[bytes], *, mode: int, on_bytes: Callable[[int], object]
    ) -> FileInfo: ...

    async def make_folder(self, path: str, *, mode: int) -> None: ...

    async def make_link(self, path: str, target: str) -> None: ...


class Meter:
    def __init__(self, progress: Progress | None) -> None:
        self.total = 0
        self._done = 0
        self._progress = progress

    def add(self, size: int) -> None:
        self._done += size
        if self._progress:
            self._progress(self._done, self.total)


async def upload(files: RemoteFiles, local: Path, remote: str, meter: Meter) -> list[str]:
    if local.is_dir():
        entries = [
            (path, posixpath.join(remote, path.relative_to(local)), path.lstat()) for path in _walk(local)
        ]
        await files.make_folder(remote, mode=local.stat().st_mode & 0o777 | stat.S_IRWXU)
    else:
        with contextlib.suppress(NotFoundError):
            if remote.endswith("/") or (await files.stat(remote)).type == FileInfo.TYPE_DIRECTORY:
                remote = posixpath.join(remote, local.name)
        entries = [(local, remote, local.stat())]
    meter.total = sum(status.st_size for _, _, status in entries if stat.S_ISREG(status.st_mode))
    left_out = []
    for path, destination, status in entries:
        names = destination + (os.readlink(path) if stat.S_ISLNK(status.st_mode) else "")
        if names != whole(names):
            left_out.append(f"{path}: its name or target is not UTF-8")
        elif stat.S_ISDIR(status.st_mode):
            await files.make_folder(destination, mode=status.st_mode & 0o777 | stat.S_IRWXU)
        elif stat.S_ISLNK(status.st_mode):
            await files.make_link(destination, os.readlink(path))
        elif stat.S_ISREG(status.st_mode) or path == local:
            with path.open("rb") as source:
                mode = status.st_mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR
                await files.write(destination, source, mode=mode, on_bytes=meter.add)
        else:
            left_out.append(f"{path}: not a file, a folder or a link")
    return left_out


async def download(files: RemoteFiles, remote: str, local: str | Path, meter: Meter) -> list[str]:
    root, folder = await files.stat(remote), Path(local)
    if root.type != FileInfo.TYPE_DIRECTORY:
        into = folder.is_dir() or str(local).endswith("/")
        if not into and (folder.is_symlink() or (folder.exists() and not folder.is_file())):
            # It would take the place of /dev/stdout, or be written through a link that the workload made.
            raise SandwardError(f"{local} is a link, a pipe or a device, so nothing was written")
        meter.total = root.size
        await _fetch(files, remote, root, folder / PurePosixPath(remote).name if into else folder, meter)
        return []

    entries = await files.list_folder(remote, recursive=True)
    meter.total = sum(info.size for info in entries if info.type == FileInfo.TYPE_FILE)
    folder.mkdir(root.mode & 0o777 | stat.S_IRWXU, parents=True, exist_ok=True)
    folder = folder.resolve()
    left_out, links = [], {}
    for info in entries:
        path = _place(folder, posixpath.relpath(info.path, root.path))
        if info.type == FileInfo.TYPE_DIRECTORY:
            path.mkdir(info.mode & 0o777 | stat.S_IRWXU, exist_ok=True)
            if info.locked:
                left_out.append(f"{info.path}: the contents of a folder that can't be read")
        elif info.type == FileInfo.TYPE_SYMLINK:
            links[path] = info
        elif info.type != FileInfo.TYPE_FILE:
            left_out.append(f"{info.path}: not a file, a folder or a link")
        else:
            try:
                await _fetch(files, info.path, info, path, meter)
            except (NotFoundError, PermissionDeniedError) as error:
                left_out.append(f"{info.path}: its name is not UTF-8" if "\\x" in info.path else str(error))
    return left_out + _make_links(folder, links)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def _place(folder: Path, relative: str) -> Path:
    path = folder / relative
    if ".." in path.parts or Path(os.path.realpath(path.parent)) != path.parent:
        raise SandwardError(f"{relative!r} would be written through a link, or outside {folder}")
    return path


async def _fetch(files: RemoteFiles, remote: str, info: FileInfo, path: Path, meter: Meter) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".sandward-") as scratch:
        draft = Path(scratch, "draft")
        draft.touch(mode=info.mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR)
        with draft.open("wb") as file:
            async for chunk in files.stream(remote):
                meter.add(file.write(chunk))
        draft.replace(path)


def _make_links(folder: Path, links: dict[Path, FileInfo]) -> list[str]:
    """Made last, so that nothing is written through one, and only if they stay inside the folder."""
    left_out = []
    for path, info in links.items():
        # Once past its leading "..", a target only descends, so no chain of such links climbs further.
        parts = PurePosixPath(info.link_target).parts
        climbs = parts.count("..")
        inside = set(parts[:climbs]) <= {".."} and climbs < len(path.relative_to(folder).parts)
        if info.link_target.startswith("/") or not inside:
            left_out.append(f"{info.path}: a link that leads out of the folder, to {info.link_target}")
        else:
            _place(folder, str(path.relative_to(folder))).unlink(missing_ok=True)
            path.symlink_to(info.link_target)
    return left_out
