"""The client's methods for checkpoints. Each takes a checkpoint's id or its name."""

import os

from google.protobuf.empty_pb2 import Empty

from sandward.client import outages
from sandward.client.connection import Connection
from sandward.master.v1 import checkpoint_pb2 as pb
from sandward.master.v1.change_pb2 import Change

# They take as long as the files are large.
LONG_CALL_SECONDS = 3600


class CheckpointMethods:
    _master: Connection

    async def checkpoint(self, chat_id: str, name: str = "", *, request_id: str = "") -> pb.Checkpoint:
        """Store the chat's files as they are. Retention never drops one that has a name."""
        request = pb.CreateCheckpointRequest(
            chat_id=chat_id, name=name, request_id=request_id or os.urandom(16).hex()
        )
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("CreateCheckpoint", request, pb.Checkpoint, LONG_CALL_SECONDS)
        )

    async def list_checkpoints(self, chat_id: str) -> list[pb.Checkpoint]:
        request = pb.ListCheckpointsRequest(chat_id=chat_id)
        pages = self._master.pages("ListCheckpoints", request, pb.ListCheckpointsResponse)
        return [checkpoint async for page in pages for checkpoint in page.checkpoints]

    async def diff_checkpoints(
        self, chat_id: str, checkpoint: str, *, base: str = "", omit_diffs: bool = False
    ) -> list[Change]:
        """What changed from `base`, by default the checkpoint before, to this one."""
        request = pb.DiffCheckpointsRequest(
            chat_id=chat_id, checkpoint=checkpoint, base=base, omit_diffs=omit_diffs
        )
        pages = self._master.pages("DiffCheckpoints", request, pb.DiffCheckpointsResponse)
        return [change async for page in pages for change in page.changes]

    async def delete_checkpoint(self, chat_id: str, checkpoint: str, *, allow_missing: bool = False) -> None:
        request = pb.DeleteCheckpointRequest(
            chat_id=chat_id, checkpoint=checkpoint, allow_missing=allow_missing
        )
        await self._master.call("DeleteCheckpoint", request, Empty, LONG_CALL_SECONDS)

    async def undo(
        self, chat_id: str, *, to: str = "", request_id: str = "", requester: str = ""
    ) -> pb.UndoResponse:
        """Revert the last action that changed files; or, given `to`, restore that whole checkpoint."""
        request = pb.UndoRequest(
            chat_id=chat_id, to=to, requester=requester, request_id=request_id or os.urandom(16).hex()
        )
        return await outages.with_master(self._master).finish(
            lambda: self._master.call("Undo", request, pb.UndoResponse, LONG_CALL_SECONDS)
        )
