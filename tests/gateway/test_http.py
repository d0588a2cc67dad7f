import base64
import http.client
import os
import re
import subprocess
from urllib.parse import quote

import openapi_spec_validator
import pytest

from sandward.gateway.routes import public_services
from tests.gateway.conftest import Http
from tests.support.masters import CHECKOUT
from tests.support.processes import eventually


def output_of(events):
    return b"".join(base64.b64decode(each["data"].get("output", {}).get("data", "")) for each in events)


def test_the_manuals_curl_lines_work(master, scratch, needs):
    script = re.search("```sh\n(API=.*?)```", (CHECKOUT / "docs/gateway.md").read_text(), re.DOTALL)[1]
    (scratch / "notes.txt").write_text("some notes\n")
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script.replace("127.0.0.1:7480", master.gateway)],
        env={"PATH": os.environ["PATH"], "KEY": master.token},
        cwd=scratch,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "1\n2\n3\n" in done.stdout and "some notes\n" in done.stdout
    assert Http(master).refusal("GET", "/sandboxes/hello")[0] == 404


def test_create_reuses_conflicts_and_deletes(api, chat, scratch):
    request = {"chat_id": chat, "agentId": "a", "volume_host_path": str(scratch)}
    assert [api("POST", "/create", request)[1]["reused"] for _ in range(2)] == [False, True]
    status, reason, message = api.refusal("POST", "/create", request | {"agentId": "b"})
    assert (status, reason) == (409, "SANDBOX_CONFLICT") and "agent_id" in message
    assert api("DELETE", f"/sandboxes/{chat}") == (200, {})
    assert api.refusal("DELETE", f"/sandboxes/{chat}")[0] == 404
    assert api("DELETE", f"/sandboxes/{chat}?allowMissing=true") == (200, {})


@pytest.mark.parametrize("chat", ["чат/1", "!aB:example.org", "a:stop", "50% + ?#", "x/leases", "%2F"])
def test_any_id_survives_the_path(api, chat):
    agent, path = api.create(chat), f"/sandboxes/{quote(chat, safe=':!')}"
    assert api("GET", path)[1]["chatId"] == chat
    assert agent("GET", "/actions")[0] == 200
    assert api("POST", f"{path}:stop")[1]["state"] == "STATE_STOPPED"
    assert api("DELETE", path) == (200, {})


def test_a_policy_is_taken_as_in_a_file_and_as_it_is_given_back(api, chat):
    api.create(chat, policy={"network": {"mode": "Open"}, "tools": ["read"]})
    policy = api("GET", f"/sandboxes/{chat}")[1]["policy"]
    assert policy["network"]["mode"] == "MODE_OPEN"
    assert api("POST", "/create", {"chat_id": chat, "policy": policy})[1]["reused"]


