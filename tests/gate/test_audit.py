"""The audit log, on real sandboxes."""

import os
import signal
import sqlite3

import pytest

from sandward.client import (
    ResourceExhaustedError,
)
from tests.gate.waiting import audit
from tests.support.calls import refused, sh
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()


def test_a_stop_leaves_a_verdict_and_an_outcome_for_every_live_action(client, sandbox, chat):
    places = ({}, {"shell": "s"}, {"shell": "s"}, {"terminal": (24, 80)})
    actions = [sandbox.execute("sleep 300", **options).action.action_id for options in places]
    client.stop(chat)
    records = audit(client, chat, 1)
    for action in actions:
        assert [(each.kind, each.details["message"]) for each in records if each.action_id == action] == [
            ("verdict", ""),
            ("outcome", "cancelled: the sandbox was stopped"),
        ]
    assert records[-1].kind == "stop"


@pytest.mark.on_host
@pytest.mark.long
def test_with_the_master_away_actions_stay_held_and_nothing_goes_unrecorded(new_master, folder):
    master = new_master({"agent": {"audit_buffer_bytes": "8KiB"}}, gated=True)
    with master.client() as client:
        sandbox = client.create("c", workspace=folder)
        master.kill()
        held, ran = sandbox.execute("rm a"), 0
        with refused(ResourceExhaustedError, "AUDIT_BUFFER_FULL"):
            while True:
                ran += not sandbox.execute("true").wait().exit_code
    with master.start().client() as client:
        assert [each.ticket_id for each in client.list_tickets()] == [held.action.ticket_id]
        assert len(audit(client, "c", 1)) == 2 * ran + 1
        client.approve(held.action.ticket_id)
        with client.connect("c") as returned:
            assert returned.attach(held.action.action_id).wait().exit_code == 0
        os.kill(master.agent_pid(sandbox.info.sandbox_id), signal.SIGKILL)
        eventually(lambda: audit(client, "c", 1)[-1].kind == "gap")


@pytest.mark.on_host
@pytest.mark.long
def test_verify_finds_tampering(new_master):
    master = new_master()
    with master.client() as client, client.create("c") as sandbox:
        sh(sandbox, "true")
        sh(sandbox, "echo чат")
    intact = master.cli("audit", "verify")
    assert intact.returncode == 0 and intact.stdout.startswith(b"5 records")
    # Each is earlier in the chain than the last, and so is the first that is found.
    for tampering, naming in [
        ("DELETE FROM audit_records WHERE sequence > 4", b"cut short"),
        ("DELETE FROM audit_records WHERE sequence = 3", b"broken at record 3"),
        ("UPDATE audit_records SET details = '{}' WHERE sequence = 2", b"broken at record 2"),
    ]:
        with sqlite3.connect(master.home / "master.db") as database:
            database.execute(tampering)
        broken = master.cli("audit", "verify", "--head", intact.stdout.split()[-1].decode())
        assert broken.returncode == 1 and naming in broken.stderr
