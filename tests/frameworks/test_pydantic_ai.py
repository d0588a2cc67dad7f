import asyncio

import pytest
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import WorkspaceOutputLimitError, WorkspaceRef, WorkspaceUnavailableError

from sandward.frameworks.pydantic_ai import SandwardBackend, SandwardWorkspace
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.frameworks.conftest import ASKING, COMMENT, HELD, outlast_a_lease, pending_ticket, run_example
from tests.support.processes import eventually


def calling(*commands, thinking=lambda: None):
    """Makes its calls, and then repeats what the tool said."""
    left = list(commands)

    def answer(messages, _):
        if left:
            if len(left) < len(commands):
                thinking()
            return ModelResponse([ToolCallPart("shell", {"command": left.pop(0)})])
        said = [part.content for each in messages for part in each.parts if part.part_kind == "tool-return"]
        return ModelResponse([TextPart("|".join(said[-len(commands) :]))])

    return FunctionModel(answer)


def agent_with(**settings):
    tool = run_example("with_pydantic_ai.py")["shell"]
    return Agent(capabilities=[SandwardWorkspace(**settings)], tools=[tool])


def newest_chat(client):
    made = client.list_sandboxes(labels={"framework": "pydantic-ai"})
    return max(made, key=lambda each: each.create_time.ToNanoseconds()).chat_id


async def test_the_example_continues_in_its_conversations_sandbox(nobody_is_asked, nothing_is_left):
    agent = run_example("with_pydantic_ai.py")["agent"]
    first = await agent.run("go", model=calling("echo 42 > answer"))
    second = await agent.run(
        "on", model=calling("cat answer; rm answer"), message_history=first.all_messages()
    )
    assert second.output == "42\nexit code 0"
    await second.workspace.backend.destroy()


async def test_a_held_command_waits_and_a_rejection_reaches_the_model(operator):
    operator(COMMENT, None)
    result = await agent_with(policy=ASKING).run("go", model=calling(*[f"{HELD} && ls"] * 2))
    rejected, approved = result.output.split("|")
    assert COMMENT in rejected and rejected.endswith("exit code 126")
    assert approved == "released\nexit code 0"


async def test_a_rejected_write_is_a_permission_error_with_the_comment(operator):
    operator(COMMENT)
    with pytest.raises(PermissionError, match=COMMENT):
        await SandwardBackend(policy={"commands": {"mode": "strict"}}).write_bytes("/workspace/a", b"")


async def test_the_lease_is_renewed_while_the_model_thinks_and_runs_out_after_the_run(client):
    model = calling("echo 1 > a", "cat a", thinking=lambda: outlast_a_lease(client, newest_chat(client)))
    result = await agent_with(ttl=1).run("go", model=model)
    assert result.output.endswith("|1\nexit code 0")
    chat = result.workspace.ref.id
    await asyncio.to_thread(
        eventually, lambda: chat not in [each.chat_id for each in client.list_sandboxes()]
    )
    with pytest.raises(WorkspaceUnavailableError):
        await result.workspace.read_text("a")


async def test_with_on_expiry_stop_an_idle_conversation_goes_on(client):
    backend = SandwardBackend(policy={"on_expiry": "stop"}, ttl=1)
    await backend.write_bytes("/workspace/a", b"kept")
    await asyncio.to_thread(eventually, lambda: client.get(backend.ref.id).state == Sandbox.STATE_STOPPED)
    assert await SandwardBackend(backend.ref).read_bytes("/workspace/a") == b"kept"


async def test_calls_outside_a_run_leave_one_lease_and_no_task(client):
    tasks, backend = asyncio.all_tasks(), SandwardBackend()
    for _ in range(3):
        await backend.run(["true"])
    assert len(client.list_leases(backend.ref.id)) == 1
    assert asyncio.all_tasks() == tasks


async def test_a_history_cannot_name_another_chat(sandbox):
    ref = WorkspaceRef(provider="sandward", id=sandbox.info.chat_id)
    assert SandwardWorkspace().get_workspace(None, ref=ref) is None


async def test_a_cancelled_first_call_keeps_its_ref_and_a_cancelled_command_its_ticket_no_longer(client):
    backend = SandwardBackend(policy=ASKING)
    for reached in (asyncio.sleep(0.01), asyncio.to_thread(pending_ticket, client)):
        call = asyncio.create_task(backend.run(HELD, shell=True))
        await reached
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert client.get(backend.ref.id).state == Sandbox.STATE_RUNNING
        eventually(lambda: not client.list_tickets())


async def test_endless_output_is_stopped():
    with pytest.raises(WorkspaceOutputLimitError):
        await SandwardBackend().run(["yes"])
