"""The methods of ControlService that concern checkpoints."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.dispatcher import Dispatcher
from agent_service.actions.freezer import Freezer
from agent_service.approvals.provenance import Provenance
from agent_service.files import paths
from agent_service.rpc.follow import require_performed
from agent_service.work.undo import Undo
from sandward.agent.v1 import control_pb2 as pb
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import Context

if TYPE_CHECKING:
    from sandward.wire.checkpoints.shelves import FolderShelf

T = TypeVar("T")


@dataclass
class CheckpointMethods:
    _checkpointer: Checkpointer
    _dispatcher: Dispatcher
    _provenance: Provenance
    _freezer: Freezer

    def _authenticate(self, context: Context) -> None:
        raise NotImplementedError

    def _require_unsynced(self) -> None:
        raise NotImplementedError

    async def TakeCheckpoint(
        self, request: pb.TakeCheckpointRequest, context: Context
    ) -> pb.TakeCheckpointResponse:
        self._authenticate(context)
        self._checkpointer.require_store()
        if request.last:
            await self._freezer.freeze()
        how = {"only_if_changed": request.only_if_changed, "whatever_the_size": request.whatever_the_size}
        record = await self._checkpointer.use(
            lambda history: history.take(request.name, request.request_id, **how)
        )
        return pb.TakeCheckpointResponse(record=record.encoded())

    async def RestoreCheckpoint(
        self, request: pb.RestoreCheckpointRequest, context: Context
    ) -> pb.RestoreCheckpointResponse:
        self._authenticate(context)
        lease_id, request.lease_id = request.lease_id, ""  # So that a repeat is the same request.
        action = self._dispatcher.submit(
            lambda: Undo(self._checkpointer, self._provenance, request.checkpoint, request.key_name),
            lease_id,
            request,
        )
        await require_performed(action)
        assert isinstance(action.work, Undo)
        if action.work.undone is None:
            raise action.work.refusal or Refusal(Reason.WRONG_STATE, action.record.result.message)
        before, after = action.work.undone
        return pb.RestoreCheckpointResponse(before=before.encoded(), after=after.encoded())

    async def DropCheckpoint(
        self, request: pb.DropCheckpointRequest, context: Context
    ) -> pb.DropCheckpointResponse:
        self._authenticate(context)
        await self._checkpointer.use(
            lambda history: history.delete(request.checkpoint, even_if_held=request.even_if_held)
        )
        return pb.DropCheckpointResponse()

    async def ListStored(self, request: pb.ListStoredRequest, context: Context) -> pb.ListStoredResponse:
        self._authenticate(context)
        return pb.ListStoredResponse(sizes=await self._on_shelf(lambda shelf: shelf.sizes()))

    async def ReadStored(self, request: pb.ReadStoredRequest, context: Context) -> pb.ReadStoredResponse:
        self._authenticate(context)
        data = await self._on_shelf(lambda shelf: shelf.read(request.name, request.offset, request.length))
        return pb.ReadStoredResponse(data=data)

    async def WriteStored(self, request: pb.WriteStoredRequest, context: Context) -> pb.WriteStoredResponse:
        self._authenticate(context)
        self._require_unsynced()
        await self._on_shelf(lambda shelf: shelf.write(request.name, request.data))
        return pb.WriteStoredResponse()

    async def FillFromStore(
        self, request: pb.FillFromStoreRequest, context: Context
    ) -> pb.FillFromStoreResponse:
        self._authenticate(context)
        self._require_unsynced()
        from agent_service.checkpoints.undoing import fill

        await self._checkpointer.use(fill)
        return pb.FillFromStoreResponse()

    async def _on_shelf(self, work: Callable[["FolderShelf"], T]) -> T:
        from sandward.wire.checkpoints.shelves import FolderShelf

        with paths.explained("the store"):
            return await asyncio.to_thread(work, FolderShelf(self._checkpointer.require_store()))
