"""Describing, resetting and erasing a chat, on a real master."""

import contextlib
import json
import os
import sqlite3
import subprocess

import pytest

from sandward.client import (
    Client,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    SandwardError,
    UnavailableError,
)
from sandward.handlers import AgentError
from sandward.master.v1.approval_pb2 import Ticket
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.gate.waiting import hold
from tests.policy.test_asking import ASK, pending
from tests.support.calls import refused, sh
from tests.support.manual import Terminal, shell_example
from tests.support.processes import eventually, is_alive
from tests.support.s3 import BUCKET

WORD = "zebrafinch"


def files_with(word, folder):
    """In another process, as closing a database's file here would drop a connection's locks on it."""
    found = subprocess.run(
        ["grep", "-rlaF", "-D", "skip", word, folder], capture_output=True, text=True
    ).stdout
    return [*found.split(), *folder.rglob(f"*{word}*")]


async def remembering(task):
    if "person" in task.input:
        raise AgentError(f"no idea of {task.input}", final=True)
    return {"text": f"about {task.input}", "earlier": [question for question, _ in task.earlier_turns]}


@pytest.fixture
def desk(new_master, serve_handler):
    agents = {
        "a": {"address": serve_handler(remembering)},
        "b": {"kind": "command", "argv": ["sleep", "300"]},
        "c": {"kind": "command", "argv": ["true"]},
    }
    escalation = {"agents": agents, "chains": {"default": ["a"], "slow": ["b"], "quick": ["c"]}}
    return new_master({"escalation": escalation, "reconcile_interval": 0.5}, gated=True)


def ask(client, text, chat):
    return client.wait_for_task(client.submit_task(text, chat_id=chat).task_id, until_human=True)


def test_the_manuals_example_works(master, scratch):
    screen = Terminal(master.env, scratch).paste(shell_example("docs/chats.md", "chats set"))
    assert "Ann's invoices  team=billing" in screen and "1 of them erased, and the chain holds" in screen


def test_a_title_and_labels_are_set_apart(master, client, chat):
    for call in (client.get_chat, client.reset_chat, client.erase_chat, client.update_chat):
        with refused(NotFoundError, "CHAT_NOT_FOUND"):
            call(chat)
    client.erase_chat(chat, allow_missing=True)
    task = client.submit_task("hello", chat_id=chat)
    client.update_chat(chat, title="Счета", labels={"a": "1", "b": "2"})
    changed = master.cli("chats", "set", chat, "--label", f"c={chat}", "--remove-label", "a", "--json")
    assert json.loads(changed.stdout)["labels"] == {"b": "2", "c": chat}
    [found] = client.list_chats(labels={"c": chat})
    assert (found.title, found.task_count, found.create_time) == ("Счета", 1, task.create_time)
    assert not client.update_chat(chat, labels={}).labels and client.update_chat(chat).title == "Счета"
    assert client.update_chat(chat, title="").title == ""
    for field, value in (("title", "a\x1b[2J"), ("title", "x" * 513), ("labels", {"a=b": ""})):
        with refused(InvalidArgumentError, "INVALID_FIELD", field):
            client.update_chat(chat, **{field: value})

    token = client.create_key(chat, ["service", "operator"]).token
    with master.client(token) as lesser, refused(PermissionDeniedError, "ROLE_MISSING"):
        lesser.erase_chat(chat)
    with master.client(client.create_key(chat, ["admin"], tenant="strict").token) as stranger:
        with refused(NotFoundError, "CHAT_NOT_FOUND"):
            stranger.erase_chat(chat)
        client.erase_chat(chat)
        assert chat not in [each.chat_id for each in (*stranger.list_chats(), *stranger.list_erasures())]


def test_a_reset_forgets_and_an_erasure_leaves_none_of_the_chats_words(desk):
    with desk.client() as client:
        for chat, text in (("c", WORD), ("other", "goldcrest")):
            ask(client, text, chat)
            assert list(ask(client, "again", chat).result["earlier"]) == [text]
        client.reset_chat("c")
        assert list(ask(client, "anew", "c").result["earlier"]) == []
        assert list(ask(client, "then", "c").result["earlier"]) == ["anew"]
        assert len(ask(client, "then", "other").result["earlier"]) == 2

        waiting = ask(client, f"a person for {WORD * 2000}", "c")
        attached = client.upload_task_file(waiting.task_id, f"{WORD}.txt", WORD.encode())
        client.add_follow_up(waiting.task_id, WORD, file_ids=[attached.file_id], on_behalf_of=WORD)
        client.update_chat("c", title=WORD, labels={WORD: WORD})
        with client.create("c", policy=ASK, agent_id=WORD, labels={"a": WORD}, env={"A": WORD}) as first:
            sh(first, f"echo {WORD} | tee {WORD} ~/note")
            client.checkpoint("c", WORD)
            client.create_artifact("c", WORD)
            first.execute(f"curl -s http://{WORD}.invalid/")
            client.reject(pending(client, "c")[0].ticket_id, comment=WORD, on_behalf_of="olga")
        sandbox = client.create("c", policy={"filesystem": {"staged": True}}, requester=WORD)
        sh(sandbox, f"echo {WORD} > staged-{WORD}")
        client.apply_changes("c", f"staged-{WORD}")
        hold(client, sandbox, f"pkill {WORD}")
        client.submit_task(WORD, chat_id="c", chain="slow")
        eventually(lambda: any("sleep 300" in each.summary for each in sandbox.list_actions()))
        sh(client.create("other"), "echo goldcrest > file")
        agent, before = desk.agent_pid(sandbox.info.sandbox_id), list(client.audit_records())
        seal = desk.cli("audit", "verify", "--seal").stdout.split()[-1].decode()
        tasks = [each.task_id for each in client.list_tasks(chat_id="c")[0]]
        states, escalated = client.watch_sandboxes(), desk.log.read_text().count("HUMAN_WORKING")
        assert next(states).chat_id == "c" and len(files_with(WORD, desk.home)) > 5

        client.erase_chat("c")

        assert files_with(WORD, desk.home) == []
        assert not is_alive(agent) and desk.log.read_text().count("HUMAN_WORKING") == escalated
        assert next(each for each in states if each.state == Sandbox.STATE_DELETED).chat_id == "c"
        assert [each.chat_id for each in client.list_chats()] == ["other"]
        assert (
            client.get_chat("other").task_count == 3
            and sh(client.connect("other"), "cat file") == "goldcrest\n"
        )
        [erasure], tickets = client.list_erasures(), client.list_tickets(show_closed=True)
        assert (erasure.chat_id, erasure.task_ids) == ("c", tasks)
        assert erasure.ticket_ids == [each.ticket_id for each in tickets]
        assert [each.state for each in tickets] == [Ticket.STATE_REJECTED, *[Ticket.STATE_CANCELLED] * 2]
        assert b"erased" in desk.cli("tickets", "show", tickets[0].ticket_id).stdout
        assert client.list_erasures(after=erasure.sequence) == []
        with refused(SandwardError, "CURSOR_PAST_HEAD"):
            client.list_erasures(after=10**9)

        after = list(client.audit_records())
        for old, new in zip(before, after, strict=False):
            assert (old.time, old.kind, old.hash, new.erased) == (
                new.time,
                new.kind,
                new.hash,
                old.chat_id == "c",
            )
            for name in ("decision", "class", "decider", "on_behalf_of"):
                assert old.details.get(name) == new.details.get(name)
        assert (after[erasure.sequence - 1].kind, after[erasure.sequence - 1].details["key"]) == (
            "erasure",
            "first",
        )
        assert desk.cli("audit", "verify", "--head", seal).returncode == 0
        assert sh(client.create("c"), "ls -A . ~").split() == [".:", "/chat:"]


