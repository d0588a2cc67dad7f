"""Injects faults under load; then lets the installation settle, and gathers what became of it."""

import collections
import contextlib
import functools
import operator
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sandward.client import SandwardError
from sandward.master.v1.approval_pb2 import Ticket
from tests.chaos import host
from tests.chaos.bystanders import DEADLINE_SECONDS, Bystanders
from tests.chaos.callers import RAN, Caller
from tests.chaos.historians import Historian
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


def run(site, history, seed, strikes):
    enough = threading.Event()
    site.restore()
    callers = [Caller(site, history, f"{seed}-{number}", enough) for number in range(CALLERS)]
    isolations = ["process", *["container"] * site.with_docker] if site.s3 else []
    historians = [Historian(site, history, f"{seed}-{each}", enough, each) for each in isolations]
    callers += historians
    bystanders = Bystanders(site, history)
    watcher = threading.Thread(target=_watch_for_doubles, args=(site, history, enough), daemon=True)

    def progress(jobs):
        """Each caller must get something done: none is stuck, and nothing stays broken."""
        goals = {each: each.jobs_done + (min(jobs, 4) if each in historians else jobs) for each in callers}
        eventually(lambda: all(each.jobs_done >= goals[each] for each in callers), SETTLING_SECONDS)

    with bystanders.client:
        try:
            for each in (*callers, watcher):
                each.start()
            for number, strike in enumerate(strikes, 1):
                with _explained(history):
                    bystanders.get_ready()
                    progress(1)
                    _inflict(site, bystanders, f"{number}, {strike}", strike, seed)
            with _explained(history):
                if strikes:
                    bystanders.get_ready()
                progress(20)
        finally:
            enough.set()
            threads, deadline = (*callers, *bystanders.threads, watcher), time.monotonic() + SETTLING_SECONDS
            for each in threads:
                each.join(deadline - time.monotonic())
        with _explained(history):
            assert not any(each.is_alive() for each in threads), "a call never returned"
    with site.master.client() as client:
        for each in historians:
            each.check_all(client)
    return _settle(site, history)


def _inflict(site, bystanders, name, strike, seed):
    """Waits only for the bystanders, since any racing caller may hang until the faults are mended."""
    with contextlib.ExitStack() as held:
        effects = []
        for fault in strike.faults:
            bystanders.history.note("strike", fault.__name__, fault=name)
            effects.append(held.enter_context(fault(site, random.Random(f"{seed} {name} {fault.__name__}"))))
        bystanders.work_through(name, functools.reduce(operator.and_, effects), strike.seconds)
    site.restore()


@contextlib.contextmanager
def _explained(history):
    try:
        yield
    except Exception as error:
        for call in history.named("strike")[-1:]:
            error.add_note(f"The last fault was {call.facts['fault']}.")
        for call in history.calls:
            if call.ended is None and call.seconds > DEADLINE_SECONDS:
                error.add_note(f"Unanswered: {call}")
        raise


def _watch_for_doubles(site, history, enough):
    while not enough.wait(0.2):
        for storage in host.doubled(site.disk):
            history.note("doubled", storage)


def _settle(site, history):
    with site.master.client() as client:
        eventually(lambda: not client.list_tasks(states=["init", "agent_working"])[0], SETTLING_SECONDS)
        eventually(
            lambda: not any(map(_is_being_applied, client.list_tickets(show_closed=True))), SETTLING_SECONDS
        )
        written_to = {call.chat for call in history.acknowledged("write")}
        with ThreadPoolExecutor(4) as pool:
            listings = "".join(pool.map(functools.partial(_files_kept, site, client), written_to))
        kept = dict(line.removeprefix("/chat/").split(":") for line in listings.splitlines())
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
    leftovers = functools.partial(host.leftovers, site.disk, site.master.home, ids)
    eventually(lambda: not leftovers() or time.monotonic() > deadline)
    aftermath.leftovers = leftovers()
    # Were its container known to the engine, that would be among the leftovers.
    for pid in host.sandboxed(site.disk, started=False):
        if any(each.subject == "kill_docker" for each in history.named("strike")):
            history.note("lost_by_engine", str(pid))
        else:
            aftermath.leftovers.append(f"process {pid}")
    return aftermath


def _files_kept(site, client, chat):
    with site.create(client, chat) as sandbox:
        return sandbox.execute("grep -r '' /chat").wait().text


def _is_being_applied(ticket):
    unfinished = ticket.HasField("changes") and not (ticket.changes.applied or ticket.changes.problem)
    return unfinished and ticket.state == Ticket.STATE_APPROVED
