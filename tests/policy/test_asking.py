"""The proxy holds a connection to an unlisted host, or a request that an upstream's `ask` names."""

import asyncio
import os
import pty

import pytest

from master_service.adapter.egress.matching import methods_of, names_path
from master_service.adapter.egress.routing import Router, Stopped
from sandward.client import InvalidArgumentError, PermissionDeniedError
from sandward.master.v1.approval_pb2 import Ticket
from tests.support.calls import refused, sh
from tests.support.masters import Master
from tests.support.processes import eventually

ASK = {"network": {"mode": "allowlist", "unlisted": "ask"}}


def pending(client, chat, count=1):
    return eventually(lambda: len(found := client.list_tickets(chat_id=chat)) == count and found)


@pytest.mark.backends("process", "docker")
def test_an_unlisted_host_is_approved_once_or_for_the_sandbox(master, client, chat, web):
    server = web()
    fetch = f"curl -sS http://{server.address}/hello"
    with client.create(chat, policy=ASK) as sandbox:
        process = sandbox.execute(fetch)
        [ticket] = pending(client, chat)
        held = ticket.action
        assert (held.request.destination, held.request.inner, server.requests) == (server.address, True, [])
        assert (held.action_id, held.command) == (process.action.action_id, fetch)
        assert b"an inner address" in master.cli("tickets", "show", ticket.ticket_id).stdout
        client.approve(ticket.ticket_id)
        assert process.wait().text == "hi\n"

        process = sandbox.execute(fetch)
        client.reject(pending(client, chat)[0].ticket_id, comment="not\r\nthere")
        assert "was rejected by" in process.wait().text and len(server.requests) == 1

        with master.spawn("exec", chat, "-c", f"{fetch} & {fetch} -p & {fetch}; wait") as waiting:
            [ticket] = pending(client, chat)
            assert ticket.ticket_id.encode() in waiting.stderr.readline()
            client.approve(ticket.ticket_id, remember=True)
            assert waiting.stdout.read() == b"hi\n" * 3
        client.stop(chat)
        client.start(chat)
        assert sh(sandbox, fetch) == "hi\n" and len(client.list_tickets(chat_id=chat, show_closed=True)) == 3
    kinds = [each.kind for each in client.audit_records(chat_id=chat) if "ticket" in each.details]
    assert kinds == ["egress", "decision"] * 3


@pytest.mark.long
def test_a_ticket_outlasts_its_client_and_the_master_and_a_flood_is_bounded(new_master, web):
    master, server = new_master(), web()
    with master.client() as client:
        sandbox = client.create("c", policy=ASK)
    master.kill()
    first = sandbox.execute(f"curl -s http://{server.address}/hello")
    eventually(lambda: any(master.home.glob("egress/*/refusals/*.json")))
    first.kill()
    assert first.wait().outcome == "cancelled"
    sandbox.files.write("flood", "")
    flood = sandbox.execute("for n in {1..30}; do curl -s http://$n.invalid/ >> flood & done; wait")
    eventually(lambda: sandbox.files.read("flood").count(b"8 tickets are waiting") == 23)
    flood.kill()
    with master.start().client() as client:
        ticket, *_ = pending(client, "c", 8)
        assert client.get("c").expire_time.seconds < ticket.expire_time.seconds
        client.approve(ticket.ticket_id)
        eventually(lambda: "hi" in sandbox.execute(f"curl -sm 5 http://{server.address}/hello").wait().text)
        client.delete("c")
        assert client.list_tickets() == []


def test_a_program_that_ignores_the_proxy_variables_is_asked_about_by_name(client, chat):
    with client.create(chat, policy=ASK) as sandbox:
        process = sandbox.execute("curl -sS --noproxy '*' http://unlisted.invalid:8080/")
        [ticket] = pending(client, chat)
        assert (ticket.action.request.destination, ticket.action.request.inner) == (
            "unlisted.invalid:8080",
            False,
        )
        assert ticket.action.action_id == process.action.action_id
        client.reject(ticket.ticket_id)
        assert process.wait().exit_code


async def test_a_name_is_resolved_only_once_approved_and_may_not_lead_inside():
    looked_up, approved = [], asyncio.Event()

    async def resolve(host):
        looked_up.append(host)
        return ["10.0.0.5"]

    routing = asyncio.create_task(
        Router([], [], resolve, ask=lambda *_: approved.wait()).route("CONNECT", "a.example:443")
    )
    await asyncio.sleep(0)
    assert not looked_up
    approved.set()
    with pytest.raises(Stopped, match="not public"):
        await routing


