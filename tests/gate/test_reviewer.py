"""A model can add caution, and never remove any. The endpoint is scripted."""

import contextlib
import http.server
import json
import threading

import pytest

from sandward.client import PermissionDeniedError
from sandward.master.v1.approval_pb2 import Ticket
from tests.gate.waiting import hold
from tests.support.calls import refused

STRICT = {"commands": {"mode": "strict", "rules": [{"match": "touch ruled", "decision": "ask"}]}}


@pytest.fixture
def endpoint():
    """It finds all safe, but for commands that hold one of a few words."""
    released = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1][
                "content"
            ]
            if "slow" in asked:
                released.wait()
            content = json.dumps({"explanation": "It does\x1b things.", "safe": "doubtful" not in asked})
            content = {"prose": "Sure!", "stringly": '{"explanation": "x", "safe": "true"}'}.get(
                next((word for word in ("prose", "stringly") if word in asked), ""), content
            )
            with contextlib.suppress(OSError):
                self.send_response(500 if "broken" in asked else 200)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        released.set()
        server.shutdown()


@contextlib.contextmanager
def reviewing(master, client, endpoint, *options):
    key = f"SANDWARD_API_TOKEN={client.create_key(f'model{len(options)}', ['reviewer']).token}"
    words = ("reviewer", "--base-url", endpoint, "--model", "small", *options)
    with master.spawn(*words, prefix=["env", key]) as reviewer, contextlib.ExitStack() as stack:
        stack.callback(reviewer.kill)
        assert reviewer.stdout.readline(), reviewer.stderr.read()
        yield reviewer


@pytest.mark.long
def test_it_approves_only_routine_actions_and_explains_the_rest(new_master, endpoint, folder):
    master = new_master(gated=True)
    with master.client() as client, client.create("c", workspace=folder, policy=STRICT) as sandbox:
        _, slow = hold(client, sandbox, "touch slow")
        with reviewing(master, client, endpoint, "--timeout", "0.5") as reviewer:
            assert f"{slow} is left to a person: TimeoutError".encode() in reviewer.stderr.readline()
        client.reject(slow)
        with reviewing(master, client, endpoint) as reviewer:
            done = sandbox.execute("touch made").wait()
            assert done.exit_code == 0 and client.get_ticket(done.action.ticket_id).decider == "model0"
            assert reviewer.stdout.readline().startswith(b"approved")

            for script in ("rm a", "touch doubtful", "touch ruled", f"touch long # {'x' * 7000}"):
                _, ticket_id = hold(client, sandbox, script)
                assert reviewer.stdout.readline() == f"explained ticket {ticket_id}\n".encode()
            shown = master.cli("tickets", "show", ticket_id).stdout
            assert b"a model (small), which may be wrong" in shown and rb"It does\x1b things." in shown

            for word in ("prose", "stringly", "broken"):
                _, ticket_id = hold(client, sandbox, f"touch {word}")
                assert f"{ticket_id} is left to a person".encode() in reviewer.stderr.readline()
        assert len(client.list_tickets()) == 7
        assert sum(each.kind == "explanation" for each in client.audit_records()) == 5


@pytest.mark.long
def test_a_key_without_the_role_is_named_at_the_start(master, endpoint):
    done = master.cli("reviewer", "--base-url", endpoint, "--model", "small")
    assert done.returncode == 1 and b"lacks the reviewer role" in done.stderr


def test_the_master_holds_a_reviewers_key_to_its_limit(master, client, chat, folder):
    with (
        master.client(client.create_key(chat, ["reviewer"]).token) as model,
        client.create(chat, workspace=folder, policy=STRICT) as sandbox,
    ):
        for script in ("rm a", "touch ruled", "touch new; rm a", "$tool"):
            with refused(PermissionDeniedError, "ROLE_MISSING", "operator"):
                model.approve(hold(client, sandbox, script)[1])
        _, routine = hold(client, sandbox, "touch new")
        for overreach in (
            lambda: model.approve(routine, remember=True),
            lambda: model.reject(routine),
            model.list_sandboxes,
        ):
            with refused(PermissionDeniedError, "ROLE_MISSING"):
                overreach()
        model.annotate_ticket(routine, "first", model="m")
        assert model.annotate_ticket(routine, "second", model="m").explanation.text == "first"
        assert model.approve(routine).state == Ticket.STATE_APPROVED
