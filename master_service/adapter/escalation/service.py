"""EscalationService."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct, Value

from master_service.adapter.escalation.messages import file_message, storable, task_message
from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import missing_allowed
from master_service.adapter.grpc.policy_message import enum_member
from master_service.domain.conversation import MAX_FILE_BYTES, Message, MessageKind
from master_service.domain.identity import Key
from master_service.domain.roles import Permission
from master_service.domain.tasks import MAX_MESSAGE_CHARACTERS, TaskState
from master_service.domain.tasks import Task as StoredTask
from master_service.usecase.escalation.tasks import Submission, Tasks
from sandward.escalation.v1 import escalation_pb2 as pb
from sandward.escalation.v1.task_pb2 import Task, TaskFile
from sandward.wire import fields
from sandward.wire.errors import field_refusal
from sandward.wire.serving import Context
from sandward.wire.tracing import trace_parent

_MAX_PAGE_SIZE, _MAX_PAGE_BYTES = 100, 2**20


@dataclass(frozen=True)
class EscalationServicer:
    callers: Callers
    tasks: Tasks

    async def SubmitTask(self, request: pb.SubmitTaskRequest, context: Context) -> Task:
        caller = await self.callers.of(context, Permission.WORK)
        names = {
            each: _optional(each, getattr(request, each))
            for each in ("chat_id", "agent_id", "profile", "chain", "requester")
        }
        submission = Submission(
            _data("input", request.input),
            **names,
            max_attempts=request.max_attempts,
            human_timeout=fields.seconds("human_timeout", request.human_timeout),
            request_id=fields.request_id(request.request_id),
        )
        return task_message(await self.tasks.submit(caller, submission, trace_parent=trace_parent()))

    async def GetTask(self, request: pb.GetTaskRequest, context: Context) -> Task:
        return task_message(
            await self.tasks.get(await self.callers.of(context, Permission.READ), _task_id(request.task_id))
        )

    async def ListTasks(self, request: pb.ListTasksRequest, context: Context) -> pb.ListTasksResponse:
        size = min(fields.page_size(request.page_size), _MAX_PAGE_SIZE)
        after = fields.page_number(request.page_token)
        found, number = await self.tasks.store.page(
            (await self.callers.of(context, Permission.READ)).tenant,
            [enum_member("states", TaskState, state) for state in request.states],
            _optional("chat_id", request.chat_id),
            after=after,
            size=size + 1,
            newest_first=request.newest_first,
        )
        response, page_bytes = pb.ListTasksResponse(cursor=str(number)), 0
        for position, task in found:
            if len(response.tasks) == size or page_bytes > _MAX_PAGE_BYTES:
                response.next_page_token = fields.page_token(after)
                break
            response.tasks.append(task_message(task))
            after, page_bytes = position, page_bytes + response.tasks[-1].ByteSize()
        return response

    async def WatchTasks(
        self, request: pb.WatchTasksRequest, context: Context
    ) -> AsyncIterator[pb.TaskEvent]:
        caller = await self.callers.of(context, Permission.READ)
        after = fields.whole_number("cursor", request.cursor or "0")
        transitions = self.tasks.watch(
            caller, _optional("task_id", request.task_id), after, steps=request.steps
        )
        async for event in self.callers.while_authorised(_events(transitions), context):
            yield event

    async def AddFollowUp(self, request: pb.AddFollowUpRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.WORK), _task_id(request.task_id)
        message = _message(MessageKind.FOLLOW_UP, request.text, caller, request)
        return task_message(await self.tasks.say(caller, task_id, message))

    async def ReplyToTask(self, request: pb.ReplyToTaskRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.DECIDE), _task_id(request.task_id)
        message = _message(MessageKind.REPLY, request.text, caller, request)
        return task_message(await self.tasks.say(caller, task_id, message))

    async def HandBackTask(self, request: pb.HandBackTaskRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.DECIDE), _task_id(request.task_id)
        message = _message(MessageKind.HAND_BACK, request.instruction, caller, request)
        return task_message(
            await self.tasks.hand_back(caller, task_id, message, _optional("agent", request.agent))
        )

    async def UploadTaskFile(
        self, requests: AsyncIterator[pb.UploadTaskFileRequest], context: Context
    ) -> TaskFile:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        first = await anext(requests := aiter(requests), pb.UploadTaskFileRequest())
        task, data = await self.tasks.get(caller, _task_id(first.task_id)), bytearray(first.data)
        async for request in requests:
            data += request.data
            if len(data) > MAX_FILE_BYTES:
                raise field_refusal("data", f"is larger than {MAX_FILE_BYTES} bytes")
        return file_message(await self.tasks.add_file(caller, task.id, first.name, bytes(data)))

    async def ReadTaskFile(
        self, request: pb.ReadTaskFileRequest, context: Context
    ) -> AsyncIterator[pb.ReadTaskFileResponse]:
        caller, task_id = await self.callers.of(context, Permission.READ), _task_id(request.task_id)
        file_id = fields.label("file_id", request.file_id, fields.MAX_ID_BYTES)
        async for data in self.tasks.read_file(caller, task_id, file_id):
            yield pb.ReadTaskFileResponse(data=data)

    async def ClaimTask(self, request: pb.ClaimTaskRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.DECIDE), _task_id(request.task_id)
        person = _optional("on_behalf_of", request.on_behalf_of)
        return task_message(
            await self.tasks.claim(caller, task_id, take_over=request.take_over, on_behalf_of=person)
        )

    async def ReleaseTask(self, request: pb.ReleaseTaskRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.DECIDE), _task_id(request.task_id)
        person = _optional("on_behalf_of", request.on_behalf_of)
        return task_message(await self.tasks.release(caller, task_id, person))

    async def ResolveTask(self, request: pb.ResolveTaskRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.DECIDE), _task_id(request.task_id)
        person = _optional("on_behalf_of", request.on_behalf_of)
        return task_message(
            await self.tasks.resolve_or_fail(caller, task_id, _data("result", request.result), "", person)
        )

    async def FailTask(self, request: pb.FailTaskRequest, context: Context) -> Task:
        caller, task_id = await self.callers.of(context, Permission.DECIDE), _task_id(request.task_id)
        person = _optional("on_behalf_of", request.on_behalf_of)
        return task_message(
            await self.tasks.resolve_or_fail(caller, task_id, None, _reason(request.reason), person)
        )

    async def CancelTask(self, request: pb.CancelTaskRequest, context: Context) -> Task:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        return task_message(
            await self.tasks.cancel(caller, _task_id(request.task_id), _reason(request.reason))
        )

    async def RecoverTask(self, request: pb.RecoverTaskRequest, context: Context) -> Task:
        return task_message(
            await self.tasks.recover(
                await self.callers.of(context, Permission.STEER_WORK), _task_id(request.task_id)
            )
        )

    async def DeleteTask(self, request: pb.DeleteTaskRequest, context: Context) -> Empty:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        with missing_allowed(request.allow_missing):
            await self.tasks.delete(caller, _task_id(request.task_id))
        return Empty()


def _message(
    kind: MessageKind,
    text: str,
    caller: Key,
    request: pb.AddFollowUpRequest | pb.ReplyToTaskRequest | pb.HandBackTaskRequest,
) -> Message:
    return Message(
        text,
        request_id=fields.request_id(request.request_id),
        kind=kind,
        file_ids=tuple(request.file_ids),
        sender=caller.name,
        on_behalf_of=_optional("on_behalf_of", request.on_behalf_of),
    )


async def _events(
    batches: AsyncIterator[list[tuple[int, str, StoredTask]]],
) -> AsyncIterator[list[pb.TaskEvent]]:
    async for batch in batches:
        messages = {key: task_message(task) for key, task in {task.id: task for _, _, task in batch}.items()}
        yield [
            pb.TaskEvent(status=status, task=messages[task.id], cursor=str(number))
            for number, status, task in batch
        ]


def _task_id(value: str) -> str:
    return fields.label("task_id", value, fields.MAX_ID_BYTES)


def _optional(field: str, value: str) -> str:
    return fields.label(field, value, fields.MAX_ID_BYTES, required=False)


def _reason(value: str) -> str:
    fields.check_size("reason", len(value.encode()), MAX_MESSAGE_CHARACTERS)
    return value


def _data(field: str, message: Struct | Value) -> Any:
    try:
        return storable(message)
    except ValueError as error:
        raise field_refusal(field, f"is not plain JSON: {error}") from None
