"""What `sandward.handlers` gives a handler in a process of its own."""

import dataclasses
import json
import threading

import pytest

from sandward.handlers import AgentError, Defer
from tests.support.processes import eventually


@pytest.mark.long
def test_a_handler_reports_its_step_and_gets_an_instruction_and_a_lease(new_master, serve_handler):
    go_on, logged = threading.Event(), []

    def slow(task):
        if not task.checkpoint:
            raise Defer("a moment", 0.01, {"mine": 1})
        for step in ("first", "x" * 500, "last"):
            task.progress(step)
        go_on.wait(60)
        if task.checkpoint["mine"] == 1 and "current_step" not in task.checkpoint:
            raise Defer("again", 0.01)
        raise AgentError(f"kept {task.checkpoint['mine']}, lent {task.sandbox}", final=True)

    async def lent(task):
        task.progress("nobody has asked")
        logged.append(json.dumps(dataclasses.asdict(task)) + repr(task))
        if not task.instruction:
            raise AgentError("what now?", final=True)
        (path,) = task.messages[0].files
        assert task.sandbox.lease.token not in logged[-1]
        return {
            "text": f"{task.requester}: {task.instruction} {(await task.sandbox.files.read(path)).decode()}"
        }

    agents = {
        "slow": {"address": serve_handler(slow), "steps": True},
        "lent": {"address": serve_handler(lent), "lease": True},
    }
    with new_master(
        {"escalation": {"agents": agents, "chains": {"default": list(agents)}}}
    ).client() as client:
        task_id = client.submit_task("job", chat_id="c", requester="ann").task_id
        eventually(lambda: client.get_task(task_id).step == "last")
        go_on.set()
        task = client.wait_for_task(task_id, until_human=True)
        assert [each.error for each in task.history] == ["kept 1, lent None", "what now?"]
        file = client.upload_task_file(task_id, "notes", b"this")
        client.hand_back_task(task_id, "Read", agent="lent", file_ids=[file.file_id])
        task = client.wait_for_task(task_id, until_human=True)
    assert dict(task.result) == {"text": "ann: Read this"}, task.history
