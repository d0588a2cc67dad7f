"""The manual's examples work."""

import base64
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from master_service.adapter.settings.config import Config
from sandward.bots.config import BotConfig
from sandward.cli.parser import parse
from sandward.client import PermissionDeniedError
from sandward.master.v1.key_pb2 import Role
from sandward.wire.policy_file import parse_policy
from tests.conftest import scratch_folder, serving
from tests.support.manual import PAGES, Terminal, blocks, example, replaced, shell_example
from tests.support.masters import CHECKOUT
from tests.support.processes import eventually

HANDLERS_ADDRESS = "127.0.0.1:7501"


@pytest.fixture(scope="module")
def handlers_socket():
    with scratch_folder() as folder:
        yield folder / "handler.sock"


@pytest.fixture(scope="module")
def readers_master(handlers_socket):
    """It has the gate on, the tenant of configuration.md, and the agents of escalation.md."""
    with socket.socket() as no_model:
        no_model.bind(("127.0.0.1", 0))
        agents = example("docs/escalation.md", "yaml", "my-model")
        agents = replaced(agents, HANDLERS_ADDRESS, f"unix://{handlers_socket}")
        agents = replaced(agents, "8080", no_model.getsockname()[1])
        tenants = replaced(example("docs/configuration.md", "yaml", "listen:"), "7411", 0)
        tenants = replaced(tenants, "/srv", handlers_socket.parent)
        with serving(yaml.safe_load(tenants + agents), gated=True) as master:
            yield master


@pytest.fixture
def reader(readers_master):
    with readers_master.client() as client:
        yield client


@pytest.fixture
def terminal(readers_master, scratch):
    return Terminal(readers_master.env, scratch)


def live_chats(client):
    return [each.chat_id for each in client.list_sandboxes()]


def examples(language):
    found = ((page, text) for page in PAGES for text in blocks(page, language))
    # A handler has a test of its own below, and test_guides.py runs the guides' programs.
    alone = ((page, text) for page, text in found if "\nserve(" not in text and "# service.py" not in text)
    return [pytest.param(text, id=page.name) for page, text in alone]


@pytest.mark.parametrize("source", examples("python"))
@pytest.mark.long
def test_python_examples_run(master, scratch, source):
    subprocess.run([sys.executable, "-c", source], env=master.env, cwd=scratch, check=True, timeout=60)


@pytest.mark.parametrize("text", examples("yaml"))
def test_yaml_examples_are_a_config_or_a_policy(text):
    document = yaml.safe_load(text)
    if "operators" in document:
        assert BotConfig(name="bot", **document).operators
        return
    assert (
        Config(**document)
        if document.keys() <= Config.model_fields.keys()
        else parse_policy(document).ByteSize()
    )


def test_every_command_in_a_shell_example_has_the_options_that_it_is_given():
    scripts = "\n".join(each for page in PAGES for each in blocks(page, "sh"))
    commands = re.findall(r"(?:^|\$\(|\| |master |or: )sandward ((?:'.*?'|[^#>)\n])*)", scripts, re.MULTILINE)
    assert len(commands) > 20
    for command in commands:
        assert parse(shlex.split(command)).handler


@pytest.mark.long
def test_the_readme_runs_a_projects_tests(terminal, scratch):
    shutil.copytree(CHECKOUT / "examples/textstats", scratch / "examples/textstats")
    assert "Ran 3 tests" in terminal.paste(shell_example("README.md", "sandward run"))


def test_a_chats_sandbox_is_made_used_and_removed(terminal, reader, scratch):
    shutil.copytree(CHECKOUT / "examples/textstats", scratch / "examples/textstats")
    assert re.search(r"\d+ textstats.py", terminal.paste(shell_example("docs/cli.md", "sandward create")))
    assert "my-chat" not in live_chats(reader)


@pytest.mark.long
def test_a_project_is_tested_with_dev(terminal, scratch):
    shutil.copytree(CHECKOUT / "examples/textstats", scratch / "examples/textstats")
    assert "Ran 3 tests" in terminal.paste(shell_example("docs/dev.md", "--dev"))


def test_grpcurl_creates_executes_and_deletes(terminal, readers_master, reader, needs):
    needs("grpcurl")
    script = shell_example("docs/api.md", "CreateSandbox")
    screen = terminal.paste(replaced(script, "127.0.0.1:7411", readers_master.tcp_addresses[0]))
    assert [base64.b64decode(each) for each in re.findall('"data": "(.*)"', screen)] == [b"hi\n"]
    assert "hello" not in live_chats(reader)


@pytest.mark.parametrize(("decision", "code", "left"), [("approve", 0, []), ("reject", 126, ["logs"])])
@pytest.mark.long
def test_a_held_command_is_decided_in_another_terminal(terminal, reader, scratch, decision, code, left):
    deciding = shell_example("docs/approvals.md", "tickets approve")
    if decision == "reject":
        deciding, found = re.subn("sandward tickets approve.*# or: ", "", deciding)
        assert found
    with terminal.start(shell_example("docs/approvals.md", "sandward exec")) as held:
        try:
            ticket = next(filter(None, (re.search(r"ticket (\w+)", line) for line in held.stdout)))[1]
            assert "| rm -r logs" in terminal.paste(deciding, ID=ticket)
            assert held.wait(timeout=30) == code
        finally:
            reader.delete("tidy")
    assert [each.name for each in scratch.glob("tmp.*/*")] == left


