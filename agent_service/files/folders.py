"""A whole folder in or out, as one archive. The agent imports this only when one is sent or asked for.

An upload's contents wait in one nameless file until the gate has passed it, so a broken or refused one
leaves nothing.
"""

import contextlib
import errno
import hashlib
import io
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from tarfile import TarInfo

from agent_service.actions.action import Kind
from agent_service.actions.path_text import as_text
from agent_service.files import listing, paths
from agent_service.files.changes import ROOT_SCOPE, FileChange, make_folder, make_link
from agent_service.files.draft import Draft, draft_name, replaceable_mode
from agent_service.gate.judge import Judge
from agent_service.gate.values import from_outside
from sandward.agent.v1.file_pb2 import FileInfo, ReadFolderResponse
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.wire import archives, fields
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.text import visible, whole

_COPY_BYTES = 2**20
_MAX_NAME_BYTES = 4 * 2**20
_SHOWN_CHARACTERS = 32 * 1024
_LEFT_OUT_PER_MESSAGE = 100


@dataclass(frozen=True, slots=True)
class _Entry:
    type: FileInfo.Type.ValueType
    mode: int
    link_target: str = ""
    # Where a file's content waits.
    offset: int = 0
    length: int = 0


_IMPLIED_FOLDER = _Entry(FileInfo.TYPE_DIRECTORY, 0o755)


class WriteFolder(FileChange):
    kind = Kind.KIND_WRITE_FILE

    def __init__(self, path: str) -> None:
        super().__init__("write folder", path)
        try:
            self._contents = Draft(os.path.join(path, draft_name()), mode=None)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES, errno.ENOTDIR):
                raise
            self._contents = Draft(os.path.join("/tmp", draft_name()), mode=None)  # A part may be writable.
        self._unpacker = archives.Unpacker()
        self._length = self._name_bytes = 0
        # By name while it arrives, and then by resolved path. A folder comes before what it holds.
        self._entries = {"": _IMPLIED_FOLDER}
        # What was there when the gate last looked. Nothing else is replaced.
        self._replaced: set[str] = set()

    def write(self, data: bytes) -> None:
        """Take the next part of the archive."""
        try:
            for item in self._unpacker.feed(data):
                if isinstance(item, TarInfo):
                    self._add(item.name, self._entry(item))
                else:
                    self._contents.write(item)
        except UnicodeError:
            raise field_refusal("data", "has a name that is not UTF-8") from None
        except ValueError as problem:
            raise field_refusal("data", str(problem)) from None

    def finish(self) -> None:
        """Find where each entry goes. As in WriteFile, a link that is there already is followed."""
        if not self._unpacker.ended:
            raise Refusal(Reason.UPLOAD_INCOMPLETE, "the archive is cut short, so nothing was written")
        places: dict[str, str] = {}
        for name, entry in self._entries.items():
            parent, _, last = name.rpartition("/")
            path = os.path.join(places[parent], last) if name else self.path
            fields.path("data", as_text(path))
            if entry.type == FileInfo.TYPE_DIRECTORY or (os.path.islink(path) and not entry.link_target):
                path = paths.resolve("data", path)
            places[name] = path
        self._entries = {places[name]: entry for name, entry in self._entries.items()}
        self.summary += f" ({len(places) - 1} entries)"

    def size(self) -> int:
        return len(self._entries) * len(self.path) + self._name_bytes

    def as_held(self) -> HeldAction:
        names = "".join(f"\n{visible(as_text(path))}" for path in sorted(self._replaced))
        if len(names) > _SHOWN_CHARACTERS:
            shown, digest = names[:_SHOWN_CHARACTERS].rpartition("\n")[0], hashlib.sha256(names.encode())
            more = len(self._replaced) - shown.count("\n")
            names = f"{shown}\nand {more} more; the whole list has SHA-256 {digest.hexdigest()}"
        return HeldAction(
            command=f"{self.summary}, {self._contents.describe()}" + (names and f"\nreplacing:{names}")
        )

    def release(self) -> None:
        self._contents.discard()
        self._entries, self._replaced = {}, set()

    def _entry(self, member: TarInfo) -> _Entry:
        mode = member.mode & 0o777
        if member.isdir():
            return _Entry(FileInfo.TYPE_DIRECTORY, mode | stat.S_IRWXU)
        if member.issym():
            return _Entry(FileInfo.TYPE_SYMLINK, mode, fields.path("data", member.linkname))
        if member.islnk():
            original = self._entries.get(archives.relative_name(member.linkname), _IMPLIED_FOLDER)
            if original.type == FileInfo.TYPE_DIRECTORY:
                raise ValueError(f"holds {member.name!r}, a hard link to no earlier file")
            return original
        self._length += member.size
        return _Entry(FileInfo.TYPE_FILE, mode, offset=self._length - member.size, length=member.size)

    def _add(self, name: str, entry: _Entry) -> None:
        parts = name.split("/")
        for depth in range(1, len(parts) + 1):
            prefix, wanted = "/".join(parts[:depth]), entry if depth == len(parts) else _IMPLIED_FOLDER
            if prefix not in self._entries:
                self._name_bytes += len(prefix) + len(wanted.link_target)
            if self._entries.setdefault(prefix, wanted).type != wanted.type:
                raise ValueError(f"holds {prefix!r} as two kinds of entry")
            if len(self._entries) > archives.MAX_ENTRIES + 1 or self._name_bytes > _MAX_NAME_BYTES:
                raise ValueError(
                    f"holds over {archives.MAX_ENTRIES} entries, or {_MAX_NAME_BYTES} bytes of names"
                )
        self._entries[name] = entry

    def _submit(self, judge: Judge, path: str) -> None:
        files = (each for each, entry in self._entries.items() if entry.type != FileInfo.TYPE_DIRECTORY)
        self._replaced = set(filter(os.path.lexists, files))
        judged_folders = set()
        for place, entry in self._entries.items():
            word = from_outside(place)
            if entry.type == FileInfo.TYPE_DIRECTORY:
                if place == self.path or not os.path.lexists(place):
                    judge.effects.create("write", word, ROOT_SCOPE)
            # Of the new files in one folder, any stands for all.
            elif place in self._replaced or os.path.dirname(place) not in judged_folders:
                judge.effects.replace("write", word, ROOT_SCOPE, follow=False)
                if place not in self._replaced:
                    judged_folders.add(os.path.dirname(place))

    def _change(self) -> FileInfo:
        try:
            self._place_all(self._contents.descriptor())
        finally:
            # Where the contents have a name, its removal changes a folder. After the action, that would
            # pass for the host's doing.
            self._contents.discard()
        return paths.describe(self.path)

    def _place_all(self, contents: int) -> None:
        others = []
        for path, entry in self._entries.items():
            if entry.type == FileInfo.TYPE_DIRECTORY:
                with paths.explained(path):
                    make_folder(path, entry.mode)
            else:
                others.append((path, entry))
        # Last first, so that the waiting contents can shrink as the files grow.
        for path, entry in sorted(others, key=lambda pair: -(pair[1].offset + pair[1].length)):
            with paths.explained(path):
                if self._length - (entry.offset + entry.length) > _COPY_BYTES:
                    self._length = entry.offset + entry.length
                    os.ftruncate(contents, self._length)
                self._place(path, entry, contents)

    def _place(self, path: str, entry: _Entry, contents: int) -> None:
        if path not in self._replaced and os.path.lexists(path):
            raise Refusal(Reason.FILE_EXISTS, f"{path}: appeared during the upload, and was not replaced")
        end = entry.offset + entry.length
        pieces = (
            os.pread(contents, min(_COPY_BYTES, end - at), at) for at in range(entry.offset, end, _COPY_BYTES)
        )
        if entry.link_target:
            make_link(path, entry.link_target)
            return
        if path in self._replaced:
            replaceable_mode(path)
        _write(path, entry.mode, pieces)


