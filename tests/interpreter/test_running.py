"""Code in real kernels. A kernel takes a second to start, so each test covers much."""

import json

import pytest

from sandward.agent.v1.action_pb2 import Action, Result
from sandward.client import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    Printed,
    ResourceExhaustedError,
    ToolCall,
)
from tests.gate.waiting import audit
from tests.gateway.test_mcp import connected
from tests.support.calls import refused, sh, workload
from tests.support.images import Layout, busybox
from tests.support.processes import eventually

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
SHOW_PNG = f"from IPython.display import *\ndisplay(Image({PNG!r}))"


def started(sandbox, code, first="", **options):
    execution = sandbox.interpreter.start(f"{first}\nprint('begun', flush=True)\n{code}", **options)
    next(each for each in execution.events() if isinstance(each, Printed))
    return execution


@pytest.mark.backends()
def test_state_output_displays_and_errors(sandbox):
    run = sandbox.interpreter.run
    first = run("import os, sys\nx = 41\nprint('é'); print('bad', file=sys.stderr)\nx + 1", request_id="r")
    assert (first.stdout, first.stderr, first.text, first.execution_count) == ("é\n", "bad\n", "42", 1)
    assert (first.exit_code, first.error, first.action.kind) == (0, None, Action.KIND_CODE)
    assert sandbox.interpreter.attach(first.action.action_id).wait() == first

    execution = sandbox.interpreter.start(f"print(1)\n{SHOW_PNG}\nprint(2)\ndisplay(JSON({{'a': x}}))\n1 / 0")
    seen = []
    while event := next((each for each in execution.events() if not isinstance(each, Action)), None):
        seen.append(event)
        execution.detach()  # The next comes by a new stream, from this one's cursor.
    one, image, two, data, error = seen
    assert (one.text, two.text, image.data["image/png"], image.is_main_result) == ("1\n", "2\n", PNG, False)
    assert json.loads(data.data["application/json"]) == {"a": 41}
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback and "\x1b" not in error.traceback

    assert run("os.environ['A'], os.environ['HOME']", env={"A": "1", "HOME": "/x"}).text == "('1', '/x')"
    assert run("os.getenv('A'), os.environ['HOME']").text == repr((None, sh(sandbox, "printf %s ~")))
    assert run("_ = os.system('echo child')").stdout == "child\n"
    assert run("if x:\n    !echo {x}\nlines = !echo b\nlines").text == "['b']"
    assert run("%%bash\necho $((6 * 7))").stdout == "42\n"
    assert run("import asyncio\nawait asyncio.sleep(0, 'woke')").text == "'woke'"
    assert [run(each).error.name for each in ("x x", "input()")] == [
        "SyntaxError",
        "StdinNotImplementedError",
    ]
    assert sandbox.files.list_folder() == []


@pytest.mark.backends()
@pytest.mark.long
def test_interrupts_timeouts_and_deaths(sandbox):
    run = sandbox.interpreter.run
    execution = started(sandbox, "time.sleep(300)", first="import os, subprocess, time; x = 1")
    queued = sandbox.interpreter.start("x = 2")
    queued.interrupt()
    execution.interrupt()
    assert (execution.wait().error.name, queued.wait().error.name) == ("KeyboardInterrupt", "Cancelled")

    # Not os.system, which ignores an interrupt that comes while it waits.
    late = run("subprocess.Popen('setsid sleep 300 &', shell=True); time.sleep(300)", timeout=0.3)
    assert (late.exit_code, late.error.name, run("x").text) == (124, "TimeoutError", "1")
    assert "sleep 300" not in str(workload(sandbox))

    died = run("os._exit(3)")
    assert (died.error.name, died.exit_code, died.action.result.context_reset) == ("DeadKernelError", 3, True)
    deaf = started(sandbox, "while 1: pass", first="import signal; signal.signal(2, signal.SIG_IGN)")
    deaf.cancel()
    assert deaf.wait().action.result.context_reset and deaf.action.execution_count == 1
    assert sandbox.files.list_folder("/dev/shm") == []


@pytest.mark.backends("process")
@pytest.mark.long
def test_what_a_kernel_sends_is_bounded(client, chat):
    with client.create(chat, policy={"limits": {"memory": "400MiB"}}) as sandbox:
        run = sandbox.interpreter.run
        assert len(run("print('x' * 20_000_000)").stdout) == 20_000_001
        [large] = run("display({'text/plain': 'a', 'text/html': 'b' * 4_000_000}, raw=True)").displays
        assert (dict(large.data), large.omitted) == ({"text/plain": b"a"}, ["text/html"])
        for form in ("'b' * 9_000_000", "[[]] * 300_000"):
            assert "left out" in run(f"display({{'application/json': {form}}}, raw=True)").stderr
        forged = """
k = get_ipython().kernel
for kind in ("stream", "display_data", "execute_input", "error"):
    for value in (None, 2**70, [1], {"image/png": "a", "../x": ""}):
        fields = dict.fromkeys(("text", "data", "execution_count", "ename", "traceback"), value)
        k.session.send(k.iopub_socket, kind, fields, k.get_parent())
k.iopub_socket.send_multipart([b"<IDS|MSG>", b"", b"{", b"[]", b"", b"\\xff"])
"fine"
"""
        assert run(forged).text == "'fine'"
        killed = run("held = [b'x' * 2**26 for _ in range(20)]")
        assert killed.action.result.outcome == Result.OUTCOME_OUT_OF_MEMORY and "memory" in killed.error.value
        assert run("'k' in dir()").text == "False"


