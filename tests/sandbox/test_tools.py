import json
import shutil

import jsonschema
import pytest

from sandward.client import FailedPreconditionError, InvalidArgumentError, NotFoundError, ToolCall
from tests.conftest import scratch_folder
from tests.support.calls import refused, sh
from tests.support.masters import CHECKOUT

pytestmark = pytest.mark.backends()

BUILT_IN = ["shell", "resume", "read", "write", "edit", "list", "search"]
MANIFESTS = {
    "echo": "description: Echoes.\r\ncommand: [cat]\r\nrisk: p3\r\n",
    "slow": "description: Hangs.\ncommand: [sleep, 300]\ntimeout: 0.1\nrisk: P3\n",
    "bad-schema": "description: x\ncommand: [cat]\nparameters: {type: object, required: 1}\n",
    "bad-key": "description: x\ncomand: [cat]\n",
    "bad-yaml": "description: [\n",
    "read": "description: x\ncommand: [cat]\n",
}


@pytest.fixture(scope="module")
def tools_dir():
    with scratch_folder() as folder:
        shutil.copytree(CHECKOUT / "examples/tools", folder, dirs_exist_ok=True)
        for name, text in MANIFESTS.items():
            (folder / name).mkdir()
            (folder / name / "tool.yaml").write_text(f"\ufeffname: {name}\n{text}")
        yield str(folder)


@pytest.fixture
def master(shared_master, backend, tools_dir):
    return shared_master(backend, tools_dir=tools_dir)


def call(sandbox, name, /, **arguments):
    return sandbox.run(ToolCall(name=name, arguments=json.dumps(arguments)))


@pytest.mark.on_host
def test_tools_are_listed_for_models_and_broken_ones_are_reported(sandbox):
    tools = sandbox.list_tools()
    functions = [each["function"] for each in tools.definitions()]
    assert [each["name"] for each in functions] == [*BUILT_IN, "echo", "outline", "slow"]
    for function in functions:
        jsonschema.Draft202012Validator.check_schema(function["parameters"])
    assert ".0" not in json.dumps([each["parameters"] for each in functions])
    assert {name: problem.split(": ")[1] for name, problem in tools.broken.items()} == {
        "bad-key": "comand",
        "bad-schema": "parameters",
        "bad-yaml": "line 3",
        "read": "a built-in tool has that name",
    }
    with refused(FailedPreconditionError, "TOOL_BROKEN", "did you mean command?"):
        call(sandbox, "bad-key")


@pytest.mark.on_host
def test_arguments_are_data(sandbox):
    arguments = {"text": "$(touch wrong) `id` '\"\n", "n": 2**60}
    assert (
        json.loads(sandbox.execute(ToolCall(name="echo", arguments=json.dumps(arguments))).wait().text)
        == arguments
    )
    assert call(sandbox, "search", pattern="$(touch wrong)", path="--version").action.result.exit_code == 2
    assert sh(sandbox, "ls") == ""


BAD_ARGUMENTS = [
    ("{", "not JSON"),
    ("[]", "not of type 'object'"),
    ("", "'path' is a required"),
    ('{"path": 1}', "path: 1 is not of type"),
    ('{"path": "a", "extra": 1}', "'extra'"),
    ('{"path": "\\ud800"}', "not JSON"),
    ("[" * 100_000, "not JSON"),
]


@pytest.mark.on_host
def test_bad_arguments_run_nothing(sandbox):
    for arguments, naming in BAD_ARGUMENTS:
        with refused(InvalidArgumentError, "INVALID_TOOL_ARGUMENTS", naming):
            sandbox.run(ToolCall(name="outline", arguments=arguments))
        assert sandbox.list_actions() == []


@pytest.mark.on_host
def test_a_call_keeps_to_the_manifest(sandbox):
    assert sandbox.run(ToolCall(name="slow"), timeout=300).action.result.exit_code == 124
    with refused(InvalidArgumentError, "INVALID_FIELD", "env"):
        sandbox.run(ToolCall(name="echo"), env={"LD_PRELOAD": "/workspace/x"})


@pytest.mark.on_host
def test_the_example_tool(sandbox):
    sandbox.files.write("a.py", "class A:\n    def f(self, x=1): ...\n    def _g(self): ...\n")
    assert call(sandbox, "outline", path="a.py").output == "1-3\tclass A\n2-2\t  def f(self, x=1)\n"


@pytest.mark.on_host
def test_the_policy_limits_the_tools(client, chat):
    with client.create(chat, policy={"tools": ["read", "echo"]}) as sandbox:
        assert [tool.name for tool in sandbox.list_tools().available] == ["read", "echo"]
        assert sh(sandbox, "cd /opt/tools && ls") == "echo\nread\n"
        for name in ("shell", "outline", "../tools/outline"):
            with refused(NotFoundError, "TOOL_NOT_FOUND", "it has: read, echo"):
                call(sandbox, name)


