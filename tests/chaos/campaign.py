"""Injects faults under load; then lets the installation settle, and gathers what became of it."""

import collections
import contextlib
import random
import signal
import threading
import time
from dataclasses import dataclass, field

from sandward.client import SandwardError
from sandward.master.v1.approval_pb2 import Ticket
from tests.chaos.callers import RAN, Caller
from tests.support.processes import eventually

CALLERS = 6
SETTLING_SECONDS = 90


@dataclass
class Aftermath:
    sandboxes: list
    tickets: dict
    tasks: dict
    audit: list
    audit_holds: bool
    # How often each mark is in the callers' files, what they hold, what chats keep, and what is still staged.
    ran: collections.Counter
    on_host: dict
    kept: dict
    staged: set
    leftovers: list = field(default_factory=list)


def run(site, history, seed, count):
    choices, enough = random.Random(seed), threading.Event()
    weights = {
        site.kill_master: 8,
        site.kill_agent: 4,
        site.kill_worker: 3,
        site.kill_helper: 2,
        site.fill_disk: 4,
    }
    weights |= {site.kill_postgres: 4 * bool(site.postgres), site.kill_docker: 1.5 * site.with_docker}
    site.restore()
    callers = [Caller(site, history, f"{seed}-{number}", enough) for number in range(CALLERS)]
    watcher = threading.Thread(target=_watch_for_doubles, args=(site, history, enough), daemon=True)

    def progress(jobs):
        """Each caller must get something done: none is stuck, and nothing stays broken."""
        goals = {each: each.jobs_done + jobs for each in callers}
        eventually(lambda: all(each.jobs_done >= goals[each] for each in callers), SETTLING_SECONDS)

    try:
        for each in (*callers, watcher):
            each.start()
        while count:
            progress(1)
            # Sometimes a second strikes during the first. The engine goes last: killing PostgreSQL needs it.
            faults = choices.choices(
                list(weights), list(weights.values()), k=min(choices.choice([1, 1, 2]), count)
            )
            for fault in sorted(set(faults), key=list(weights).index):
                history.note("fault", fault.__name__)
                # A disk is filled again and again, as each deletion makes room.
                for _ in range(8 if fault == site.fill_disk else 1):
                    fault(random.Random(choices.random()))
                    calls = len(history.calls) + choices.randrange(60)
                    eventually(lambda calls=calls: len(history.calls) >= calls, SETTLING_SECONDS)
                count -= 1
            site.restore()
        progress(20)
    finally:
        enough.set()
        for each in (*callers, watcher):
            each.join(SETTLING_SECONDS)
    assert not any(each.is_alive() for each in callers), "a call never returned"
    return _settle(site, history)


def _watch_for_doubles(site, history, enough):
    while not enough.wait(0.2):
        for storage in site.doubled():
            history.note("doubled", storage)


def _settle(site, history):
    with site.master.client() as client:
        eventually(lambda: not client.list_tasks(states=["init", "agent_working"])[0], SETTLING_SECONDS)
        eventually(
            lambda: not any(map(_is_being_applied, client.list_tickets(show_closed=True))), SETTLING_SECONDS
        )
        kept = {}
        for chat in {call.chat for call in history.acknowledged("write")}:
            with site.create(client, chat) as sandbox:
                listing = sandbox.execute("grep -r '' /chat").wait().text
            kept |= dict(line.removeprefix("/chat/").split(":") for line in listing.splitlines())
        used = {call.chat for call in history.acknowledged("stage")}
        staged = {each.path for chat in used for each in client.list_changes(chat, omit_diffs=True)}
        for each in client.list_sandboxes():
            history.record(
                "delete", each.chat_id, "", lambda each=each: client.delete(each.chat_id, allow_missing=True)
            )
        files = [each for chat in site.chats for each in site.workspace(chat).iterdir()]
        aftermath = Aftermath(
            sandboxes=client.list_sandboxes(show_ended=True),
            tickets={each.ticket_id: each for each in client.list_tickets(show_closed=True)},
            tasks={each.task_id: each for each in client.list_tasks()[0]},
            audit=list(client.audit_records()),
            audit_holds=site.master.cli("audit", "verify").returncode == 0,
            ran=collections.Counter(
                mark for each in files if each.name == RAN for mark in each.read_text().split()
            ),
            on_host={each.name: each.read_text() for each in files if each.name != RAN},
            kept=kept,
            staged=staged,
        )

    site.master.kill(signal.SIGTERM)
    site.master.config["tenants"]["default"]["pools"] = {}
    with site.master.start().client() as client, contextlib.suppress(SandwardError):
        client.reconcile()
    for each in (site.master, site.worker):
        each.kill(signal.SIGTERM)
    ids, deadline = {each.sandbox_id for each in aftermath.sandboxes}, time.monotonic() + 5
    eventually(lambda: not site.leftovers(ids) or time.monotonic() > deadline)
    aftermath.leftovers = site.leftovers(ids)
    # Were its container known to the engine, that would be among the leftovers.
    for pid in site.sandboxed(started=False):
        if any(each.subject == "kill_docker" for each in history.named("fault")):
            history.note("lost_by_engine", str(pid))
        else:
            aftermath.leftovers.append(f"process {pid}")
    return aftermath


def _is_being_applied(ticket):
    unfinished = ticket.HasField("changes") and not (ticket.changes.applied or ticket.changes.problem)
    return unfinished and ticket.state == Ticket.STATE_APPROVED
