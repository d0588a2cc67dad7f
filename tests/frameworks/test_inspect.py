import asyncio
from importlib.metadata import entry_points

import inspect_ai
import pytest
import yaml
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import OutputLimitExceededError, SandboxUnavailableError, SandboxUserUnsupportedError

from sandward.client import SandwardError
from sandward.frameworks.inspect_ai import SandwardEnvironment
from tests.frameworks.conftest import (
    ASKING,
    COMMENT,
    HELD,
    outlast_a_lease,
    point_at,
    run_example,
    undoable_master,
)

pytestmark = pytest.mark.usefixtures("nothing_is_left")


def calling(*commands):
    """Makes its calls, and then repeats what the tool said."""

    def answer(messages, *_):
        said = [each.text for each in messages if each.role == "tool"]
        if len(said) < len(commands):
            output = ModelOutput.for_tool_call("mock", "bash", {"command": commands[len(said)]})
        else:
            output = ModelOutput.from_content("mock", "|".join(said))
        output.usage = ModelUsage()  # Else it downloads a tokenizer to count with.
        return output

    return get_model("mockllm/model", custom_outputs=answer, memoize=False)


def evaluate(model, sandbox="sandward", **options):
    task = inspect_ai.Task([Sample("go")], solver=[use_tools(bash()), generate()], sandbox=sandbox)
    (log,) = inspect_ai.eval(task, model, **options)
    assert log.status == "success", log.error
    return log.samples[0].output.completion.split("|")


@pytest.fixture
async def box(environment):
    environments = await SandwardEnvironment.sample_init("test", None, {})
    yield environments["default"]
    await SandwardEnvironment.task_cleanup("test", None, True)


def test_the_example(nobody_is_asked):
    task = run_example("with_inspect.py")["count_lines"]()
    (log,) = inspect_ai.eval(task, calling("wc -l < notes.txt; rm notes.txt"))
    assert log.status == "success", log.error
    assert log.samples[0].output.completion.strip() == "3"


def test_the_entry_point_that_inspect_loads_registers_it():
    assert entry_points(group="inspect_ai")["sandward"].load().SandwardEnvironment is SandwardEnvironment


def test_a_held_command_waits_and_a_rejection_reaches_the_model(client, operator, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(yaml.safe_dump(ASKING))
    operator(COMMENT, None)
    rejected, approved = evaluate(calling(*[f"{HELD} && ls"] * 2), ("sandward", str(policy)))
    assert COMMENT in rejected and approved.strip() == "released"


async def test_the_lease_is_renewed_until_the_sample_ends(monkeypatch):
    with undoable_master(env={"SANDWARD_LEASES__DEFAULT_TTL": "1s"}) as brief, brief.client() as client:
        point_at(brief, monkeypatch)
        environments = await SandwardEnvironment.sample_init("test", None, {})
        await asyncio.to_thread(outlast_a_lease, client, environments["default"].chat_id)
        await SandwardEnvironment.sample_cleanup("test", None, environments, False)
        assert client.list_sandboxes() == client.list_workspaces() == []


def test_without_cleanup_the_sandbox_is_kept_until_the_command_line_removes_it(client, capsys):
    evaluate(calling("echo kept > file"), sandbox_cleanup=False)
    chat = capsys.readouterr().out.partition("cleanup sandward ")[2].split()[0]
    asyncio.run(SandwardEnvironment.cli_cleanup(None))
    with client.connect(chat) as sandbox:
        assert sandbox.files.read("file") == b"kept\n"
    client.delete(chat)
    asyncio.run(SandwardEnvironment.cli_cleanup(None))
    with pytest.raises(ValueError, match="not a chat that Inspect made"):
        asyncio.run(SandwardEnvironment.cli_cleanup("deep-agent"))


async def test_a_policy_that_is_refused_leaves_nothing(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("commands: {mode: unchecked}")
    with pytest.raises(SandwardError, match="mode"):
        await SandwardEnvironment.sample_init("test", str(policy), {})


async def test_endless_output_is_stopped(box):
    with pytest.raises(OutputLimitExceededError):
        await box.exec(["yes"])


async def test_with_no_writable_root_there_is_one_user(box):
    own = (await box.exec(["id", "-un"])).stdout.strip()
    await box.write_file("file", "text", user=own)
    assert (await box.exec(["cat", "file"])).stdout == "text"
    for call in (box.exec(["true"], user="daemon"), box.read_file("file", user="daemon")):
        with pytest.raises(SandboxUserUnsupportedError):
            await call


async def test_a_deleted_sandbox_is_unavailable(box, client):
    client.delete(box.chat_id)
    with pytest.raises(SandboxUnavailableError):
        await box.exec(["true"])
