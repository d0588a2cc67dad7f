"""Held actions and their tickets, on real sandboxes."""

import errno
import io
import os
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from master_service.domain.tokens import TokenMint
from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.control_pb2 import Decision, PullEventsRequest
from sandward.agent.v1.control_pb2_grpc import ControlServiceStub
from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ToolCall,
)
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.decisions import DecisionSigner
from tests.gate.waiting import asks, audit, hold
from tests.support.calls import bearer, raw_stub, refused, sh
from tests.support.processes import eventually, next_tick

pytestmark = pytest.mark.backends()


def test_a_held_action_starts_nothing_until_it_is_approved(master, client, sandbox, chat, folder):
    script = 'touch begun; rm a; echo "done $KEY"'
    process, ticket_id = hold(client, sandbox, script, env={"KEY": "s3cret-value"})
    assert process.action.state == Action.STATE_PENDING_APPROVAL
    assert process.action.verdict.finding.reason == "deletes /workspace/a"
    held = client.get_ticket(ticket_id).action
    assert (held.command, held.env_names, sorted(os.listdir(folder))) == (script, ["KEY"], ["a", "b", "sub"])

    process.detach()
    assert [client.approve(ticket_id).state for _ in range(2)] == [Ticket.STATE_APPROVED] * 2
    assert sandbox.attach(process.action.action_id).wait().text == "done s3cret-value\n"
    assert not (folder / "a").exists()
    with refused(FailedPreconditionError, "TICKET_CLOSED", f"already approved by {master.key_name}"):
        client.reject(ticket_id)
    assert [
        (each.kind, each.details.get("decision") or each.details["outcome"])
        for each in audit(client, chat, 3)
    ] == [
        ("verdict", "ask"),
        ("decision", "approved"),
        ("outcome", "exited"),
    ]
    assert b"s3cret-value" not in b"".join(path.read_bytes() for path in master.home.glob("master.db*"))


def test_a_rejection_carries_its_comment_and_a_withdrawal_cancels_the_ticket(
    master, client, sandbox, chat, folder
):
    process, ticket_id = hold(client, sandbox, "rm a")
    client.reject(ticket_id, comment="we need that")
    done = process.wait()
    assert (done.outcome, done.exit_code, done.action.result.message) == (
        "refused",
        126,
        f"rejected by {master.key_name}: we need that",
    )
    process, withdrawn = hold(client, sandbox, "rm a")
    process.kill()
    _, stopped = hold(client, sandbox, "rm a")
    client.stop(chat)
    assert [(each.state, each.comment) for each in map(client.get_ticket, (withdrawn, stopped))] == [
        (Ticket.STATE_CANCELLED, "its caller withdrew it"),
        (Ticket.STATE_CANCELLED, "its sandbox stopped"),
    ]
    assert (folder / "a").exists()


@pytest.mark.on_host
@pytest.mark.long
def test_only_an_operator_of_the_tenant_decides(new_master, folder):
    master = new_master({"tenants": {"other": {}}}, gated=True)
    with master.client() as client:
        _, ticket_id = hold(client, client.create("c", workspace=folder), "rm a")
        with (
            master.client(client.create_key("s", ["service", "admin"]).token) as service,
            refused(PermissionDeniedError, "ROLE_MISSING"),
        ):
            service.approve(ticket_id)
        with master.client(client.create_key("o", ["operator"], tenant="other").token) as stranger:
            assert stranger.list_tickets() == list(stranger.audit_records()) == []
            with refused(NotFoundError, "TICKET_NOT_FOUND"):
                stranger.approve(ticket_id)
    assert (folder / "a").exists()


