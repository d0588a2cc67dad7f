"""The event loop's way to the sandbox's checkpoints. Until one is wanted, their code is not even loaded."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import TYPE_CHECKING, TypeVar

from agent_service.actions.workspace import workspace
from agent_service.confine.hidden import Hidden
from agent_service.confine.passages import passages
from sandward.agent.v1.control_pb2 import SyncRequest
from sandward.policy.v1.policy_pb2 import Filesystem
from sandward.wire.boot import NO_CHECKPOINTS, RESTORING
from sandward.wire.errors import Reason, Refusal

if TYPE_CHECKING:
    from agent_service.checkpoints.history import History

T = TypeVar("T")

# After a failure, automatic ones wait this many times as long as it took, so that actions stay quick.
_REST_AFTER_FAILURE = 20

logger = logging.getLogger(__name__)


class Checkpointer:
    def __init__(self, hidden: Hidden, mount_points: Callable[[], list[str]]) -> None:
        self._mount_points = mount_points
        self._hidden, self._store_fd = hidden, hidden.store
        self.automatic = False
        self._settings = SyncRequest()
        self._history: History | None = None
        self._turn = asyncio.Lock()
        self._background: set[asyncio.Future[object]] = set()
        self._resting_until = 0.0
        self._running = 0

    async def configure(self, settings: SyncRequest) -> None:
        """Returns at once. Actions wait for what it begins."""
        if self._store_fd is None or not settings.HasField("retention"):
            return
        self._settings, self._history = settings, None
        self.automatic = settings.policy.filesystem.checkpoints == Filesystem.CHECKPOINTS_AUTO
        if os.access(RESTORING, os.F_OK, dir_fd=self._store_fd, effective_ids=True):
            self._start(self.use(_finish_interrupted))
        if self.automatic:
            self._start(self._automatically(lambda history: history.current()))
        if self._background:
            await asyncio.sleep(0)  # So that they have their turn before any action.

    def require_store(self) -> int:
        if self._store_fd is None:
            raise Refusal(Reason.POLICY_UNENFORCEABLE, NO_CHECKPOINTS)
        return self._store_fd

    async def use(self, work: Callable[["History"], T]) -> T:
        """On a thread, in its turn. Once that has come, it goes on even if this is cancelled."""
        self.require_store()
        await self._turn.acquire()
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def settle(setter: Callable[..., None], value: object) -> None:
            if not outcome.done():
                setter(value)

        def run() -> None:
            passages.open()
            try:
                loop.call_soon_threadsafe(settle, outcome.set_result, work(self._opened()))
            except Exception as error:
                loop.call_soon_threadsafe(settle, outcome.set_exception, error)
            self._tidy()

        loop.run_in_executor(None, run).add_done_callback(lambda _: self._turn.release())
        return await outcome

    async def secure(self, paths: Collection[str]) -> bool:
        """Whether all that is at those paths inside can now be brought back."""
        return await self._automatically(lambda history: history.secure(_stored(history, paths))) is not None

    @contextlib.asynccontextmanager
    async def around(self, *, wanted: bool, only_reads: bool, secured: bool) -> AsyncIterator[bool]:
        """Around an action's work. Says whether `after` is due."""
        # Beside another action, one that only reads would be credited with that one's changes.
        due = self.automatic and wanted and not (only_reads and self._running)
        if due and not secured:
            await self._automatically(lambda history: history.current())
        elif self._background:
            await asyncio.wait(self._background)
        self._running += due
        try:
            yield due
        finally:
            self._running -= due

    async def after(self, action_id: str, summary: str, undoable_paths: Collection[str]) -> str:
        """The id of the action's checkpoint, if it changed files."""
        record = await self._automatically(
            lambda history: history.after_action(action_id, summary, _stored(history, undoable_paths))
        )
        return record.id if record else ""

    async def _automatically(self, work: Callable[["History"], T]) -> T | None:
        def unless_resting(history: "History") -> T | None:
            if (began := time.monotonic()) < self._resting_until:
                return None
            try:
                return work(history)
            except Refusal:
                if history.has_failed:
                    self._resting_until = began + (time.monotonic() - began) * _REST_AFTER_FAILURE
                raise

        try:
            return await self.use(unless_resting)
        except Exception as error:
            logger.warning("no checkpoint was taken: %s", error, exc_info=not isinstance(error, Refusal))
            return None

    def _opened(self) -> "History":
        if self._history is None:
            from agent_service.checkpoints.history import History
            from agent_service.checkpoints.layered import Image
            from agent_service.checkpoints.places import Places
            from sandward.wire.checkpoints.shelves import FolderShelf

            settings, folder = self._settings, self._settings.volume_host_path
            places = Places(settings.policy.filesystem, workspace.path, folder, self._mount_points())
            image = (
                Image(self._hidden.image, self._hidden.layer)
                if self._hidden.image and self._hidden.layer
                else None
            )
            shelf = FolderShelf(self.require_store())
            self._history = History(shelf, places, settings.retention, folder, image, watching=self.automatic)
        return self._history

    def _tidy(self) -> None:
        try:
            if self._history and self._settings.HasField("retention"):
                self._history.tidy()
        except Exception as error:
            logger.warning("old checkpoints could not be dropped: %s", error)

    def _start(self, work: Awaitable[object]) -> None:
        self._background.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._background.discard)


def _finish_interrupted(history: "History") -> None:
    from agent_service.checkpoints.undoing import finish_interrupted

    try:
        finish_interrupted(history)
    except Refusal as refusal:
        history.shelf.remove(RESTORING)  # At some later start, it would undo the work done meanwhile.
        logger.warning("an undo that was cut short could not be finished: %s", refusal)


def _stored(history: "History", paths: Collection[str]) -> list[str]:
    return [stored for each in paths if (stored := history.places.stored_as(each))]