@pytest.mark.backends("process")
def test_contexts_are_apart_and_a_ports_lease_only_manages_them(client, chat):
    with client.create(chat, policy={"filesystem": {"home": "user"}}) as sandbox:
        manager, run = client.connect(chat, scopes=["ports"]).interpreter, sandbox.interpreter.run
        other = manager.create_context(cwd="/tmp", request_id="r")
        assert manager.create_context(cwd="/tmp", request_id="r") == other and not workload(sandbox)
        with refused(PermissionDeniedError, "SCOPE_MISSING"):
            manager.run("1")
        default = sandbox.interpreter.start("x = 1\n%pwd")
        assert run("%pwd", context_id=other.context_id).text == "'/tmp'"
        assert default.wait().text == "'/home/user'" and sandbox.files.list_folder() == []
        assert run("x", context_id=other.context_id).error.name == "NameError"
        assert [each.context_id for each in manager.list_contexts()] == [other.context_id, "python"]

        running = started(sandbox, "import time; time.sleep(300)", context_id=other.context_id)
        queued = sandbox.interpreter.start("1", context_id=other.context_id)
        manager.delete_context(other.context_id)
        assert "deleted" in running.wait().error.value and queued.wait().error.name == "Cancelled"
        with refused(NotFoundError, "CONTEXT_NOT_FOUND"):
            run("1", context_id=other.context_id)
        manager.delete_context(other.context_id, allow_missing=True)
        manager.restart_context("python")
        assert not workload(sandbox)

        with refused(FailedPreconditionError, "KERNEL_MISSING", "cobol"):
            run("1", language="cobol")
        with refused(InvalidArgumentError, "INVALID_FIELD", "/nowhere"):
            manager.create_context(cwd="/nowhere")
        with refused(ResourceExhaustedError, "TOO_MANY_CONTEXTS"):
            for _ in range(16):
                manager.create_context()


@pytest.mark.long
def test_code_is_held_audited_and_checkpointed_and_outlasts_a_pause_and_its_master(new_master, scratch):
    master = new_master(gated=True)
    (scratch / "work").mkdir()
    (precious := scratch / "work/precious").write_text("keep me")
    master.give(scratch / "work")
    with master.client() as client:
        sandbox = client.create("c", workspace=scratch / "work", ttl=120)
        sandbox.interpreter.run("from os import remove as drop\nname = 'precious'")
        held = sandbox.interpreter.start("drop(name)")
        ticket_id = next(each.ticket_id for each in held.events() if each.ticket_id)
        [ticket] = eventually(client.list_tickets)
        assert ticket.action.command == "drop(name)" and "precious" in ticket.action.verdict.finding.reason
        client.reject(ticket_id, comment="no")
        error = held.wait().error
        assert (error.name, error.value[-4:]) == ("Refused", ": no") and precious.exists()
        assert "drop(name)" in str(audit(client, "c", 4))
        client.pause("c")
        client.resume("c")
    master.kill()
    with master.start().client() as client:
        assert client.connect("c").interpreter.run("name").text == "'precious'"
        undoable = client.create("u", policy={"filesystem": {"checkpoints": "auto"}})
        assert undoable.interpreter.run("%%writefile a\nb").action.result.checkpoint_id
        client.undo("u")
        assert sh(undoable, "ls") == ""


@pytest.mark.long
async def test_the_tool_shows_images_over_mcp_and_the_command_line_saves_them(master, client, chat, scratch):
    async with connected(master, "--chat", chat, "--interpreter") as session:
        assert "run_code" in [each.name for each in (await session.list_tools()).tools]
        text, image = (await session.call_tool("run_code", {"code": f"x = 6\n{SHOW_PNG}\nx * 7"})).content
        assert "[image/png]\n42\n" in text.text and image.mime_type == "image/png"
        failed = await session.call_tool("run_code", {"code": "y"})
        assert failed.is_error and "NameError" in failed.content[0].text

        done = master.cli("code", "run", chat, "--save", scratch, input=f"{SHOW_PNG}\nx".encode())
        assert done.stdout.endswith(b"6\n") and [each.read_bytes() for each in scratch.glob("*.png")] == [PNG]
        with client.connect(chat) as sandbox:
            assert "run_code" not in [each.name for each in sandbox.list_tools().available]


def test_a_policy_names_the_tool_or_withholds_it(client, chat):
    with client.create(chat, policy={"tools": ["run_code"]}) as sandbox:
        assert [each.name for each in sandbox.list_tools().available] == ["run_code"]
    with (
        client.create(f"{chat}-2", policy={"tools": ["read"]}) as sandbox,
        refused(NotFoundError, "TOOL_NOT_FOUND"),
    ):
        sandbox.run(ToolCall(name="run_code", arguments='{"code": "1"}'))


def test_an_image_with_no_python_gets_sandwards_own(master, client, chat, scratch):
    client.pull_image(Layout(scratch / "layout").add("bare", busybox()), name="bare")
    with client.create(
        chat, policy={"backend": "process", "image": "bare", "filesystem": {"writable_root": True}}
    ) as sandbox:
        done = sandbox.interpreter.run("import ipykernel\nopen(ipykernel.__file__, 'a')")
        assert "Read-only" in done.error.value or "Permission" in done.error.value, done.error


@pytest.mark.long
def test_with_no_ipykernel_the_error_says_how_to_get_one(new_master, scratch):
    (scratch / "sitecustomize.py").write_text("import sys; sys.modules['ipykernel'] = None")
    with new_master(env={"PYTHONPATH": scratch}).client() as client:
        done = client.create("c", policy={"environment": {"PATH": "/nowhere"}}).interpreter.run("1")
    assert (done.exit_code, done.error.name) == (
        127,
        "FailedToStart",
    ) and "sandward[interpreter]" in done.error.value