@pytest.mark.long
def test_an_erasure_that_is_held_up_or_cut_short_is_finished(desk):
    with desk.client() as client, contextlib.closing(sqlite3.connect(desk.home / "master.db")) as other:
        for chat in ("read", "cut"):
            ask(client, f"{WORD}-{chat}", chat)
            sh(client.create(chat), f"echo {WORD}-{chat} > file")
        other.execute("BEGIN")
        other.execute("SELECT * FROM tasks").fetchall()
        with (
            pytest.raises(UnavailableError),
            Client(desk.address, desk.token, reconnect_timeout=0) as impatient,
        ):
            impatient.erase_chat("read")
        assert client.get_chat("read").erasing
        with refused(FailedPreconditionError, "CHAT_BEING_ERASED"):
            client.create("read")
        desk.kill()
        other.rollback()
        # As a master leaves it that dies just after it has stored the intent.
        other.execute(
            "INSERT INTO erasures VALUES ('e', 'default', 'cut', 'first', '[]', '[]', NULL, NULL, 0)"
        )
        other.commit()
    with desk.start().client() as client:
        eventually(lambda: client.list_chats() == [])
        assert [each.chat_id for each in client.list_erasures()] == ["read", "cut"]
        assert files_with(WORD, desk.home) == [] and not client.list_sandboxes(show_ended=True)
    assert desk.cli("audit", "verify").returncode == 0


@pytest.mark.long
def test_a_task_that_comes_during_an_erasure_waits_for_its_end(desk):
    with desk.client() as client, contextlib.closing(sqlite3.connect(desk.home / "master.db")) as other:
        ask(client, WORD, "c")
        other.execute("BEGIN")
        other.execute("SELECT * FROM tasks").fetchall()
        with (
            pytest.raises(UnavailableError),
            Client(desk.address, desk.token, reconnect_timeout=0) as impatient,
        ):
            impatient.erase_chat("c")
        task_id = client.submit_task("anew", chat_id="c", chain="quick", max_attempts=1).task_id
        eventually(lambda: (task := client.get_task(task_id)).waiting_for or task.history)
        other.rollback()
        assert client.wait_for_task(task_id, until_human=True).status == "COMPLETED"


@pytest.mark.long
def test_an_erasure_blanks_the_logged_words_of_tasks_that_retention_forgot(new_master, scratch):
    log = scratch / "transitions"
    config = {"escalation": {"log_file": str(log)}, "retention": 0.1, "reconcile_interval": 0.2}
    with new_master(config).client() as client:
        for chat, text in (('c"é', WORD), ('c"é2', "goldcrest")):
            client.cancel_task(client.submit_task(text, chat_id=chat).task_id)
        eventually(lambda: client.list_chats() == [])
        client.erase_chat('c"é')
        assert WORD not in log.read_text() and "goldcrest" in log.read_text()
        assert [each.chat_id for each in client.list_erasures()] == ['c"é']
        with refused(NotFoundError, "CHAT_NOT_FOUND"):
            client.erase_chat('c"é')


@pytest.mark.long
def test_an_erasure_empties_the_remote_store(new_master, s3, chat):
    storage = {"remote": f"s3://{BUCKET}/{chat}", "offload_after": 0.1}
    master = new_master({"storage": storage, "reconcile_interval": 0.2}, env=s3.env)
    with master.client() as client:
        with client.create("c") as sandbox:
            sh(sandbox, f"echo {WORD} > file")
            client.create_artifact("c", "file")
        eventually(
            lambda: not (any(master.home.glob("chats/*/chat")) or os.listdir(master.home / "chats/artifacts"))
        )
        assert s3.names(chat)
        client.erase_chat("c")
        assert not s3.names(chat) and files_with(WORD, master.home) == []
