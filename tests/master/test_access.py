"""Leases, keys, roles and tenants, as callers meet them."""

import contextlib

import grpc
import pytest
from google.protobuf import message_factory

from sandward.agent.v1.agent_pb2 import ExecuteRequest
from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnauthenticatedError,
)
from sandward.client.blocking import sandbox_at
from sandward.gateway.routes import AGENT, public_services
from sandward.wire.status import error_info, status_in
from tests.support.calls import bearer, raw_stub, refused, sh
from tests.support.processes import eventually, is_alive


def test_expiry_ends_the_leases_streams_and_no_others(client, sandbox, chat):
    brief = client.connect(chat, ttl=4)
    process = brief.execute("sleep 300")
    with refused(UnauthenticatedError, "TOKEN_EXPIRED", "expired at"):
        process.wait()
    with refused(UnauthenticatedError, "TOKEN_EXPIRED"):
        brief.execute("true")
    with refused(FailedPreconditionError, "LEASE_ENDED", "expired"):
        brief.renew()
    assert [each.summary for each in sandbox.list_actions(live_only=True)] == ["sleep 300"]


def test_revocation_is_in_force_when_the_call_returns(client, sandbox, chat):
    other = client.connect(chat)
    process = other.execute("sleep 300")
    client.revoke_lease(chat, other.lease.lease_id)
    for call in (lambda: other.files.read("x"), process.wait):
        with refused(UnauthenticatedError, "TOKEN_REVOKED"):
            call()
    assert [(each.lease_id, each.token) for each in client.list_leases(chat)] == [
        (sandbox.lease.lease_id, "")
    ]


def test_a_sandbox_with_no_lease_is_collected(master, client, chat):
    with client.create(chat) as sandbox:
        agent = master.agent_pid(sandbox.info.sandbox_id)
        client.connect(chat, ttl=4)
    eventually(lambda: chat not in [each.chat_id for each in client.list_sandboxes()])
    assert not is_alive(agent)
    with refused(NotFoundError, "SANDBOX_NOT_FOUND", "its last lease expired"):
        client.get(chat)


@pytest.mark.long
def test_the_context_manager_keeps_the_lease_alive_and_then_revokes_it(client, chat):
    with client.create(chat, ttl=6) as sandbox:
        token = sandbox.lease.token
        assert sh(sandbox, "sleep 8; echo outlived") == "outlived\n"
        assert sandbox.lease.token == token
    with refused(NotFoundError, "SANDBOX_NOT_FOUND", "its last lease was revoked"):
        client.get(chat)


def test_a_repeated_create_returns_the_same_lease(client, chat):
    with client.create(chat, request_id="once") as first:
        assert client.create(chat, request_id="once").lease.token == first.lease.token
        assert len(client.list_leases(chat)) == 1


def test_scopes(client, sandbox, chat):
    sandbox.files.write("f", "text")
    with client.connect(chat, scopes=["read"]) as reader, client.connect(chat, scopes=["write"]) as writer:
        assert reader.files.read("f") == b"text"
        writer.files.write("g", "text")
        watched = reader.attach(sandbox.execute("sleep 300").action.action_id)
        for call in (
            lambda: reader.execute("true"),
            lambda: reader.files.write("f", ""),
            lambda: reader.files.delete("f"),
            lambda: watched.write("x"),
            watched.kill,
            lambda: writer.files.read("f"),
            lambda: writer.execute("true"),
            writer.list_actions,
        ):
            with refused(PermissionDeniedError, "SCOPE_MISSING"):
                call()


def test_the_agent_takes_only_its_own_sandboxs_tokens(master, client, sandbox, chat):
    with client.create(f"{chat}-2") as other:
        for token, naming in [
            (other.lease.token, "another sandbox"),
            (master.token, "not that of a lease"),
            (sandbox.lease.token + "0", "not that of a lease"),
        ]:
            with (
                sandbox_at(sandbox.info.address, token) as wrong,
                refused(UnauthenticatedError, "TOKEN_INVALID", naming),
            ):
                wrong.execute("touch x")
    with raw_stub(sandbox) as stub:
        anonymous = stub.Execute(ExecuteRequest(script="touch x"))
        misrouted = stub.Execute(
            ExecuteRequest(script="touch x", chat_id="else"), metadata=bearer(sandbox.lease.token)
        )
        for call, code in ((anonymous, "UNAUTHENTICATED"), (misrouted, "PERMISSION_DENIED")):
            with pytest.raises(grpc.RpcError):
                next(call)
            assert call.code().name == code
    assert sandbox.list_actions() == []


