import asyncio

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from sandward.frameworks.calls import OUTPUT_BYTES
from sandward.frameworks.deepagents import SandwardBackend
from tests.frameworks.conftest import ASKING, COMMENT, HELD, outlast_a_lease, pending_ticket, run_example
from tests.support.processes import eventually


class Scripted(GenericFakeChatModel):
    """Makes its calls, and then repeats what the tools said."""

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *_, **__):
        said = "|".join(each.text for each in messages if each.type == "tool")
        return ChatResult(generations=[ChatGeneration(message=next(self.messages, AIMessage(said)))])


def calling(*calls):
    steps = [{"name": name, "args": args, "id": str(index)} for index, (name, args) in enumerate(calls)]
    return Scripted(messages=iter([AIMessage("", tool_calls=[each]) for each in steps]))


def results(sandbox, *calls):
    agent = create_deep_agent(calling(*calls), backend=SandwardBackend(sandbox))
    return agent.invoke({"messages": "go"})["messages"][-1].text.split("|")


def test_the_example(client, nobody_is_asked):
    model = calling(
        ("write_file", {"file_path": "/workspace/a.py", "content": "print(6 * 6)"}),
        ("edit_file", {"file_path": "/workspace/a.py", "old_string": "* 6", "new_string": "* 7"}),
        ("execute", {"command": "python3 a.py && rm a.py"}),
    )
    assert "|42\n" in run_example("with_deep_agents.py")["solve"](model, "go")
    eventually(lambda: "deep-agent" not in [each.chat_id for each in client.list_sandboxes()])


def test_a_held_command_waits_past_its_timeout_and_a_rejection_reaches_the_model(client, chat, operator):
    with client.create(chat, policy=ASKING, ttl=1) as sandbox:
        operator(COMMENT, None, meanwhile=lambda _: outlast_a_lease(client, chat))
        rejected, approved = results(sandbox, *[("execute", {"command": f"{HELD} && ls", "timeout": 1})] * 2)
    assert COMMENT in rejected and "126" in rejected
    assert approved.startswith("released\n")


def test_a_rejected_write_gives_the_comment(client, chat, operator):
    with client.create(chat, policy={"commands": {"mode": "strict"}}) as sandbox:
        operator(COMMENT)
        assert COMMENT in SandwardBackend(sandbox).upload_files([("/workspace/a", b"")])[0].error


def test_a_held_edit_shows_its_text(client, chat, operator):
    with client.create(chat) as sandbox:
        sandbox.files.write("a", "before\n")
    eventually(lambda: chat not in [each.chat_id for each in client.list_sandboxes()])
    with client.create(chat, policy={"commands": {"mode": "strict"}}) as sandbox:
        operator(COMMENT, meanwhile=(shown := []).append)
        (said,) = results(
            sandbox,
            ("edit_file", {"file_path": "/workspace/a", "old_string": "before", "new_string": "after"}),
        )
    assert COMMENT in said and "after" in str(shown[0])


def test_what_the_suites_outdated_cases_should_check(sandbox):
    backend = SandwardBackend(sandbox)
    for name in ("a1.txt", "a1.txt", "b2.txt", "deep/c3.py", ".hidden"):
        assert backend.write(f"/workspace/{name}", name).error is None
    found = {
        pattern: sorted(each["path"] for each in backend.glob(pattern, "/workspace").matches)
        for pattern in ("*", "[ac]?.txt", ".*")
    }
    assert found == {
        "*": ["/workspace/a1.txt", "/workspace/b2.txt", "/workspace/deep/c3.py"],
        "[ac]?.txt": ["/workspace/a1.txt"],
        ".*": ["/workspace/.hidden"],
    }


def test_the_lease_is_renewed_with_no_with_block(client, chat):
    sandbox = client.create(chat, ttl=1)
    backend = SandwardBackend(sandbox)
    outlast_a_lease(client, chat)
    assert backend.execute("echo out; sleep 0.1; echo err >&2; exit 3").output == "out\nerr\n"
    sandbox.close()


def test_a_timeout_too_much_output_and_an_unusable_command_are_told_to_the_model(sandbox):
    backend = SandwardBackend(sandbox, timeout=2)
    late = backend.execute("echo begun; sleep 60")
    assert late.exit_code == 124 and late.output.startswith("begun\nsandward: ")
    long = backend.execute(f"sleep 2.1; head -c {OUTPUT_BYTES + 1} /dev/zero", timeout=0)
    assert (long.exit_code, long.truncated, len(long.output)) == (0, True, OUTPUT_BYTES)
    assert backend.execute("echo \0").exit_code == 126


async def test_cancelling_withdraws_a_ticket(client, chat):
    with client.create(chat, policy=ASKING) as sandbox:
        call = asyncio.create_task(SandwardBackend(sandbox).aexecute(HELD))
        await asyncio.to_thread(pending_ticket, client)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert sandbox.list_actions(live_only=True) == []
        eventually(lambda: not client.list_tickets())
