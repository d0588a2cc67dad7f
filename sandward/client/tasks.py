"""EscalationService's methods."""

import contextlib
import itertools
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from sandward.client import outages
from sandward.client.connection import Connection, duration, enum_values
from sandward.client.errors import InvalidArgumentError
from sandward.escalation.v1 import escalation_pb2 as pb
from sandward.escalation.v1.task_pb2 import Task, TaskFile
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.json_values import to_value

ENDED_STATES = (Task.STATE_COMPLETED, Task.STATE_FAILED, Task.STATE_CANCELLED)
MAX_FILE_BYTES = 25 * 2**20
_PART_BYTES = 2**20


def is_overdue(item: Task | Ticket, seconds: float, now: float) -> bool:
    """Whether it has waited that long for an operator."""
    if isinstance(item, Ticket):
        return (
            item.state == Ticket.STATE_PENDING and now - item.create_time.ToMilliseconds() / 1000 >= seconds
        )
    return item.HasField("unanswered_time") and now - item.unanswered_time.ToMilliseconds() / 1000 >= seconds


class TaskMethods:
    _escalation: Connection

    async def submit_task(
        self,
        input: Any,
        *,
        chat_id: str = "",
        agent_id: str = "",
        profile: str = "",
        chain: str = "",
        max_attempts: int = 0,
        human_timeout: float | None = None,
        request_id: str = "",
        requester: str = "",
    ) -> Task:
        """`input` is text, or any JSON data. `requester` is the person who asks."""
        request = pb.SubmitTaskRequest(
            input=_json("input", input),
            chat_id=chat_id,
            agent_id=agent_id,
            profile=profile,
            chain=chain,
            max_attempts=max_attempts,
            human_timeout=duration(human_timeout),
            request_id=request_id,
            requester=requester,
        )
        return await self._task("SubmitTask", request)

    async def get_task(self, task_id: str) -> Task:
        return await self._task("GetTask", pb.GetTaskRequest(task_id=task_id))

    async def list_tasks(self, *, states: Iterable[str] = (), chat_id: str = "") -> tuple[list[Task], str]:
        """The tasks, and a cursor to watch from. States are such as "human_working" and "completed"."""
        request = pb.ListTasksRequest(states=enum_values(Task.State, states), chat_id=chat_id)
        pages = [each async for each in self._escalation.pages("ListTasks", request, pb.ListTasksResponse)]
        return [task for page in pages for task in page.tasks], pages[0].cursor

    def watch_tasks(
        self, cursor: str = "", *, task_id: str = "", steps: bool = False
    ) -> AsyncGenerator[pb.TaskEvent, None]:
        """Every transition after the cursor, once, also across a restart; with `steps`, new steps too."""
        request = pb.WatchTasksRequest(cursor=cursor, task_id=task_id, steps=steps)

        async def rest() -> AsyncGenerator[pb.TaskEvent, None]:
            async with contextlib.aclosing(
                self._escalation.stream("WatchTasks", request, pb.TaskEvent)
            ) as events:
                async for event in events:
                    request.cursor = event.cursor
                    yield event

        return outages.with_escalation(self._escalation).stream(rest)

    async def wait_for_task(
        self, task_id: str, *, until_human: bool = False, on_change: Callable[[Task], None] | None = None
    ) -> Task:
        """Until it has ended; or, with `until_human`, has reached a person. `on_change` may see repeats."""
        # With no cursor, each stream begins with the task as it is, even in a database that was restored.
        request = pb.WatchTasksRequest(task_id=task_id)
        watch = outages.with_escalation(self._escalation).stream(
            lambda: self._escalation.stream("WatchTasks", request, pb.TaskEvent)
        )
        async with contextlib.aclosing(watch) as events:
            while True:
                task = (await anext(events)).task
                if on_change:
                    on_change(task)
                if task.state in ENDED_STATES or (until_human and task.state == Task.STATE_HUMAN_WORKING):
                    return task

    async def add_follow_up(
        self,
        task_id: str,
        text: str,
        *,
        file_ids: Iterable[str] = (),
        request_id: str = "",
        on_behalf_of: str = "",
    ) -> Task:
        """The requester's message."""
        request = pb.AddFollowUpRequest(
            task_id=task_id, text=text, file_ids=file_ids, request_id=request_id, on_behalf_of=on_behalf_of
        )
        return await self._task("AddFollowUp", request)

    async def reply_to_task(
        self,
        task_id: str,
        text: str,
        *,
        file_ids: Iterable[str] = (),
        request_id: str = "",
        on_behalf_of: str = "",
    ) -> Task:
        """An operator's message. The task stays with a person."""
        request = pb.ReplyToTaskRequest(
            task_id=task_id, text=text, file_ids=file_ids, request_id=request_id, on_behalf_of=on_behalf_of
        )
        return await self._task("ReplyToTask", request)

    async def hand_back_task(
        self,
        task_id: str,
        instruction: str = "",
        *,
        agent: str = "",
        file_ids: Iterable[str] = (),
        request_id: str = "",
        on_behalf_of: str = "",
    ) -> Task:
        """To `agent`, or else to the first of its chain."""
        request = pb.HandBackTaskRequest(
            task_id=task_id,
            instruction=instruction,
            agent=agent,
            file_ids=file_ids,
            request_id=request_id,
            on_behalf_of=on_behalf_of,
        )
        return await self._task("HandBackTask", request)

    async def upload_task_file(self, task_id: str, name: str, data: bytes) -> TaskFile:
        """Nobody sees it until a message names its `file_id`."""
        if len(data) > MAX_FILE_BYTES:
            raise InvalidArgumentError(f"{name}: is larger than {MAX_FILE_BYTES} bytes", "INVALID_FIELD")
        first = pb.UploadTaskFileRequest(task_id=task_id, name=name)
        parts = (
            pb.UploadTaskFileRequest(data=data[at : at + _PART_BYTES])
            for at in range(0, len(data), _PART_BYTES)
        )
        return await self._escalation.send("UploadTaskFile", first, itertools.chain([first], parts), TaskFile)

    async def read_task_file(self, task_id: str, file_id: str) -> AsyncGenerator[bytes, None]:
        """Its bytes, a part at a time."""
        request = pb.ReadTaskFileRequest(task_id=task_id, file_id=file_id)
        async with contextlib.aclosing(
            self._escalation.stream("ReadTaskFile", request, pb.ReadTaskFileResponse)
        ) as parts:
            async for part in parts:
                yield part.data

    async def claim_task(self, task_id: str, *, take_over: bool = False, on_behalf_of: str = "") -> Task:
        request = pb.ClaimTaskRequest(task_id=task_id, take_over=take_over, on_behalf_of=on_behalf_of)
        return await self._task("ClaimTask", request)

    async def release_task(self, task_id: str, *, on_behalf_of: str = "") -> Task:
        return await self._task(
            "ReleaseTask", pb.ReleaseTaskRequest(task_id=task_id, on_behalf_of=on_behalf_of)
        )

    async def resolve_task(
        self, task_id: str, result: str | Mapping[str, Any], *, on_behalf_of: str = ""
    ) -> Task:
        """Text becomes {"text": ...}."""
        data = _json("result", {"text": result} if isinstance(result, str) else dict(result))
        return await self._task(
            "ResolveTask",
            pb.ResolveTaskRequest(task_id=task_id, result=data.struct_value, on_behalf_of=on_behalf_of),
        )

    async def fail_task(self, task_id: str, reason: str, *, on_behalf_of: str = "") -> Task:
        request = pb.FailTaskRequest(task_id=task_id, reason=reason, on_behalf_of=on_behalf_of)
        return await self._task("FailTask", request)

    async def cancel_task(self, task_id: str, reason: str = "") -> Task:
        return await self._task("CancelTask", pb.CancelTaskRequest(task_id=task_id, reason=reason))

    async def recover_task(self, task_id: str) -> Task:
        return await self._task("RecoverTask", pb.RecoverTaskRequest(task_id=task_id))

    async def delete_task(self, task_id: str, *, allow_missing: bool = False) -> None:
        request = pb.DeleteTaskRequest(task_id=task_id, allow_missing=allow_missing)
        await self._escalation.call("DeleteTask", request, Empty)

    async def _task(self, method: str, request: Message) -> Task:
        return await self._escalation.call(method, request, Task)


def _json(field: str, data: Any) -> Any:
    try:
        return to_value(data)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{field}: is not plain JSON: {error}", "INVALID_FIELD") from None