@pytest.mark.parametrize(
    ("request_", "status", "naming"),
    [
        (("GET", "/nothing"), 404, "openapi.json"),
        (("PUT", "/create"), 405, "POST"),
        (("POST", "/create", "{"), 400, "not JSON"),
        (("POST", "/create", "[]"), 400, "object"),
        (("POST", "/create", b"\xff"), 400, "not JSON"),
        (("POST", "/create", "[" * 100_000), 400, "not JSON"),
        (("POST", "/create", {"chat": "c"}), 400, "did you mean chat_id"),
        (("POST", "/create", {"chat_id": 1}), 400, "chat_id: must be text"),
        (("POST", "/sandboxes/a/actions:run", {"command": "ls"}), 400, "command: must be a JSON object"),
        (
            ("POST", "/sandboxes/a/actions:run", {"command": {"stdin": "hello world!"}}),
            400,
            "stdin: must be base64",
        ),
        (("POST", "/sandboxes/a/actions/b:writeInput", {"data": "yes\n"}), 400, "data: must be base64"),
        (("POST", "/create", {"chat_id": "\ud800"}), 400, "not valid Unicode"),
        (("POST", "/create", {"\ud800": 1}), 400, "not valid Unicode"),
        (("POST", "/create", {"chat_id": "a", "chatId": "b"}), 400, "twice"),
        (("POST", "/create", {"chat_id": "c", "policy": {"netwrk": {}}}), 400, "netwrk"),
        (("POST", "/create", {"chat_id": [0] * 200_000}), 413, "values"),
        (("POST", "/sandboxes/a:stop", {"chat_id": "b"}), 400, "differs"),
        (("GET", "/sandboxes/%ff"), 400, "UTF-8"),
        (("GET", "/sandboxes?page_size=many"), 400, "page_size"),
        (("GET", "/sandboxes?show_ended=maybe"), 400, "true or false"),
        (("GET", "/sandboxes?page_size.x=1"), 400, "page_size"),
        (("GET", "/tickets:watch?cursor=junk"), 400, "cursor"),
        (("POST", "/sandboxes/a/actions:run", {}), 401, "lease token"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_bad_requests_name_their_cause(api, request_, status, naming):
    got, _, message = api.refusal(*request_)
    assert got == status and naming in message


def test_a_large_body_is_refused_before_it_is_sent(api):
    assert api.refusal("POST", "/create", content_length=str(10**9))[:2] == (413, "BODY_TOO_LARGE")


def test_it_has_only_the_callers_rights(api, agent, master, chat):
    assert api.refusal("GET", "/sandboxes", authorization="")[:2] == (401, "TOKEN_MISSING")
    assert api.refusal("GET", "/sandboxes", authorization="Bearer é")[:2] == (401, "TOKEN_INVALID")
    narrowed = Http(master, f"service:{master.token}")
    assert narrowed.refusal("POST", "/keys", {"name": "k"})[:2] == (403, "ROLE_MISSING")
    api.create(f"{chat}-other")
    assert Http(master, agent.token).refusal("GET", f"/sandboxes/{chat}-other/actions")[0] in (401, 403)


@pytest.mark.backends("process", "docker")
def test_output_is_live_and_resumes_with_no_gap_repeat_or_second_run(agent):
    request = ("POST", "/actions:execute", {"script": "echo one; read; echo two", "keep_stdin_open": True})
    last = next(each for each in agent.events(*request) if "output" in each["data"])
    agent.connection.close()
    assert output_of([last]) == b"one\n"
    [action] = agent("GET", "/actions")[1]["actions"]
    assert agent("POST", f"/actions/{action['actionId']}:writeInput", {"close": True}) == (200, {})
    for resumed in (request, ("GET", f"/actions/{action['actionId']}:attach")):
        events = list(agent.events(*resumed, last_event_id=last["id"]))
        assert output_of(events) == b"two\n"
        assert events[-2]["data"]["action"]["result"]["exitCode"] == 0 and events[-1]["event"] == "end"
    assert len(agent("GET", "/actions")[1]["actions"]) == 1


def test_a_watch_opens_with_nothing_to_say_and_resumes(api):
    submit = ("POST", "/tasks", {"input": "help"})
    events = api.events("GET", "/tasks:watch")
    first = Http(api.master)(*submit)[1]["taskId"]
    seen = next(each for each in events if each["data"]["task"]["taskId"] == first)
    second = api(*submit)[1]["taskId"]
    later = api.events("GET", "/tasks:watch", last_event_id=seen["id"])
    assert any(each["data"]["task"]["taskId"] == second for each in later)
    assert api.open("GET", "/tickets:watch").status == 200


def test_an_error_in_mid_stream_is_an_event(api, agent, chat):
    api("POST", f"/sandboxes/{chat}/leases")
    events = agent.events("POST", "/actions:execute", {"argv": ["sleep", "600"]})
    lease = next(events)["data"]["action"]["leaseId"]
    api("DELETE", f"/sandboxes/{chat}/leases/{lease}")
    last = list(events)[-1]
    assert (last["event"], last["data"]["error"]["status"]) == ("error", "UNAUTHENTICATED")


def test_a_deadline_carries_over(agent):
    status, body = agent("POST", "/actions:run", {"command": {"argv": ["sleep", "600"]}}, grpc_timeout="200m")
    assert (status, body["error"]["status"]) == (504, "DEADLINE_EXCEEDED")
    assert agent.refusal("GET", "/actions", grpc_timeout="soon")[0] == 400


def test_a_caller_who_leaves_cancels_the_call(agent):
    """The command can end only when the agent stops waiting for this reader."""
    next(agent.events("POST", "/actions:execute", {"script": "head -c 200M /dev/zero", "lossless": True}))
    agent.connection.close()
    eventually(lambda: not agent("GET", "/actions?live_only")[1]["actions"])


def test_files_are_plain_bodies(agent):
    content = os.urandom(9 * 2**20)
    status, info = agent("POST", "/files:write?path=a%20b/c&mode=493", content)
    assert (status, info["size"], info["mode"]) == (200, str(len(content)), 0o755)
    assert agent.open("GET", "/files:read?path=a%20b/c").read() == content
    assert agent.open("GET", "/files:read?path=a%20b/c&offset=5&limit=3").read() == content[5:8]
    assert agent("POST", "/files:write?path=empty")[1]["size"] == "0"
    assert agent.refusal("GET", "/files:read?path=missing")[:2] == (404, "FILE_NOT_FOUND")


@pytest.mark.parametrize(
    ("header", "naming"),
    [
        ({"content_type": "multipart/form-data; boundary=x"}, "not a form"),
        ({"content_encoding": "gzip"}, "decoded"),
    ],
)
def test_a_wrapped_upload_is_refused(agent, header, naming):
    status, _, message = agent.refusal("POST", "/files:write?path=f", b"wrapped", **header)
    assert status == 400 and naming in message
    assert agent.refusal("GET", "/files:read?path=f")[0] == 404


@pytest.mark.long
def test_a_refused_upload_keeps_its_reason(agent):
    for size in (1, 2**20) * 50:
        assert agent.refusal("POST", "/files:write?path=/usr/x", bytes(size))[0] == 403


def test_a_broken_transfer_does_not_pass_for_a_whole_one(api, agent, chat):
    def names():
        return [each["path"] for each in agent("GET", "/files")[1]["files"]]

    connection = http.client.HTTPConnection(api.master.gateway)
    headers = {"authorization": f"Bearer {agent.token}", "content-length": str(2**30)}
    connection.request("POST", f"{agent.root}/files:write?path=cut", bytes(2**25), headers)
    connection.close()
    agent("POST", "/actions:run", {"command": {"script": "truncate -s 1G big"}})
    eventually(lambda: names() == ["/workspace/big"])

    download = agent.open("GET", "/files:read?path=big")
    api("POST", f"/sandboxes/{chat}:stop")
    with pytest.raises(http.client.IncompleteRead):
        download.read()
    assert agent.refusal("GET", "/files")[1] == "WRONG_STATE"


@pytest.mark.long
def test_the_openapi_document_is_valid_and_has_every_public_method(api):
    document = api("GET", "/openapi.json", authorization="")[1]
    openapi_spec_validator.validate(document)
    operations = {each["operationId"]: each for path in document["paths"].values() for each in path.values()}
    methods = {each.name for service in public_services() for each in service.methods}
    assert methods - operations.keys() == {"ForwardPort"}
    assert {"CreateSandbox", "Execute", "SubmitTask"} <= methods and not {"Sync", "Handle"} & methods
    assert all(operations[name]["description"] for name in methods & operations.keys())