def test_a_lease_token_opens_only_its_own_sandbox_at_the_master(master, sandbox, chat):
    with master.client(sandbox.lease.token) as holder:
        with holder.connect(chat) as found:
            assert sh(found, "echo ok") == "ok\n"
        with refused(PermissionDeniedError, "OTHER_SANDBOX"):
            holder.get("another")
        with refused(UnauthenticatedError, "TOKEN_INVALID", "needs an API key"):
            holder.delete(chat)
    with master.client(sandbox.lease.token + "0") as forger, refused(UnauthenticatedError, "TOKEN_INVALID"):
        forger.get(chat)


def test_revoking_a_key_ends_its_leases(master, client, sandbox, chat):
    key = client.create_key(chat, ["service"])
    with master.client(key.token) as service:
        shared, own = service.connect(chat), service.create(f"{chat}-own")
        process = shared.execute("sleep 300")
        client.revoke_key(key.key_id)
        for call in (process.wait, service.list_sandboxes):
            with refused(UnauthenticatedError, "TOKEN_REVOKED"):
                call()
    with refused(NotFoundError, "SANDBOX_NOT_FOUND"):
        client.get(own.info.chat_id)
    assert sh(sandbox, "echo ok") == "ok\n"


def test_no_token_is_stored_or_logged(master, client, sandbox, chat):
    key = client.create_key(chat, ["service"])
    stored = b"".join(path.read_bytes() for path in [*master.home.glob("master.db*"), master.log])
    assert chat.encode() in stored
    assert not [token for token in (key.token, master.token, sandbox.lease.token) if token.encode() in stored]
    assert {each.token for each in client.list_keys()} == {""}
    for name in ("api_token", "signing_key", "master.db"):
        assert (master.home / name).stat().st_mode & 0o777 == 0o600


def test_roles(master, client, sandbox, chat):
    service_key, operator_key = (client.create_key(chat + role, [role]) for role in ("service", "operator"))
    with master.client(service_key.token) as service, master.client(operator_key.token) as operator:
        assert operator.get(chat).chat_id == chat
        for call in (
            lambda: operator.create(chat),
            lambda: operator.connect(chat),
            lambda: operator.delete(chat),
            lambda: service.create_key("mine", ["admin"]),
            lambda: service.revoke_key(operator_key.key_id),
            service.list_keys,
            service.reconcile,
        ):
            with refused(PermissionDeniedError, "ROLE_MISSING"):
                call()
    with refused(AlreadyExistsError, "KEY_EXISTS"):
        client.create_key(chat + "service", ["admin"])
    with refused(InvalidArgumentError, "INVALID_FIELD", "roles"):
        client.create_key("roleless", [])
    with refused(FailedPreconditionError, "WRONG_STATE"):
        client.revoke_key(client.list_keys()[0].key_id)


@pytest.mark.long
def test_replacing_the_first_key_revokes_the_old_one(new_master):
    master = new_master()
    old = master.token
    master.kill()
    master.env["APP_API_TOKEN"] = "from-the-environment"
    with master.start().client() as client:
        assert [key.name for key in client.list_keys()] == ["first"]
    with master.client(old) as client, refused(UnauthenticatedError, "TOKEN_REVOKED"):
        client.list_keys()


@pytest.mark.long
def test_the_signing_key_may_come_from_the_environment(new_master):
    master = new_master(env={"APP_SIGNING_KEY": "one"})
    with master.client() as client:
        client.create("c")
    master.kill()
    master.env["APP_SIGNING_KEY"] = "another"
    with master.start().client() as client:
        eventually(lambda: "another signing key" in client.get("c").reason)
    assert not (master.home / "signing_key").exists()


