"""Folders that callers watch. The agent keeps the events until they are read, so a caller needs no stream."""

import asyncio
import collections
import contextlib
import os
import re
import stat
from collections.abc import Iterator

from agent_service.actions.path_text import as_text
from agent_service.confine import inotify
from agent_service.files import paths
from sandward.agent.v1.file_pb2 import FileEvent, ReadWatchResponse
from sandward.wire.errors import Reason, Refusal

_KINDS = {
    inotify.CREATE: FileEvent.KIND_CREATED,
    inotify.MOVED_TO: FileEvent.KIND_CREATED,
    inotify.MODIFY: FileEvent.KIND_WRITTEN,
    inotify.DELETE: FileEvent.KIND_DELETED,
    inotify.MOVED_FROM: FileEvent.KIND_MOVED_AWAY,
    inotify.ATTRIB: FileEvent.KIND_ATTRIBUTES_CHANGED,
}
_DRAFT = re.compile(r"\.sandward-[0-9a-f]{16}")
# The kernel's word for a draft that has no name yet.
_NAMELESS = re.compile("#[0-9]+")
_MAX_WATCHES, _MAX_FOLDERS, _KEPT_BYTES, _IDLE_SECONDS = 16, 10_000, 2**21, 600


class Watch:
    def __init__(self, root: str, *, recursive: bool) -> None:
        self._root, self._recursive = root, recursive
        self._loop = asyncio.get_running_loop()
        self._fd = inotify.new_instance()
        # By watch descriptor: the path below the root.
        self._folders: dict[int, str] = {}
        # Those that the next reader has not passed, the first of which has the number `_first`.
        self._events: collections.deque[FileEvent] = collections.deque()
        self._first = self._read_to = self._bytes = 0
        self._lost = False
        self._draft_moved = 0
        self._news = asyncio.Event()

    async def start(self) -> None:
        try:
            await asyncio.to_thread(lambda: [*self._add("")])
        except Exception:
            os.close(self._fd)
            raise
        self._loop.add_reader(self._fd, self._take)

    def close(self) -> None:
        self._loop.remove_reader(self._fd)
        os.close(self._fd)
        self._news.set()

    async def read(self, after: int | None, seconds: float) -> ReadWatchResponse:
        """With no `after`, from where the last read ended."""
        self._take()
        start = self._read_to if after is None else after
        while self._events and self._first < start:
            self._drop_first()
        if not (self._events or self._lost):
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._news.wait()
        lost, self._lost = self._lost or start < self._first, False
        self._read_to = self._first + len(self._events)
        return ReadWatchResponse(events=self._events, cursor=str(self._read_to), lost=lost)

    def _add(self, below: str) -> Iterator[str]:
        """Gives what it finds there, which may have come before the watch did."""
        pending = [below]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(
                *(FileNotFoundError, NotADirectoryError, PermissionError) * bool(folder)
            ):
                fd = paths.open_resolved(os.path.join(self._root, folder).rstrip("/") or "/", os.O_DIRECTORY)
                try:
                    if len(self._folders) >= _MAX_FOLDERS:
                        raise Refusal(
                            Reason.TOO_MANY_CHANGES, f"a watch covers at most {_MAX_FOLDERS} folders"
                        )
                    mask = sum(_KINDS) | inotify.SKIP_UNLINKED
                    self._folders[inotify.add_watch(self._fd, fd, mask)] = folder
                    for name in os.listdir(fd) if self._recursive else ():
                        yield (path := os.path.join(folder, name))
                        if (
                            stat.S_ISDIR(os.lstat(name, dir_fd=fd).st_mode)
                            and os.path.join(self._root, path) != "/proc"
                        ):
                            pending.append(path)
                finally:
                    os.close(fd)

    def _take(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for event in inotify.read_events(self._fd):
                try:
                    self._translate(*event)
                except (OSError, Refusal):
                    self._lost = True
                    self._news.set()

    def _translate(self, watch: int, mask: int, cookie: int, name: str) -> None:
        if mask & inotify.OVERFLOW:
            raise OSError
        if mask & inotify.IGNORED:
            self._folders.pop(watch, None)
        if not name or watch not in self._folders or (mask & inotify.ATTRIB and _NAMELESS.fullmatch(name)):
            return
        if _DRAFT.fullmatch(name):
            self._draft_moved = cookie
            return
        path = os.path.join(self._folders[watch], name)
        self._note(path, _KINDS[mask & sum(_KINDS)])
        if cookie and cookie == self._draft_moved:  # A file call has put a whole file in its place.
            self._note(path, FileEvent.KIND_ATTRIBUTES_CHANGED)  # It has set the mode and the times too.
            self._note(path, FileEvent.KIND_WRITTEN)
        if self._recursive and mask & inotify.IS_FOLDER and mask & inotify.MOVED_FROM:
            self._folders = {
                key: each for key, each in self._folders.items() if not f"{each}/".startswith(f"{path}/")
            }
        if self._recursive and mask & inotify.IS_FOLDER and mask & (inotify.CREATE | inotify.MOVED_TO):
            for found in self._add(path):
                if not _DRAFT.fullmatch(os.path.basename(found)):
                    self._note(found, FileEvent.KIND_CREATED)

    def _note(self, path: str, kind: FileEvent.Kind.ValueType) -> None:
        self._events.append(event := FileEvent(path=as_text(path), kind=kind))
        self._bytes += event.ByteSize() + 100
        while self._bytes > _KEPT_BYTES:
            self._drop_first()
        self._news.set()

    def _drop_first(self) -> None:
        self._bytes -= self._events.popleft().ByteSize() + 100
        self._first += 1


class Watches:
    def __init__(self) -> None:
        self._watches: dict[str, tuple[Watch, asyncio.TimerHandle]] = {}

    async def create(self, root: str, *, recursive: bool) -> str:
        await (watch := Watch(root, recursive=recursive)).start()
        if len(self._watches) >= _MAX_WATCHES:
            watch.close()
            raise Refusal(Reason.TOO_MANY_CONNECTIONS, f"{_MAX_WATCHES} watches are open, which is the limit")
        self._keep(watch_id := os.urandom(6).hex(), watch)
        return watch_id

    def get(self, watch_id: str) -> Watch:
        self._keep(watch_id, watch := self._pop(watch_id))
        return watch

    def delete(self, watch_id: str) -> None:
        self._pop(watch_id).close()

    def _keep(self, watch_id: str, watch: Watch) -> None:
        self._watches[watch_id] = (
            watch,
            asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.delete, watch_id),
        )

    def _pop(self, watch_id: str) -> Watch:
        if watch_id not in self._watches:
            problem = f"there is no watch {watch_id!r}; one ends when it goes unread for {_IDLE_SECONDS} s"
            raise Refusal(Reason.WATCH_NOT_FOUND, problem)
        watch, timer = self._watches.pop(watch_id)
        timer.cancel()
        return watch
