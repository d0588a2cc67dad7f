"""Copies files and folders between this machine and a sandbox, whose names and links are not trusted.

A folder's copy takes the destination's name. A file goes into the destination if that is a folder.
A folder crosses as an archive, or entry by entry if the agent or the gateway is too old for that.
"""

import contextlib
import io
import os
import posixpath
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Protocol, TypeAlias

from sandward.agent.v1.file_pb2 import FileInfo, ReadFolderResponse
from sandward.client.errors import NotFoundError, PermissionDeniedError, SandwardError
from sandward.wire import archives as tar
from sandward.wire.text import whole

# Told the bytes copied so far, and the total.
Progress: TypeAlias = Callable[[int, int], object]

# Well within what one archive may hold, though it repeats the folders above its first entry.
_BATCH_ENTRIES, _BATCH_NAME_CHARACTERS = 8000, 2**20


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


class RemoteArchives(Protocol):
    async def are_known(self) -> bool: ...

    def read(self, path: str) -> AsyncGenerator[ReadFolderResponse, None]: ...

    async def write(self, path: str, chunks: Iterator[bytes]) -> None: ...


class _Entry(NamedTuple):
    """Something to upload. Its name is relative to the folder, or empty for the folder itself."""

    path: str
    name: str
    status: os.stat_result
    link_target: str = ""

    @property
    def mode(self) -> int:
        owners = stat.S_IRWXU if stat.S_ISDIR(self.status.st_mode) else stat.S_IRUSR | stat.S_IWUSR
        return self.status.st_mode & 0o777 | owners


class Meter:
    def __init__(self, progress: Progress | None) -> None:
        self.total = 0
        self._done = 0
        self._progress = progress

    def add(self, size: int) -> None:
        self._done += size
        if self._progress:
            self._progress(self._done, self.total)