@pytest.mark.on_host
def test_a_forged_replayed_expired_or_other_actions_decision_runs_nothing(master, client, sandbox, folder):
    mint = TokenMint((master.home / "signing_key").read_text().strip())
    signer, control = (
        DecisionSigner(mint.decision_seed()),
        bearer(mint.control_token(sandbox.info.sandbox_id)),
    )
    script = "echo x >> runs; rm -f a"
    (process, first), (_, second) = hold(client, sandbox, script), hold(client, sandbox, script)
    with raw_stub(sandbox, ControlServiceStub) as stub:
        boot_id = stub.PullEvents(PullEventsRequest(), metadata=control).boot_id

        def decision(seconds=60, **changes):
            fields = {
                "ticket_id": first,
                "boot_id": boot_id,
                "digest": client.get_ticket(first).action.digest,
            }
            return Decision(
                approved=True, expire_time={"seconds": int(time.time()) + seconds}, **{**fields, **changes}
            )

        tampered = signer.sign(decision(ticket_id=second))
        tampered.decision = decision().SerializeToString()
        for request, credentials, problem in [
            (DecisionSigner(b"x" * 32).sign(decision()), control, "signature"),
            (tampered, control, "signature"),
            (signer.sign(decision(seconds=-1)), control, "expired"),
            (signer.sign(decision(boot_id="0" * 32)), control, "another agent"),
            (signer.sign(decision(ticket_id=second)), control, "another request"),
            (signer.sign(decision()), bearer(sandbox.lease.token), "only this sandbox's master"),
        ]:
            with pytest.raises(grpc.RpcError) as caught:
                stub.Decide(request, metadata=credentials)
            assert problem in caught.value.details()
        assert not (folder / "runs").exists()
        genuine = signer.sign(decision())
        assert [stub.Decide(genuine, metadata=control).applied for _ in range(2)] == [True, False]
    process.wait()
    assert (folder / "runs").read_text() == "x\n"
    assert [each.ticket_id for each in sandbox.list_actions(live_only=True)] == [second]


@pytest.mark.on_host
def test_a_workload_has_no_way_to_give_its_agent_orders(sandbox):
    assert (
        sh(
            sandbox,
            "find / -type s -not -path '/proc/*' -not -path '/usr/*'; tail -qn +2 /proc/net/{tcp,tcp6,udp}",
        )
        == ""
    )
    (listener,) = {line.split()[-1] for line in sh(sandbox, "grep agent.sock /proc/net/unix").splitlines()}
    dial = f"import socket; socket.socket(socket.AF_UNIX).connect({listener.replace('self', '1')!r})"
    assert b"[Errno " in sandbox.execute(["python3", "-c", dial]).wait().stderr


def test_a_script_that_changes_while_it_is_held_does_not_run(client, sandbox, folder):
    (folder / "job.sh").write_text("rm a")
    process, ticket_id = hold(client, sandbox, "sh job.sh")
    assert list(client.get_ticket(ticket_id).action.scripts) == ["/workspace/job.sh"]
    (folder / "job.sh").write_text("rm a b")
    client.approve(ticket_id)
    assert "changed after the ticket" in process.wait().action.result.message and (folder / "a").exists()


def test_an_approval_does_not_cover_what_arrived_after_the_ticket(client, sandbox, folder):
    process, ticket_id = hold(client, sandbox, "rm -rf junk")
    sh(sandbox, "mv sub junk")
    client.approve(ticket_id)
    assert (
        "more than its ticket said" in process.wait().action.result.message and (folder / "junk/c").exists()
    )


def test_a_rule_can_be_approved_for_the_sandboxs_life(client, sandbox, chat):
    process, ticket_id = hold(client, sandbox, "rm a")
    client.approve(ticket_id, remember=True)
    process.wait()
    client.stop(chat)
    client.start(chat)
    sandbox = client.connect(chat)
    sh(sandbox, "rm b")
    with refused(InvalidArgumentError, "INVALID_FIELD", "would approve any other"):
        client.approve(hold(client, sandbox, "$unknown")[1], remember=True)
    assert hold(client, sandbox, "rm -r sub")[0].action.verdict.finding.rule == "rm.delete-tree"
    sandbox.close()