def test_a_service_cannot_turn_asking_on_and_a_bad_pattern_is_named(master, client, chat):
    with (
        master.client(f"service:{master.token}") as service,
        refused(PermissionDeniedError, "POLICY_TOO_WIDE"),
    ):
        service.create(chat, policy=ASK)
    upstream = {"name": "a", "url": "https://a.example", "header": "A: ${B}", "ask": ["DELETE"]}
    with refused(InvalidArgumentError, "INVALID_POLICY", "a method and a path"):
        client.create(chat, policy={"network": {"mode": "allowlist", "upstreams": [upstream]}})


@pytest.mark.parametrize(
    "path",
    [
        *(
            "/v1/admin/keys",
            "/v1//admin/./keys/",
            "/v1/%61dmin%2Fkeys",
            "/v1/%2561dmin/keys",
            "/v1/ADMIN/Keys",
        ),
        *(
            "/v1/admin;x=1/keys",
            "/v1/admin\\keys",
            "/v1/admin/keys?a=b",
            "/v1/admin/keys#x",
            "/v1/admin/keys.json",
        ),
        *("/v1/admin/keys%00x", "/v1/admin./keys%20", "/v1/%EF%BD%81dmin/keys"),
    ],
)
def test_a_path_matches_however_it_is_spelled(path):
    assert names_path(["POST /admin/keys", "PUT /v1/admin/*", "GET /other"], "/v1", path) == ["POST", "PUT"]


def test_a_method_matches_however_it_is_given():
    assert "DELETE" in methods_of("delete", "/", [], b"") & methods_of("GET", "/?a&%5Fmethod=Delete", [], b"")
    assert "DELETE" in methods_of("POST", "/", [(b"x-http-method-override", b"delete")], b"")
    assert "DELETE" in methods_of(
        "POST", "/", [], b'--b\r\nContent-Disposition: x; name="_method"\r\n\r\nDELETE'
    )


@pytest.mark.long
def test_an_upstreams_request_waits_whole_and_its_ticket_is_for_it_alone(new_master, web):
    server = web({"v1/open": "listed\n"})
    upstream = {"name": "api", "url": f"http://{server.address}/v1", "header": "Key: ${KEY}"}
    network = {"mode": "allowlist", "upstreams": [upstream | {"ask": ["post /orders/*", "DELETE /*"]}]}
    master = new_master(
        {"tenants": {"default": {"profiles": {"p": {"network": network}}}}}, env={"KEY": "sesame"}
    )
    with master.client() as client, client.create("c", policy={"profile": "p"}) as sandbox:
        assert sh(sandbox, "curl -s $API_BASE_URL/open; curl -sd free $API_BASE_URL/notes") == "listed\nFREE"
        order = "yes order | head -c 3000000 | curl -s --data-binary @- $API_BASE_URL//orders/7 | wc -c"
        first = sandbox.execute(order)
        [ticket] = pending(client, "c")
        second = sandbox.execute(order)
        other = pending(client, "c", 2)[1]
        shown = ticket.action.request
        assert (shown.method, shown.path, shown.body_bytes) == ("POST", "/v1//orders/7", 3_000_000)
        assert shown.body.startswith("order\n") and "sesame" not in str(ticket) and len(server.requests) == 2
        with refused(InvalidArgumentError, "INVALID_FIELD", "of its own"):
            client.approve(ticket.ticket_id, remember=True)
        client.approve(ticket.ticket_id)
        assert first.wait().text == "3000000\n" and server.requests[-1][1]["key"] == "sesame"
        second.kill()
        assert client.wait_for_ticket(other.ticket_id).state == Ticket.STATE_CANCELLED

        hidden = sandbox.execute("curl -sd _method=DELETE $API_BASE_URL/notes")
        [ticket] = pending(client, "c")
        assert ticket.action.request.method == "POST as DELETE"
        [decisions] = master.home.glob("egress/*/decisions")
        (decisions / ticket.ticket_id).with_suffix(".forged").write_bytes(
            b"\n\x0e\n\x0c" + ticket.ticket_id.encode()
        )
        client.reject(ticket.ticket_id)
        assert "rejected" in hidden.wait().text and len(server.requests) == 3


@pytest.mark.parametrize(("answer", "fetched"), [(b"a\n", 2), (b"\n", 0), (None, 0)])
@pytest.mark.long
def test_run_asks_about_a_host_on_its_terminal(scratch, web, answer, fetched):
    server, (keys, terminal) = web(), pty.openpty()
    (policy := scratch / "policy.yaml").write_text("network: {mode: allowlist, unlisted: ask}")
    streams = {"stdin": terminal, "stderr": terminal} if answer else {}
    fetch = f"curl -fs http://{server.address}/hello"
    with Master(scratch).spawn("run", "--policy", policy, "-c", f"{fetch} && {fetch}", **streams) as process:
        shown = b""
        while answer and b"for this run" not in shown:
            shown += os.read(keys, 4096)
        os.write(keys, answer or b"")
        assert process.stdout.read() == b"hi\n" * fetched and len(server.requests) == fetched
    os.close(keys)
    os.close(terminal)
