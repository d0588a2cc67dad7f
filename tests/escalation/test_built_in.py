"""The `command` and `model` agents on real sandboxes. The model is a scripted server."""

import json
import threading

import pytest

from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.key_pb2 import ROLE_SERVICE
from tests.support.calls import sh
from tests.support.models import calls, scripted_model, shell
from tests.support.processes import eventually


@pytest.fixture
def model():
    with scripted_model() as server:
        yield server


@pytest.fixture
def start(new_master, model):
    def start(argv=None, live_actions=64, claim_ttl=30, **limits):
        agent = {"kind": "command", "argv": argv}
        if not argv:
            agent = {
                "kind": "model",
                "base_url": f"http://127.0.0.1:{model.server_port}",
                "model": "m",
                "api_key_env": "MODEL_KEY",
            }
        escalation = {
            "agents": {"a": {**agent, "max_attempts": 1, **limits}},
            "chains": {"default": ["a"]},
            "claim_ttl": claim_ttl,
        }
        return new_master(
            {"escalation": escalation, "agent": {"live_actions": live_actions}},
            gated=True,
            env={"MODEL_KEY": "model-secret", "NO_PROXY": "*"},
        )

    return start


def tried(client, text, **options):
    return client.wait_for_task(client.submit_task(text, chat_id="c", **options).task_id, until_human=True)


def test_a_command_gets_the_task_and_gives_the_result(start):
    program = "import json, os; print(json.dumps({os.environ['AGENT_ID']: 6 // json.load(open(0))['input']}))"
    with start(["python3", "-c", program]).client() as client:
        assert dict(tried(client, 2, agent_id="me").result) == {"me": 3}
        (attempt,) = tried(client, 0).history
        assert attempt.error == "exit code 1" and "ZeroDivisionError" in attempt.context["stderr"]
        assert [list(key.roles) for key in client.list_keys()][1:] == [[ROLE_SERVICE]]


@pytest.mark.long
def test_a_command_that_times_out_is_ended(start):
    with start(["sleep", "300"], timeout=3).client() as client:
        sandbox = client.create("c")
        assert tried(client, "job").history[0].error == "it timed out after 3 s"
        assert [each.result.exit_code for each in sandbox.list_actions()] == [137]


@pytest.mark.long
def test_the_model_uses_tools_survives_its_own_mistakes_and_remembers_the_chat(start, model):
    mistakes = calls(("shell", "{not json"), ("nonesuch", "{}"), ("read", '{"file": 1}'))
    model.script += [429, 500, mistakes, shell("env; seq 100000"), "It is done.", "Again."]
    with start().client() as client:
        task = tried(client, "count")
        assert (task.result["text"], len(task.history)) == ("It is done.", 1)
        told = model.told()
        assert [each[:6] for each in told[:3]] == ["Error:"] * 3 and "last 50 lines" in told[3]
        assert "model-secret" not in sh(client.connect("c"), "env; cat /proc/*/cmdline")
        tried(client, "and now?")
    assert [each["content"] for each in model.requests[-1]["messages"][1:]] == [
        "count",
        "It is done.",
        "and now?",
    ]


@pytest.mark.long
def test_the_model_sees_what_its_code_shows_once(start, model):
    code = "from IPython.display import Image\nImage(b'GIF89a')"
    model.script += [calls(("run_code", json.dumps({"code": code}))), shell("true"), "A picture."]
    with start(interpreter=True).client() as client:
        assert tried(client, "draw").result["text"] == "A picture."
    offered, shown, later = model.requests
    assert "run_code" in [each["function"]["name"] for each in offered["tools"]]
    assert shown["messages"][-1]["content"][1]["image_url"]["url"] == "data:image/gif;base64,R0lGODlh"
    assert "R0lGODlh" not in json.dumps(later)


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([calls(("give_up", '{"reason": "no access"}'))], "it gave up: no access"),
        ([shell("true")], "it had no answer after 2 steps"),
        ([500] * 3, "the model's server failed"),
        ([{"role": "assistant", "tool_calls": [{"id": "x"}]}], "did not answer with a chat completion"),
    ],
)
@pytest.mark.long
def test_a_model_that_fails_leaves_what_it_tried(start, model, ending, error):
    model.script += [shell("echo looked"), *ending]
    with start(max_steps=2).client() as client:
        (attempt,) = tried(client, "job").history
    assert error in attempt.error and "looked" in attempt.context["tried"][0]["result"]


