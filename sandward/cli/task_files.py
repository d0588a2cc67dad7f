"""A conversation's files on this machine."""

from pathlib import Path

from sandward.client import NotFoundError
from sandward.client.tasks import MAX_FILE_BYTES
from sandward.escalation.v1.task_pb2 import Task, TaskFile


def read_to_send(path: Path) -> bytes:
    """No more than it takes to have too large a file refused."""
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def files_of(task: Task) -> list[TaskFile]:
    return [file for message in task.messages for file in message.files]


def find_file(task: Task, name_or_id: str) -> TaskFile:
    """Of several with one name, the latest."""
    files = files_of(task)
    for file in reversed(files):
        if name_or_id in (file.name, file.file_id):
            return file
    names = ", ".join(dict.fromkeys(each.name for each in files)) or "none"
    raise NotFoundError(f"task {task.task_id} has no file {name_or_id!r}; it has {names}", "FILE_NOT_FOUND")
