"""Tasks as messages, and handlers' answers as outcomes."""

from typing import Any

from google.protobuf.struct_pb2 import Struct, Value

from master_service.adapter.grpc.messages import timestamp
from master_service.domain.conversation import File
from master_service.domain.tasks import Deferral, EarlierTask, Failure, Success, Task, TaskState
from sandward.escalation.v1 import handler_pb2, task_pb2
from sandward.wire.json_values import as_text, from_message, to_struct, to_value

_TURN_CHARACTERS = 4000


def task_message(task: Task) -> task_pb2.Task:
    history = (
        task_pb2.Attempt(
            agent=each.agent,
            number=each.number,
            start_time=timestamp(each.start_time),
            end_time=timestamp(each.end_time),
            error=each.error,
            context=to_struct(each.context) if each.context else None,
        )
        for each in task.history
    )
    return task_pb2.Task(
        task_id=task.id,
        input=to_value(task.input),
        chat_id=task.chat_id,
        agent_id=task.agent_id,
        profile=task.profile,
        chain=task.chain,
        stages=[task_pb2.Stage(agent=each.agent, max_attempts=each.max_attempts) for each in task.stages],
        state=task_pb2.Task.State.Value(f"STATE_{task.state.name}"),
        status=task.status,
        history=history,
        result=None if task.result is None else to_struct(task.result),
        artifact_ids=_artifact_ids(task),
        reason=task.reason,
        waiting_for=task.progress.waiting_for if task.progress and not task.claimed else "",
        claimant=task.claimant,
        on_behalf_of=task.on_behalf_of,
        follow_ups=[
            task_pb2.FollowUp(text=each.text, create_time=timestamp(each.create_time))
            for each in task.messages
            if not each.is_operators
        ],
        messages=_messages(task) if task.messages else None,
        requester=task.requester,
        unanswered_time=timestamp(task.unanswered_time),
        step=task.progress.step if task.progress else "",
        hand_backs=task.hand_backs,
        create_time=timestamp(task.create_time),
        update_time=timestamp(task.update_time),
        deadline_time=timestamp(task.due_time if task.state == TaskState.HUMAN_WORKING else None),
    )


def file_message(file: File) -> task_pb2.TaskFile:
    return task_pb2.TaskFile(file_id=file.id, name=file.name, size=file.size, sha256=file.sha256)


def _messages(task: Task) -> list[task_pb2.TaskMessage]:
    files = {each.id: each for each in task.files}
    return [
        task_pb2.TaskMessage(
            number=number,
            kind=task_pb2.TaskMessage.Kind.Value(f"KIND_{each.kind.name}"),
            text=each.text,
            files=[file_message(files[file_id]) for file_id in each.file_ids],
            sender=each.sender,
            on_behalf_of=each.on_behalf_of,
            create_time=timestamp(each.create_time),
        )
        for number, each in enumerate(task.messages, 1)
    ]


def handle_request(task: Task, earlier: list[EarlierTask]) -> handler_pb2.HandleRequest:
    return handler_pb2.HandleRequest(
        task=task_message(task),
        tenant=task.tenant,
        agent=task.agent,
        attempt=task.attempt,
        instruction=task.instruction,
        idempotency_key=task.idempotency_key,
        checkpoint=to_struct(task.progress.checkpoint if task.progress else {}),
        earlier_turns=[
            handler_pb2.Turn(
                input=_asked(each)[:_TURN_CHARACTERS], result=as_text(each.result)[:_TURN_CHARACTERS]
            )
            for each in earlier
        ],
    )


def _artifact_ids(task: Task) -> list[str]:
    named = (task.result or {}).get("artifact_ids")
    return [each for each in named if isinstance(each, str)] if isinstance(named, list) else []


def _asked(task: EarlierTask) -> str:
    return "\n\n".join([as_text(task.input), *(each.text for each in task.messages if not each.is_operators)])


def storable(message: Struct | Value) -> Any:
    """Raises ValueError for data that could be stored but never sent back."""
    data = from_message(message)
    (to_struct if isinstance(data, dict) else to_value)(data)
    return data


def outcome_of(response: handler_pb2.HandleResponse) -> Success | Failure | Deferral:
    match response.WhichOneof("outcome"):
        case "result":
            return Success(storable(response.result))
        case "failure":
            return Failure(
                response.failure.message, storable(response.failure.context), response.failure.final
            )
        case "deferral":
            deferral = response.deferral
            seconds = max(deferral.retry_after.ToMilliseconds(), 0) / 1000
            return Deferral(
                deferral.reason or "its handler", seconds or None, storable(deferral.checkpoint) or None
            )
    return Failure("its answer was empty")