def test_what_the_sandbox_made_is_its_own_and_nothing_else_is(backend, client, sandbox, folder):
    sh(
        sandbox,
        ["python3", "-c", "import os; os.makedirs('out/x'); os.mknod('out/x/f'); os.mknod('sub/m.pyc')"],
    )
    sandbox.files.write("mine", "1")
    sandbox.files.write("mine", "2")
    sh(sandbox, "echo 3 > mine; rm -r out; find . -name '*.pyc' -delete; mkdir box")
    sandbox.files.delete("mine")
    sh(sandbox, "mv a box/; sed -i s/p/P/ box/a b; gzip sub/c")
    for command in ("rm b", "rm -r box", "rm box/a", "rm sub/c.gz"):
        hold(client, sandbox, command)
    if backend != "kubernetes":  # Only the sandbox writes to a pod's volume.
        next_tick()
        (folder / "the-hosts").write_text("made while no action ran")
        hold(client, sandbox, "rm the-hosts")


def test_a_file_is_the_sandboxs_own_however_soon_in_its_action_it_was_written(sandbox):
    for number in range(40):
        next_tick()  # Or it would fall in the time of the action before.
        sandbox.files.write(f"mine{number}", "1")
    assert not asks(sandbox, "rm mine*")


def test_a_file_is_the_sandboxs_own_however_long_its_upload_took(sandbox, folder):
    class Slow(io.BytesIO):
        def read(self, size):
            later = time.time() + 0.2
            eventually(lambda: time.time() > later)
            return super().read(size)

    sandbox.files.write("mine", Slow(b"1"))
    sh(sandbox, "rm mine")
    assert not (folder / "mine").exists()


def test_a_file_written_as_the_callers_is_not_the_sandboxs_own(client, sandbox):
    sandbox.files.write("in/theirs", "1", callers_file=True)
    sandbox.files.write("in/mine", "1")
    assert not asks(sandbox, "rm in/mine")
    for command in ("rm in/theirs", "echo > in/theirs", "rm -r in"):
        hold(client, sandbox, command)


def test_a_shells_command_is_judged_in_its_turn_and_its_real_directory(client, sandbox):
    first = sandbox.execute("read place; cd $place", shell="s", keep_stdin_open=True)
    second = sandbox.execute("rm -f a; wipe() { : > b; }; t=$(mktemp)", shell="s")
    first.write("/tmp\n")
    assert second.wait().exit_code == 0
    sh(sandbox, "rm $t; cd /workspace", shell="s")
    _, ticket_id = hold(client, sandbox, "wipe", shell="s")
    assert (client.get_ticket(ticket_id).action.cwd, client.get_ticket(ticket_id).action.shell) == (
        "/workspace",
        "s",
    )


def test_an_interactive_shell_asks_once(client, sandbox):
    assert sh(sandbox, ["bash"], stdin="cd sub; ls") == "c\n"
    process, ticket_id = hold(client, sandbox, ["bash"], keep_stdin_open=True)
    client.approve(ticket_id)
    process.write("rm a; echo gone\n", close=True)
    assert process.wait().text == "gone\n"


def test_file_methods_and_tools_pass_the_same_table(client, sandbox, chat, folder):
    files = sandbox.files
    with ThreadPoolExecutor() as pool:
        for change, approved in [
            (lambda: files.delete("sub", recursive=True), False),
            (lambda: files.move("a", "b", overwrite=True), False),
            (lambda: files.write("a", "new"), True),
        ]:
            call = pool.submit(change)
            (ticket,) = eventually(lambda: client.list_tickets(chat_id=chat))
            (client.approve if approved else client.reject)(ticket.ticket_id)
            assert call.result().size == 3 if approved else call.exception().reason == "ACTION_REFUSED"
    assert [(folder / name).read_text() for name in ("a", "b", "sub/c")] == ["new", "precious", "precious"]
    report = sandbox.run(ToolCall(name="write", arguments='{"path": "b", "content": ""}'))
    assert f"waits for a person to approve ticket {report.action.ticket_id}" in report.text