def test_nothing_crosses_tenants(new_master, scratch):
    for name in ("red/project", "blue/project", "ref"):
        (scratch / name).mkdir(parents=True)
    (scratch / "red/link").symlink_to(scratch / "blue/project")
    (scratch / "ref/link").symlink_to("/etc")
    profiles = {"default": {"filesystem": {"read_only": [f"{scratch}/ref"]}}}
    tenants = {
        name: {"workspace_roots": [f"{scratch}/{name}"], "profiles": profiles} for name in ("red", "blue")
    }
    master = new_master({"tenants": tenants})
    with master.client() as first:
        red_key = first.create_key("bot", ["service"], tenant="red")
        blue_key = first.create_key("bot", ["admin"], tenant="blue")

    with master.client(red_key.token) as red, master.client(blue_key.token) as blue:
        sh(red.create("same", workspace=scratch / "red/project"), f"echo red > ~/note; ls {scratch}/ref")
        assert blue.list_sandboxes() == []
        with refused(NotFoundError, "SANDBOX_NOT_FOUND"):
            blue.connect("same")
        assert sh(blue.create("same"), "ls -A ~") == ""
        for path in ("blue/project", "red/link", "red/../ref", "missing"):
            with refused(PermissionDeniedError, "PATH_FORBIDDEN", "workspace_roots"):
                red.create("other", workspace=scratch / path)
        with refused(PermissionDeniedError, "POLICY_TOO_WIDE", "policy.filesystem.read_only"):
            red.create("other", policy={"filesystem": {"read_only": [f"{scratch}/ref/link"]}})
        with refused(PermissionDeniedError, "PATH_FORBIDDEN", "another tenant"):
            blue.create("other", workspace=scratch / "red/project")
        with refused(PermissionDeniedError, "OTHER_TENANT"):
            blue.create_key("spy", ["admin"], tenant="red")
        with refused(NotFoundError, "KEY_NOT_FOUND"):
            blue.revoke_key(red_key.key_id)


def test_a_ticket_can_be_decided_as_soon_as_its_caller_has_the_id(shared_master, chat):
    with shared_master("process", gated=True).client() as client, client.create(chat) as sandbox:
        for _ in range(20):
            held = sandbox.execute("rm -f absent")
            client.approve(held.action.ticket_id or held.next_state().ticket_id)
            assert held.wait().exit_code == 0


def test_a_viewer_can_call_every_method_that_reads_and_no_other(master, client, sandbox, chat):
    token, allowed = client.create_key(chat, ["viewer"]).token, set()
    services = [each for each in public_services() if each.file.package != AGENT]
    methods = [method for service in services for method in service.methods]
    with grpc.insecure_channel(master.address) as channel:
        for method in methods:
            path = f"/{method.containing_service.full_name}/{method.name}"
            request = message_factory.GetMessageClass(method.input_type)()
            for name, value in (("chat_id", chat), ("cursor", "9" * 12)):  # That cursor ends a watch.
                if hasattr(request, name):
                    setattr(request, name, value)
            if method.name == "WatchSandboxes":
                request.labels.append("no value")
            call = channel.unary_stream(path)(request.SerializeToString(), metadata=bearer(token))
            with contextlib.suppress(grpc.RpcError):
                list(call)
            if error_info(status_in(call.trailing_metadata()))[0] != "ROLE_MISSING":
                allowed.add(method.name)
    reading = {
        each.name
        for each in methods
        if each.name.startswith(("Get", "List", "Watch", "Explain", "Export", "Read", "Diff", "LookUp"))
    }
    assert allowed == reading - {"ListKeys", "ExportImage"} | {"CreateKeylessLease", "VerifyAuditLog"} | {
        "CreateSession",
        "CreateSignInCode",
        "EndSession",
        "RedeemSignInCode",
    }
    with master.client(token) as viewer:
        assert viewer.get(chat).sandbox_id == sandbox.info.sandbox_id
    with master.client(f"service:{token}") as service, refused(PermissionDeniedError, "ROLE_MISSING"):
        service.create(chat)
