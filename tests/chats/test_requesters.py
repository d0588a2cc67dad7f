"""Who asked, from a lease to its tickets and the audit log."""

import pytest

from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    PermissionDeniedError,
)
from sandward.master.v1.approval_pb2 import Ticket
from tests.gate.waiting import hold
from tests.policy.conftest import STAGED
from tests.policy.test_asking import ASK, pending
from tests.support.calls import refused, sh
from tests.support.processes import eventually


@pytest.fixture
def strict_token(client, chat):
    return client.create_key(chat, ["admin", "operator"], tenant="strict").token


@pytest.fixture
def strict(master, strict_token):
    with master.client(strict_token) as connected:
        yield connected


def test_an_action_is_its_own_leases_requesters(master, client, chat):
    with client.create(chat, requester="ann") as anns, client.connect(chat, requester="bob") as bobs:
        assert {each.requester for each in client.list_leases(chat)} == {"ann", "bob"}
        sh(anns, "true")
        process, ticket = hold(client, bobs, "kill 99999")
        assert b"asked for by bob" in master.cli("tickets", "show", ticket).stdout
        assert client.approve(ticket, on_behalf_of="bob").requester == "bob"
        process.wait()
        master.cli("exec", chat, "--requester", "cy", "--", "true").check_returncode()
        with client.fork(chat, f"{chat}-fork", requester="di") as fork:
            assert fork.lease.requester == "di"
    records = [each for each in client.audit_records(chat_id=chat) if each.kind in ("verdict", "decision")]
    assert [each.details["requester"] for each in records] == ["ann", "bob", "bob", "cy"]


def test_a_bad_requester_is_refused(client, chat):
    for name in ("a\nb", "x" * 513):
        with refused(InvalidArgumentError, "INVALID_FIELD", "requester"):
            client.create(chat, requester=name)
    client.create(chat, requester="ann", request_id="r")
    with refused(AlreadyExistsError, "REQUEST_ID_REUSED", "another requester"):
        client.connect(chat, requester="bob", request_id="r")


def test_nobody_approves_their_own_request(master, strict, strict_token, chat):
    with strict.create(chat, requester="Ann") as anns:
        process, ticket = hold(strict, anns, "kill 99999")
        for person, why in (
            ("Ann", "Ann asked"),
            (" aNN", "asked"),
            ("", "names nobody"),
            (" ", "names nobody"),
        ):
            with refused(PermissionDeniedError, "SELF_APPROVAL", why):
                strict.approve(ticket, on_behalf_of=person)
        assert strict.get_ticket(ticket).state == Ticket.STATE_PENDING
        master.cli(
            "tickets",
            "approve",
            ticket,
            "--user",
            "bob",
            env=master.env | {"SANDWARD_API_TOKEN": strict_token},
        ).check_returncode()
        assert strict.approve(ticket, on_behalf_of="bob").on_behalf_of == "bob"
        assert process.wait().outcome != "refused"

        for requester, why in (
            ("", "not known who asked"),
            (chat, f"{chat} asked"),
        ):  # That is the key's name.
            with strict.connect(chat, requester=requester) as other:
                process, ticket = hold(strict, other, "kill 99999")
                with refused(PermissionDeniedError, "SELF_APPROVAL", why):
                    strict.approve(ticket, on_behalf_of="bob")
                strict.reject(ticket, on_behalf_of=requester)
                assert process.wait().outcome == "refused"


def test_a_held_undo_names_who_asked_and_another_may_approve_it(strict, chat):
    policy = {"filesystem": {"checkpoints": "auto"}, "commands": {"mode": "strict"}}
    with strict.create(chat, policy=policy, requester="cy") as sandbox:
        process, ticket_id = hold(strict, sandbox, "touch new")
        strict.approve(ticket_id, on_behalf_of="ann")
        process.wait()
        for _ in range(2):
            with refused(FailedPreconditionError, "APPROVAL_PENDING"):
                strict.undo(chat, requester="ann", request_id="once")
        [ticket] = pending(strict, chat)
        with refused(PermissionDeniedError, "SELF_APPROVAL", "ann asked"):
            strict.approve(ticket.ticket_id, on_behalf_of="ann")
        strict.approve(ticket.ticket_id, on_behalf_of="bob")
        eventually(lambda: sh(sandbox, "ls") == "")
        assert strict.undo(chat, requester="ann", request_id="once").after.deleted == 1


def test_the_command_line_names_who_asks_for_an_undo(master, client, chat):
    policy = {"filesystem": {"checkpoints": "auto"}, "commands": {"mode": "strict"}}
    with client.create(chat, policy=policy) as sandbox:
        process, ticket_id = hold(client, sandbox, "touch new")
        client.approve(ticket_id)
        process.wait()
        with master.spawn("undo", chat, "--requester", "ann"):
            [ticket] = pending(client, chat)
            client.reject(ticket.ticket_id)
    assert ticket.requester == "ann"


def test_a_proxys_ticket_may_be_anyones_whom_a_lease_has_named(strict, chat):
    with strict.create(chat, policy=ASK, requester="ann") as sandbox:
        sandbox.execute("curl -s http://one.invalid/")
        [first] = pending(strict, chat)
        assert strict.reject(first.ticket_id).requester == "ann"
        for name in ("bob", *[""] * 20):  # By then the sandbox has forgotten bob's lease.
            strict.connect(chat, requester=name).close()
        sandbox.execute("curl -s http://two.invalid/")
        [second] = pending(strict, chat)
        assert second.requester == ""
        for person in ("ann", "bob"):
            with refused(PermissionDeniedError, "SELF_APPROVAL", "may have asked"):
                strict.approve(second.ticket_id, on_behalf_of=person)


def test_changes_are_their_proposers_or_else_their_sandboxs(strict, chat):
    with strict.create(chat, policy=STAGED) as sandbox:
        sh(sandbox, "touch one")
        unnamed, named = strict.apply_changes(chat), strict.apply_changes(chat, requester="ann")
        assert strict.get_ticket(unnamed.ticket_id).state == Ticket.STATE_CANCELLED
        with refused(PermissionDeniedError, "SELF_APPROVAL"):
            strict.approve(named.ticket_id, on_behalf_of="ann")
        assert strict.approve(named.ticket_id, on_behalf_of="bob").changes.applied
        with strict.connect(chat, requester="cy") as cys:
            sh(cys, "touch two")
        assert strict.apply_changes(chat).requester == "cy"