@pytest.mark.long
def test_the_model_waits_for_tickets_past_its_time_budget_and_is_told_of_a_rejection(start, model, scratch):
    (scratch / "a").write_text("precious")
    model.script += [shell("rm a"), shell("rm a"), "Removed.", shell("pkill x")]
    with start(timeout=5).client() as client:
        client.create("c", workspace=scratch)
        task_id = client.submit_task("tidy", chat_id="c").task_id
        (first,) = eventually(client.list_tickets)
        eventually(lambda: first.ticket_id in client.get_task(task_id).waiting_for)
        threading.Event().wait(8)  # Longer than the budget, counted even from the second delivery.
        client.reject(first.ticket_id, comment="ask me again")
        client.approve(eventually(client.list_tickets)[0].ticket_id)
        task = client.wait_for_task(task_id, until_human=True)
        assert dict(task.result) == {"text": "Removed."}, [each.error for each in task.history]
        assert "rejected by first: ask me again" in model.told()[0] and not (scratch / "a").exists()

        task_id = client.submit_task("stop it", chat_id="c").task_id
        (last,) = eventually(client.list_tickets)
        client.cancel_task(task_id)
        eventually(lambda: client.get_ticket(last.ticket_id).state == Ticket.STATE_CANCELLED)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["model", "command"])
def test_a_redelivered_attempt_does_not_run_its_command_twice(start, model, scratch, kind):
    script = "echo x >> runs; until [ -e go ]; do sleep 0.05; done; echo finished"
    model.script += [shell(script), "finished"]
    master = start(["bash", "-c", script] if kind == "command" else None, claim_ttl=4)
    with master.client() as client:
        client.create("c", workspace=scratch)
        task_id = client.submit_task("job", chat_id="c").task_id
    eventually((scratch / "runs").exists)
    master.kill()
    (scratch / "go").touch()
    with master.start().client() as client:
        assert client.wait_for_task(task_id, until_human=True).result["text"] == "finished"
    assert (scratch / "runs").read_text() == "x\n" and (kind == "command" or "finished" in model.told()[0])


@pytest.mark.parametrize("kind", ["model", "command"])
@pytest.mark.long
def test_a_full_sandbox_costs_no_attempt(start, model, kind):
    model.script += [shell("echo ran"), "ran"]
    with start(["echo", "ran"] if kind == "command" else None, live_actions=1).client() as client:
        occupant = client.create("c").execute("sleep 300")
        task_id = client.submit_task("job", chat_id="c").task_id
        eventually(lambda: "limit" in client.get_task(task_id).waiting_for)
        occupant.kill()
        assert client.wait_for_task(task_id, until_human=True).result["text"] == "ran"
    assert kind == "command" or model.told()[0].startswith("ran")


@pytest.mark.long
def test_a_model_that_times_out_leaves_what_it_tried(start, model):
    model.script += [shell("echo learned"), shell("sleep 300")]
    with start(timeout=6).client() as client:
        (attempt,) = tried(client, "job").history
    assert "timed out" in attempt.error and "learned" in attempt.context["tried"][0]["result"]


@pytest.mark.long
def test_a_task_with_no_chat_leaves_no_sandbox(start):
    with start(["true"]).client() as client:
        assert client.wait_for_task(client.submit_task("job").task_id).status == "COMPLETED"
        assert client.list_sandboxes() == []
