"""A release's running sandboxes, and the programs that were written for it, under today's master."""

import contextlib
import json
import signal
import sys
from pathlib import Path

import pytest

from sandward.client import FailedPreconditionError, ToolCall, UnauthenticatedError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.compatibility.releases import output_of, serve_with
from tests.gate.waiting import hold
from tests.policy.conftest import STAGED, fill, web  # noqa: F401
from tests.policy.test_egress import allowing, fetch, refusals
from tests.support.calls import read_until, refused, sh
from tests.support.masters import Master
from tests.support.processes import eventually, is_alive

ASKING = {"mode": "unchecked", "rules": [{"match": "date", "decision": "ask"}]}
WAITING = "echo before | tee kept; until [ -e go ]; do sleep 0.1; done; echo after"


@pytest.mark.backends("process", "docker")
def test_a_releases_sandboxes_go_on_under_todays_master(release, backend, scratch, web):  # noqa: F811
    server, project = web(), fill(scratch / "project", {"old": "old\n"})
    config = {
        "tenants": {"default": {"profiles": {"default": {"commands": ASKING}}}},
        "tools_dir": str(release.folder / "examples/tools"),
        **({"docker": {"image": release.image}} if backend == "docker" else {}),
    }
    with contextlib.closing(Master(scratch, config, backend=backend)) as master:
        with serve_with(master, release.python).client() as client:
            sandboxes = {
                "plain": client.create("plain"),
                "staged": client.create("staged", workspace=project, policy=STAGED),
                "listed": client.create("listed", policy=allowing(server.address)),
            }
            agents = {chat: master.agent_pid(each.info.sandbox_id) for chat, each in sandboxes.items()}
            running = [each.execute(WAITING) for each in sandboxes.values()]
            for process in running:
                read_until(process, "before")
            sh(client.create("stopped"), "echo before > kept")
            client.stop("stopped")
            held, ticket_id = hold(client, sandboxes["plain"], "date -d @0 +%Y")
            old_lease = client.connect("plain")
            with refused(FailedPreconditionError, "AGENT_OUTDATED", "restart"):
                old_lease.interpreter.run("1")

            master.kill(signal.SIGTERM)
            assert "403" in fetch(sandboxes["listed"], "http://127.0.0.3:9/")
            master.start()
            with master.client() as today:
                today.reconcile()
                assert {each.chat_id: each.state for each in today.list_sandboxes()} == {
                    **dict.fromkeys(sandboxes, Sandbox.STATE_RUNNING),
                    "stopped": Sandbox.STATE_STOPPED,
                }
                for (chat, sandbox), process in zip(sandboxes.items(), running, strict=True):
                    assert master.agent_pid(sandbox.info.sandbox_id) == agents[chat]
                    sandbox.renew()
                    anew = today.connect(chat)
                    sh(anew, "touch go")
                    assert anew.attach(process.action.action_id).wait().text == "before\nafter\n"
                    assert process.wait().exit_code == 0
                    sh(anew, "rm go")
                    assert "before" in sh(anew, ToolCall(name="read", arguments='{"path": "kept"}'))
                    assert "outline" in [each.name for each in anew.list_tools().available]

                today.approve(ticket_id)
                assert held.wait().text == "1970\n"
                held, ticket_id = hold(today, sandboxes["plain"], "date")
                today.reject(ticket_id)
                assert held.wait().outcome == "refused"
                today.revoke_lease("plain", old_lease.lease.lease_id)
                with refused(UnauthenticatedError, "TOKEN_REVOKED"):
                    sh(old_lease, "true")

                assert fetch(sandboxes["listed"], f"http://{server.address}/hello") == "hi\n"
                assert "403" in fetch(sandboxes["listed"], "http://127.0.0.4:9/")
                eventually(lambda: refusals(today, "listed") == ["127.0.0.3:9", "127.0.0.4:9"])

                assert not (project / "kept").exists()
                assert today.approve(today.apply_changes("staged").ticket_id).changes.applied
                assert (project / "kept").read_text() == "before\n"

                for chat in (*sandboxes, "stopped"):
                    today.stop(chat)
                    today.start(chat)
                    assert sh(today.connect(chat), "cat kept") == "before\n"
                assert not any(map(is_alive, agents.values()))
                assert "403" in fetch(today.connect("listed"), "http://127.0.0.5:9/")
                for chat in (*sandboxes, "stopped"):
                    today.delete(chat)
                assert refusals(today, "listed")[2:] == ["127.0.0.5:9"]
                assert "gap" not in [each.kind for each in today.audit_records()]
        assert master.cli("audit", "verify").returncode == 0


@pytest.mark.parametrize("through", ["master", "gateway"])
@pytest.mark.long
def test_a_program_on_a_releases_sdk_works(release, new_master, through):
    master = new_master(gateway=through == "gateway")
    address = master.address if through == "master" else master.gateway
    program = Path(__file__).with_name("released_program.py")
    assert output_of([release.python, program, address, master.token], master) == "COMPLETED\n"


@pytest.mark.long
def test_a_releases_command_line_works(release, new_master, scratch):
    master, project = new_master(), fill(scratch / "project", {"a": "one\n"})

    def sandward(*words):
        return output_of([release.python, "-m", "sandward.cli", *words], master)

    where = output_of([release.python, "-c", "import sandward.client as c; print(c.__file__)"], master)
    assert where.startswith(str(release.folder))
    (scratch / "policy.json").write_text(json.dumps(STAGED))
    sandward("create", "c", "--workspace", project, "--policy", scratch / "policy.json")
    sandward("upload", "c", project / "a", "b")
    assert sandward("exec", "c", "--", "cat", "a", "b") == "one\none\n"
    assert "+one" in sandward("changes", "c")
    assert json.loads(sandward("show", "c", "--json"))["state"] == "STATE_RUNNING"
    assert "verdict" in sandward("audit", "list")
    sandward("audit", "verify")
    assert sandward("task", "submit", "help").strip() in sandward("task", "list")
    sandward("rm", "c")


@pytest.mark.long
@pytest.mark.parametrize("sdk", ["released", "today's"])
@pytest.mark.parametrize("example", ["demo_sandbox.py", "demo_escalation.py"])
def test_a_releases_examples_work(release, scratch, example, sdk):
    """Each starts a master with `sys.executable`, which here is today's."""
    examples = release.folder / "examples"
    start = f"""
import runpy, sys
sys.executable = {sys.executable!r}
sys.path.insert(0, {str(examples)!r})
runpy.run_path({str(examples / example)!r}, run_name="__main__")
"""
    python = release.python if sdk == "released" else sys.executable
    assert "== " in output_of([python, "-c", start], Master(scratch))