async def upload(
    files: RemoteFiles, archives: RemoteArchives, local: Path, remote: str, meter: Meter
) -> list[str]:
    root = _Entry(str(local), "", local.stat())
    if not local.is_dir():
        with contextlib.suppress(NotFoundError):
            if remote.endswith("/") or (await files.stat(remote)).type == FileInfo.TYPE_DIRECTORY:
                remote = posixpath.join(remote, local.name)
        if remote != whole(remote):
            return [f"{local}: its name or target is not UTF-8"]
        meter.total = root.status.st_size if stat.S_ISREG(root.status.st_mode) else 0
        await _send(files, root, remote, meter)
        return []

    entries, left_out = [root], []
    for entry in _walk(root):
        if (names := entry.name + entry.link_target) != whole(names):
            left_out.append(f"{entry.path}: its name or target is not UTF-8")
        elif stat.S_IFMT(entry.status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            left_out.append(f"{entry.path}: not a file, a folder or a link")
        else:
            entries.append(entry)
    meter.total = sum(entry.status.st_size for entry in entries if stat.S_ISREG(entry.status.st_mode))
    if await archives.are_known():
        for batch in _batches(entries):
            await archives.write(remote, tar.chunks(_pieces(batch, meter)))
    else:
        for entry in entries:
            await _send(files, entry, posixpath.join(remote, entry.name), meter)
    return left_out


async def download(
    files: RemoteFiles, archives: RemoteArchives, remote: str, local: str | Path, meter: Meter
) -> list[str]:
    root, folder = await files.stat(remote), Path(local)
    if root.type != FileInfo.TYPE_DIRECTORY:
        into = folder.is_dir() or str(local).endswith("/")
        if not into and (folder.is_symlink() or (folder.exists() and not folder.is_file())):
            # It would take the place of /dev/stdout, or be written through a link that the workload made.
            raise SandwardError(f"{local} is a link, a pipe or a device, so nothing was written")
        meter.total = root.size
        await _fetch(files, remote, root, folder / PurePosixPath(remote).name if into else folder, meter)
        return []

    if root.locked:
        await files.list_folder(remote, recursive=False)  # Raises, before anything is made here.
    folder.mkdir(root.mode & 0o777 | stat.S_IRWXU, parents=True, exist_ok=True)
    if await archives.are_known():
        return await _unpack(archives, root, remote, folder.resolve(), meter)
    return await _fetch_each(files, root, remote, folder.resolve(), meter)


def _walk(folder: _Entry) -> Iterator[_Entry]:
    for name in sorted(os.listdir(folder.path)):
        path = os.path.join(folder.path, name)
        status = os.lstat(path)
        target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
        yield (entry := _Entry(path, posixpath.join(folder.name, name), status, target))
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(entry)


def _batches(entries: list[_Entry]) -> Iterator[list[_Entry]]:
    start = characters = 0
    for end, entry in enumerate(entries, 1):
        characters += len(entry.name) + len(entry.link_target)
        if end in (len(entries), start + _BATCH_ENTRIES) or characters > _BATCH_NAME_CHARACTERS:
            yield entries[start:end]
            start, characters = end, 0


def _pieces(entries: list[_Entry], meter: Meter) -> Iterator[bytes]:
    for entry in entries:
        if not stat.S_ISREG(entry.status.st_mode):
            yield tar.header(entry.name or ".", entry.mode, link_target=entry.link_target)
            continue
        with io.FileIO(os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            size = uncounted = os.fstat(file.fileno()).st_size
            yield tar.header(entry.name, entry.mode, size=size)
            for piece in tar.content(file, size, entry.path):
                yield piece
                if uncounted > 0:  # The rest is padding.
                    meter.add(len(piece))
                    uncounted -= len(piece)


async def _send(files: RemoteFiles, entry: _Entry, destination: str, meter: Meter) -> None:
    if stat.S_ISDIR(entry.status.st_mode):
        await files.make_folder(destination, mode=entry.mode)
    elif entry.link_target:
        await files.make_link(destination, entry.link_target)
    else:
        with Path(entry.path).open("rb") as source:
            await files.write(destination, source, mode=entry.mode, on_bytes=meter.add)


async def _unpack(
    archives: RemoteArchives, root: FileInfo, remote: str, folder: Path, meter: Meter
) -> list[str]:
    unpacker, left_out, links = tar.Unpacker(), list[str](), {}
    file: IO[bytes] = io.BytesIO()  # Content comes only after a file's header.
    with contextlib.ExitStack() as until_whole:
        async with contextlib.aclosing(archives.read(remote)) as parts:
            async for part in parts:
                meter.total = meter.total or part.total_size
                left_out += part.left_out
                try:
                    items = list(unpacker.feed(part.data))
                except ValueError as problem:
                    raise SandwardError(f"the sandbox's archive of {remote} {problem}") from None
                for item in items:
                    if isinstance(item, bytes):
                        meter.add(file.write(item))
                        continue
                    until_whole.close()
                    path = _place(folder, item.name)
                    if item.isdir():
                        path.mkdir(item.mode & 0o777 | stat.S_IRWXU, exist_ok=True)
                    elif item.issym():
                        links[path] = FileInfo(
                            path=posixpath.join(root.path, item.name), link_target=item.linkname
                        )
                    else:
                        file = until_whole.enter_context(_draft(path, item.mode))
        if not unpacker.ended:
            raise SandwardError(f"the sandbox's archive of {remote} is cut short")
    return left_out + _make_links(folder, links)


async def _fetch_each(
    files: RemoteFiles, root: FileInfo, remote: str, folder: Path, meter: Meter
) -> list[str]:
    entries = await files.list_folder(remote, recursive=True)
    meter.total = sum(info.size for info in entries if info.type == FileInfo.TYPE_FILE)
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


def _place(folder: Path, relative: str) -> Path:
    path = folder / relative
    if ".." in path.parts or Path(os.path.realpath(path.parent)) != path.parent:
        raise SandwardError(f"{relative!r} would be written through a link, or outside {folder}")
    return path


async def _fetch(files: RemoteFiles, remote: str, info: FileInfo, path: Path, meter: Meter) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _draft(path, info.mode) as file:
        async for chunk in files.stream(remote):
            meter.add(file.write(chunk))


@contextlib.contextmanager
def _draft(path: Path, mode: int) -> Iterator[IO[bytes]]:
    """A file that takes the path once it is whole."""
    draft = os.path.join(os.path.dirname(path), f".sandward-{os.urandom(8).hex()}")
    fd = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR)
    try:
        with io.BufferedWriter(io.FileIO(fd, "w")) as file:
            yield file
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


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