def test_the_file_tools(sandbox):
    assert (
        call(sandbox, "write", path="src/a.txt", content="one\nTwo\n").output
        == "wrote 8 bytes to /workspace/src/a.txt\n"
    )
    assert call(sandbox, "edit", path="src/a.txt", old_text="one", new_text="1").action.result.exit_code == 0
    assert "not in the file" in call(sandbox, "edit", path="src/a.txt", old_text="one", new_text="1").text
    assert call(sandbox, "read", path="src/a.txt").output == "1\t1\n2\tTwo\n"
    assert call(sandbox, "read", path="src/a.txt", first_line=2, line_count=1.0).output == "2\tTwo\n"
    assert call(sandbox, "list", recursive=True).output == "src/\nsrc/a.txt  (6 bytes)\n"
    assert (
        call(sandbox, "search", pattern=r"t\w+", ignore_case=True, glob="*.txt").output
        == "./src/a.txt:2:Two\n"
    )
    assert "No such file" in call(sandbox, "read", path="missing").text
    assert "[binary file" in call(sandbox, "read", path="/bin/ls").output
    sh(sandbox, "seq 100000 > long; head -c 1M /dev/zero | tr '\\0' x > wide")
    long = call(sandbox, "read", path="long")
    assert not long.HasField("omitted") and f"first_line {long.step.lines}]" in long.output
    assert call(sandbox, "read", path="wide").output.endswith(f"x [{2**20 - 2000} more bytes]\n")


def test_a_model_can_drive_an_interactive_program(sandbox):
    report = call(
        sandbox, "shell", command='read -p "Go? " a; echo "$a!"; sleep 300', interactive=True, yield_after=0
    )
    action_id, seen = report.action.action_id, report.output
    seen += call(sandbox, "resume", action_id=action_id, input="yes\n", yield_after=0).output
    while "yes!\n" not in seen:
        seen += call(sandbox, "resume", action_id=action_id, yield_after=0.05).output
    assert "cancelled" in call(sandbox, "resume", action_id=action_id, kill=True).text
    for start in (0, 0.0):  # To JSON Schema, both are integers.
        assert "yes!" in call(sandbox, "resume", action_id=action_id, offset=start).output
    call(sandbox, "shell", command="cd /tmp", shell="s")
    assert call(sandbox, "shell", command="pwd", shell="s").output == "/tmp\n"


def test_search_misses_nothing_in_silence(sandbox):
    for name, content in {"src/a.js": b"x = 1\r\n", "b.ts": b"x = 1\n", "c.txt": b"x = '\xe9'\n"}.items():
        sandbox.files.write(name, content)
    for glob in ("*.{js,ts}", "**/*.?s", None):
        found = call(sandbox, "search", pattern="1$", glob=glob, ignore_case=None).output
        assert sorted(found.splitlines()) == ["./b.ts:1:x = 1", "./src/a.js:1:x = 1"]
    assert "c.txt" in call(sandbox, "search", pattern="x", glob="*.txt").output
    with refused(InvalidArgumentError, "INVALID_TOOL_ARGUMENTS", "give the folder as `path`"):
        call(sandbox, "search", pattern="x", glob="src/*.js")


def test_write_makes_no_file_of_a_folders_name(sandbox):
    with refused(InvalidArgumentError, "INVALID_FIELD", "names a folder"):
        call(sandbox, "write", path="src/", content="")
    assert sandbox.files.list_folder() == []


@pytest.mark.backends("process", "docker")
def test_a_file_is_not_a_progress_bar(sandbox):
    sandbox.files.write("a\rb", b"before\rafter\nx\x08y \x1b[1mz\r\n\xe9\xe8\xe0\n")
    shown = "1\tbefore\rafter\n2\tx\\x08y \\x1b[1mz\n3\t\ufffd\ufffd\ufffd\n"
    assert call(sandbox, "read", path="a\rb").output == shown
    assert call(sandbox, "list").output.startswith("a\rb ")
    sandbox.files.write("a\rb", "before\rafter\r\n")
    assert call(sandbox, "search", pattern="before").output == "./a\rb:1:before\rafter\n"


@pytest.mark.backends("process", "docker")
def test_an_edit_keeps_mixed_line_ends(sandbox):
    sandbox.files.write("a", "one\r\ntwo\r\nthree\n")
    call(sandbox, "edit", path="a", old_text="one\ntwo", new_text="1\n2")
    assert sandbox.files.read("a") == b"1\r\n2\r\nthree\n"
