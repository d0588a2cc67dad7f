"""CheckpointService."""

from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.change_messages import change_message
from master_service.adapter.grpc.messages import missing_allowed, next_page_token, timestamp
from master_service.domain.roles import Permission
from master_service.usecase.checkpoints import Checkpoints
from master_service.usecase.ports.files import Checkpoint
from sandward.master.v1 import checkpoint_pb2 as pb
from sandward.wire import fields
from sandward.wire.checkpoints.records import checked_name
from sandward.wire.serving import Context

_MAX_PAGE_BYTES = 2**20


@dataclass(frozen=True)
class CheckpointServicer:
    callers: Callers
    checkpoints: Checkpoints

    async def CreateCheckpoint(self, request: pb.CreateCheckpointRequest, context: Context) -> pb.Checkpoint:
        caller, chat_id = await self.callers.of(context, Permission.WORK), fields.chat_id(request.chat_id)
        name, request_id = checked_name(request.name), fields.request_id(request.request_id)
        return _message(await self.checkpoints.create(caller, chat_id, name, request_id))

    async def ListCheckpoints(
        self, request: pb.ListCheckpointsRequest, context: Context
    ) -> pb.ListCheckpointsResponse:
        caller, chat_id = await self.callers.of(context, Permission.READ), fields.chat_id(request.chat_id)
        size, after = fields.page_size(request.page_size), fields.page_number(request.page_token)
        response, page_bytes = pb.ListCheckpointsResponse(), 0
        for each in await self.checkpoints.all_of(caller, chat_id):
            if each.record.sequence > after:
                if len(response.checkpoints) == size or page_bytes > _MAX_PAGE_BYTES:
                    response.next_page_token = next_page_token(after)
                    break
                response.checkpoints.append(message := _message(each))
                after, page_bytes = each.record.sequence, page_bytes + message.ByteSize()
        return response

    async def DiffCheckpoints(
        self, request: pb.DiffCheckpointsRequest, context: Context
    ) -> pb.DiffCheckpointsResponse:
        found, more = await self.checkpoints.diff(
            await self.callers.of(context, Permission.READ),
            fields.chat_id(request.chat_id),
            fields.checkpoint("checkpoint", request.checkpoint),
            fields.checkpoint("base", request.base, required=False),
            skip=(skip := fields.page_number(request.page_token)),
            size=fields.page_size(request.page_size),
            diffs=not request.omit_diffs,
        )
        return pb.DiffCheckpointsResponse(
            changes=map(change_message, found), next_page_token=next_page_token(more and skip + len(found))
        )

    async def DeleteCheckpoint(self, request: pb.DeleteCheckpointRequest, context: Context) -> Empty:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        with missing_allowed(request.allow_missing):
            await self.checkpoints.delete(
                caller, fields.chat_id(request.chat_id), fields.checkpoint("checkpoint", request.checkpoint)
            )
        return Empty()

    async def Undo(self, request: pb.UndoRequest, context: Context) -> pb.UndoResponse:
        caller, chat_id = await self.callers.of(context, Permission.WORK), fields.chat_id(request.chat_id)
        to = fields.checkpoint("to", request.to, required=False)
        request_id = fields.request_id(request.request_id)
        requester = fields.requester(request.requester)
        before, after = await self.checkpoints.undo(caller, chat_id, to, request_id, requester)
        return pb.UndoResponse(before=_message(before), after=_message(after))


def _message(checkpoint: Checkpoint) -> pb.Checkpoint:
    record = checkpoint.record
    return pb.Checkpoint(
        checkpoint_id=record.id,
        name=record.name,
        create_time=timestamp(record.time),
        cause=pb.Checkpoint.Cause.Value(f"CAUSE_{record.cause.upper()}"),
        action_id=record.action_id,
        summary=record.summary,
        added=record.added,
        modified=record.modified,
        deleted=record.deleted,
        paths=record.paths,
        held=checkpoint.held,
        omitted=record.omitted,
    )
