"""An installation with one of each kind of record, and all that its API says of them."""

import contextlib
import sqlite3
import subprocess

import psycopg
from google.protobuf.json_format import MessageToDict

from sandward.client import ToolCall
from sandward.handlers import AgentError
from tests.gate.waiting import hold
from tests.support.calls import sh
from tests.support.postgres import client_programs

SECRETS = {"APP_API_TOKEN": "for-tests-only", "APP_SIGNING_KEY": "for-tests-only"}
POLICY = {
    "filesystem": {"denied": ["/workspace/.env"], "read_only": ["/usr/share"]},
    "network": {"mode": "allowlist", "allow": ["*.example.com:443"]},
    "commands": {"mode": "guarded", "rules": [{"match": "git push", "decision": "deny"}]},
    "tools": ["shell", "read"],
    "entrypoint": {"argv": ["sleep", "3000"]},
}


async def agent(task):
    if task.input != {"add": [2, 3]}:
        raise AgentError("not arithmetic", {"tried": ["adding"]}, final=True)
    return {"sum": 5}


def config(database_url, agent_address):
    escalation = {"agents": {"a": {"address": agent_address}}, "chains": {"default": ["a"]}}
    return {"database_url": database_url, "escalation": escalation}


def populate(client):
    client.revoke_key(client.create_key("retired", ["service"]).key_id)
    client.create_key("desk", ["operator"])

    with client.create("чат/1", agent_id="helper", policy=POLICY, requester="@user:example.org") as sandbox:
        sh(sandbox, "echo kept > notes; echo mine > ~/profile")
        sandbox.run(ToolCall(name="shell", arguments='{"command": "git push"}'))
        process, ticket = hold(client, sandbox, "rm -f absent")
        client.approve(ticket, comment="fine", remember=True, on_behalf_of="@operator:example.org")
        process.wait()
        process, ticket = hold(client, sandbox, "kill 99999")
        client.reject(ticket, comment="it's not ours")
        process.wait()
    with client.create("staged", policy={"filesystem": {"staged": True}}) as sandbox:
        sh(sandbox, "mkdir tree; echo 1 > tree/old; echo 2 > gone")
        client.approve(client.apply_changes("staged").ticket_id)
        sh(sandbox, "echo 3 > new; ln -s new link; rm gone")
    hold(client, client.create("running"), "rm -f absent")
    client.create("stopped")
    client.stop("stopped")
    client.update_chat("чат/1", title="Отчёт", labels={"team": "billing"})
    with client.create("erased") as sandbox:
        client.reject(hold(client, sandbox, "kill 99999")[1])
    client.erase_chat("erased")

    tasks = [
        client.submit_task(each, chat_id="чат/1", request_id=str(each)) for each in ({"add": [2, 3]}, *"abcd")
    ]
    _, resolved, failed, cancelled, waiting = (
        client.wait_for_task(each.task_id, until_human=True).task_id for each in tasks
    )
    client.resolve_task(resolved, "done by hand", on_behalf_of="@operator:example.org")
    client.fail_task(failed, "nobody could")
    client.cancel_task(cancelled, "no longer wanted")
    client.add_follow_up(waiting, "any news?")
    client.claim_task(waiting)


def contents(client):
    listings = {
        "keys": client.list_keys(show_revoked=True),
        "sandboxes": client.list_sandboxes(show_ended=True),
        "tickets": client.list_tickets(show_closed=True),
        "erasures": client.list_erasures(),
        "titled": client.list_chats(labels={"team": "billing"}),
        "audit": client.audit_records(),
        "tasks": client.list_tasks()[0],
    }
    for chat in listings["titled"]:
        chat.ClearField("sandbox_id")  # That one won't be live.
    return {name: list(map(MessageToDict, found)) for name, found in listings.items()}


def assert_whole(before, now):
    """A later version may say more of a record. What was live has since ended, and that is audited."""
    for kind, records in before.items():
        assert len(now[kind]) == len(records) or (kind == "audit" and len(now[kind]) > len(records))
        for record, found in zip(records, now[kind], strict=False):
            was_live = record.get("state") in ("STATE_RUNNING", "STATE_STOPPED", "STATE_PENDING")
            _assert_within({k: v for k, v in record.items() if not (was_live and k in _OF_THE_MOMENT)}, found)


_OF_THE_MOMENT = ("state", "address", "expireTime")


def _assert_within(old, new):
    if isinstance(old, dict):
        for key, value in old.items():
            _assert_within(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            _assert_within(*pair)
    else:
        assert old == new


def dump(master):
    if url := master.config["database_url"]:
        pg_dump = client_programs(master.folder / "bin") / "pg_dump"
        lines = subprocess.check_output([pg_dump, "--inserts", "--no-owner", url], text=True).splitlines()
        return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))
    with contextlib.closing(sqlite3.connect(master.home / "master.db")) as database:
        return "".join(f"{line}\n" for line in database.iterdump())


def run_sql(master, script):
    if url := master.config["database_url"]:
        with psycopg.connect(url) as database:
            database.execute(script)
    else:
        master.home.mkdir(exist_ok=True)
        with contextlib.closing(sqlite3.connect(master.home / "master.db")) as database:
            database.executescript(script)