def test_check_gives_a_verdict(terminal):
    verdict = json.loads(terminal.paste(shell_example("docs/approvals.md", "sandward check")))
    assert (verdict["decision"], verdict["class"]) == ("ask", "P0")


@pytest.mark.long
def test_staged_changes_are_shown_and_applied_in_part(terminal, reader, scratch):
    screen = terminal.paste(shell_example("docs/staging.md", "--staged"))
    assert "\n-precious\n" in screen and "\n+done\n" in screen
    files = {each.name: each.read_text() for each in scratch.glob("tmp.*/*")}
    assert files == {"data.txt": "precious\n", "notes.txt": "done\n"}
    assert reader.list_changes("draft") == []


@pytest.mark.long
def test_a_deletion_is_undone_and_its_chat_forked(terminal, reader, scratch):
    screen = terminal.paste(shell_example("docs/checkpoints.md", "sandward undo"))
    assert "1 deleted: data.txt" in screen
    assert [each.read_text() for each in scratch.glob("tmp.*/*")] == ["precious\n"]
    assert reader.connect("experiment").files.read("data.txt") == b"other\n"


@pytest.mark.long
def test_a_conversation_with_a_file_ends_in_an_answer(master, scratch):
    screen = Terminal(master.env, scratch).paste(shell_example("docs/help-desk.md", "task follow-up"))
    assert "\norder 1042\n" in screen and "is COMPLETED by first for olga" in screen


@pytest.mark.long
def test_an_artifact_is_kept_and_fetched(terminal):
    assert "\n42\nhttp://" in terminal.paste(shell_example("docs/storage.md", "artifacts put"))


@pytest.mark.long
def test_a_learned_policy_lets_its_command_succeed(terminal, scratch, needs):
    needs("strace")
    screen = terminal.paste(shell_example("docs/policy.md", "policy learn"))
    assert "No such file" in screen and screen.endswith(Path("/etc/shells").read_text())
    learned = yaml.safe_load((scratch / "policy.yaml").read_text())
    assert learned == {"filesystem": {"read_only": ["/etc/shells"]}}


def test_a_key_is_made_for_another_tenant(terminal, readers_master):
    token = terminal.paste(shell_example("docs/configuration.md", "keys create")).split()[-1]
    with readers_master.client(token) as client, client.create("c", policy={"profile": "online"}) as sandbox:
        assert sandbox.info.policy.profile == "online"  # Only that tenant has it.


def test_a_bot_is_started_with_a_key_of_each_role(terminal, readers_master, reader):
    """The bot itself is left to tests/bots, which has a stand-in for its platform."""
    script = shell_example("docs/bots.md", "sandward bot")
    show_keys = "printenv SANDWARD_BOT_SERVICE_KEY SANDWARD_BOT_OPERATOR_KEY # "
    service, operator = terminal.paste(replaced(script, "sandward bot", show_keys)).split()[-2:]
    roles = {key.name: list(key.roles) for key in reader.list_keys()}
    assert (roles["bot"], roles["bot-desk"]) == ([Role.ROLE_SERVICE], [Role.ROLE_OPERATOR])
    with readers_master.client(service) as user, readers_master.client(operator) as desk:
        list(desk.audit_records())
        with pytest.raises(PermissionDeniedError):
            list(user.audit_records())


def test_the_served_handler_answers_one_task_and_passes_on_another(terminal, reader, handlers_socket):
    source = example("docs/escalation.md", "python", "\nserve(")
    source = replaced(source, HANDLERS_ADDRESS, f"unix://{handlers_socket}")
    with subprocess.Popen([sys.executable, "-c", source]) as handler:
        try:
            eventually(handlers_socket.exists)
            screen = terminal.paste(shell_example("docs/escalation.md", "task submit"))
            refund = reader.submit_task("a refund, please", chain="urgent")
            refund = reader.wait_for_task(refund.task_id, until_human=True)
        finally:
            handler.terminate()
    assert "is COMPLETED" in screen and "Attempt 1 says hello" in screen
    assert refund.status == "HUMAN_WORKING"
    assert [each.error for each in refund.history] == ["refunds need a person"]


def test_the_contributed_rule_decides_its_command(terminal, scratch):
    [rule] = blocks("CONTRIBUTING.md", "toml")
    page = (CHECKOUT / "CONTRIBUTING.md").read_text()
    [(trying, name)] = re.findall(r"`(echo .*sandward check)` now names the rule `(.*?)`", page)
    shutil.copytree(CHECKOUT / "agent_service", scratch / "agent_service")
    with (scratch / "agent_service/gate/rules/packages.toml").open("a") as family:
        family.write("\n" + textwrap.dedent(rule))
    verdict = json.loads(terminal.paste(trying, PYTHONPATH=str(scratch)))
    assert (verdict["rule"], verdict["class"], verdict["decision"]) == (name, "P0", "ask")


def test_links_lead_somewhere():
    links = (
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    )
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_links_to_headings_lead_to_one():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    links = [
        (page, path, anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\(([^):#]*)#([^)]+)", page.read_text())
    ]
    lost = [each for each in links if each[2] not in anchors(each[0].parent / (each[1] or each[0].name))]
    assert links and lost == []


def test_each_guarantee_names_a_test_that_exists():
    page = CHECKOUT / "docs/guarantees.md"
    named = re.findall(r"\[(\w+)\]\((\.\./tests/[\w/]+\.py)\)", page.read_text())
    missing = [name for name, path in named if f"def test_{name}(" not in (page.parent / path).read_text()]
    assert named and not missing