def test_a_file_change_that_fails_after_its_approval_gives_the_error_that_it_would_have(client, chat):
    policy = {"commands": {"mode": "strict"}}
    with client.create(chat, policy=policy) as sandbox, ThreadPoolExecutor() as pool:

        def approved(change, *arguments):
            call = pool.submit(change, *arguments)
            client.approve(eventually(lambda: client.list_tickets(chat_id=chat))[0].ticket_id)
            return call.exception()

        files = sandbox.files
        assert approved(files.write, "folder/file", "text") is None
        errors = [
            approved(files.make_folder, "folder/file"),
            approved(files.delete, "folder"),
            approved(files.move, "missing", "other"),
            approved(files.edit, "folder/file", "absent", "new"),
        ]
    assert [(type(each), each.reason, each.errno) for each in errors] == [
        (AlreadyExistsError, "FILE_EXISTS", errno.EEXIST),
        (FailedPreconditionError, "FILE_UNSUITABLE", errno.ENOTEMPTY),
        (NotFoundError, "FILE_NOT_FOUND", errno.ENOENT),
        (FailedPreconditionError, "EDIT_MISMATCH", None),
    ]


def test_a_denied_command_and_one_past_a_limit(client, chat):
    with client.create(
        chat, policy={"commands": {"rules": [{"match": "git push", "decision": "deny"}]}}
    ) as sandbox:
        for script, naming in (
            ("touch x; git push", "deny `git push`"),
            ("echo " + "$(" * 99, "nested more than 32"),
        ):
            done = sandbox.execute(script).wait()
            assert (done.action.state, done.exit_code) == (
                Action.STATE_DENIED,
                126,
            ) and naming in done.action.result.message
        assert sh(sandbox, "ls") == ""


@pytest.mark.on_host
@pytest.mark.long
def test_an_unanswered_ticket_expires_as_rejected(new_master, folder, database_url):
    with new_master({"ticket_ttl": 0.5, "database_url": database_url}, gated=True).client() as client:
        done = client.create("c", workspace=folder).execute("rm a").wait()
        assert done.action.result.message == "rejected: nobody answered in time"
        assert client.get_ticket(done.action.ticket_id).state == Ticket.STATE_REJECTED


@pytest.mark.long
@pytest.mark.backends("process")
@pytest.mark.once
def test_a_ticket_that_the_master_has_not_seen_keeps_its_sandbox_past_the_last_lease(new_master, folder):
    master = new_master(gated=True)
    with master.client() as client:
        with client.create("c", workspace=folder):
            sandbox = client.connect("c", ttl=8)
        master.kill()
        held = sandbox.execute("rm a")
    eventually(lambda: time.time() > sandbox.lease.expire_time.seconds + 1)
    with master.start().client() as client:
        client.reconcile()
        client.approve(held.action.ticket_id)
        with client.connect("c") as returned:
            assert returned.attach(held.action.action_id).wait().exit_code == 0


def test_watching_resumes_from_a_cursor(client, sandbox, chat):
    def mine(events):
        return next(event for event in events if event.ticket.chat_id == chat)

    _, first = hold(client, sandbox, "rm a")
    live = client.watch_tickets()
    opened = mine(live)
    client.reject(first)
    closed = mine(live)
    _, second = hold(client, sandbox, "rm b")
    assert [each.ticket.state for each in (opened, closed)] == [Ticket.STATE_PENDING, Ticket.STATE_REJECTED]
    assert mine(client.watch_tickets(closed.cursor)).ticket.ticket_id == second


def test_a_decision_records_the_person_beside_the_key(master, client, sandbox, chat):
    sandbox.execute("rm -r /workspace/*")
    (ticket,) = eventually(lambda: client.list_tickets(chat_id=chat))
    with refused(InvalidArgumentError, "INVALID_FIELD", "on_behalf_of"):
        client.reject(ticket.ticket_id, on_behalf_of="ann\nbob")
    for _ in range(2):
        assert client.reject(ticket.ticket_id, on_behalf_of="ann").on_behalf_of == "ann"
    with refused(FailedPreconditionError, "TICKET_CLOSED", "for ann"):
        client.reject(ticket.ticket_id, on_behalf_of="bob")
    assert " for ann\n" in master.cli("tickets", "show", ticket.ticket_id, text=True).stdout
    assert " ann" in master.cli("audit", "list", "--chat", chat, text=True).stdout