def _write(path: str, mode: int, pieces: Iterator[bytes]) -> None:
    """Unlike a Draft, it doesn't wait for the disk, which would take most of an upload's time."""
    with paths.parent_of(path, create=True) as (folder, name):
        draft = draft_name()
        fd = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600, dir_fd=folder)
        try:
            with io.BufferedWriter(io.FileIO(fd, "w")) as file:
                file.writelines(pieces)
                os.fchmod(fd, mode)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise


def read_folder(root: str) -> Iterator[ReadFolderResponse]:
    """Each step blocks."""
    left_out: list[str] = []
    sizes = (info.size for _, info in listing.walk(root, recursive=True) if info.type == FileInfo.TYPE_FILE)
    yield ReadFolderResponse(total_size=min(sum(sizes), 2**63 - 1))
    for chunk in archives.chunks(_pieces(root, left_out)):
        yield ReadFolderResponse(data=chunk)
        while left_out:
            yield ReadFolderResponse(left_out=left_out[:_LEFT_OUT_PER_MESSAGE])
            del left_out[:_LEFT_OUT_PER_MESSAGE]


def _pieces(root: str, left_out: list[str]) -> Iterator[bytes]:
    for name, info in listing.walk(root, recursive=True):
        time = info.modify_time.seconds
        if name != whole(name):
            left_out.append(f"{info.path}: its name is not UTF-8")
        elif info.type == FileInfo.TYPE_OTHER:
            left_out.append(f"{info.path}: not a file, a folder or a link")
        elif info.type != FileInfo.TYPE_FILE:
            yield archives.header(name, info.mode, link_target=info.link_target, time=time)
            if info.locked:
                left_out.append(f"{info.path}: the contents of a folder that can't be read")
        else:
            try:
                fd = paths.open_regular(os.path.join(root, name))
            except (FileNotFoundError, PermissionError) as error:
                left_out.append(f"{info.path}: {error.strerror}")
                continue
            with io.FileIO(fd) as file:
                size = os.fstat(fd).st_size
                yield archives.header(name, info.mode, size=size, time=time)
                yield from archives.content(file, size, info.path, left_out)
