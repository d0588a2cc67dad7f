"""`make chaos`. These restart the Docker engine, so nothing else may use it meanwhile."""

import collections
import contextlib
import logging
import os
import shutil

import pytest

from tests.chaos import campaign
from tests.chaos.callers import handler
from tests.chaos.history import History
from tests.chaos.invariants import breaches
from tests.chaos.site import Site
from tests.support.masters import CHECKOUT
from tests.support.source import altered_source

FAULTS, SEED = int(os.environ.get("FAULTS") or 200), os.environ.get("SEED") or "1"
# For each: the check that must notice, and the file, the text and its replacement that break the product.
SABOTAGE = {
    "a deleted sandbox runs on": (
        "one_live_sandbox",
        "master_service/usecase/lifecycle.py",
        "await self._runtime(sandbox).deprovision(sandbox.id)\n"
        "        await self._enter(sandbox, State.DELETED)",
        "await self._enter(sandbox, State.DELETED)",
    ),
    "a process is left": (
        "no_orphan",
        "master_service/adapter/egress/proxies.py",
        'await handle.kill(self._root / sandbox_id / "process")',
        "pass",
    ),
    "a container is left": (
        "no_orphan",
        "master_service/adapter/runtime/docker/runtime.py",
        "api.remove_container(_name(sandbox_id), v=True, force=True)",
        "(api.stop(_name(sandbox_id)), api.rename(_name(sandbox_id), __import__('os').urandom(8).hex()))",
    ),
    "a mount is left": (
        "no_orphan",
        "master_service/adapter/runtime/docker/id_mapping.py",
        "        yield _mount(source_fd, target)",
        "        (kept := target.parents[4] / os.urandom(8).hex()).mkdir()\n"
        "        yield _mount(source_fd, kept) and _mount(source_fd, target)",
    ),
    "a renewal is not stored": (
        "nothing_acknowledged_is_lost",
        "master_service/usecase/leases.py",
        "await self.lifecycle.publish(sandbox)\n            require_live",
        "require_live",
    ),
    "a rejection approves": (
        "nothing_held_runs_unapproved",
        "master_service/adapter/agents/link.py",
        "approved=ticket.state == TicketState.APPROVED",
        "approved=True",
    ),
    "a repeat runs again": (
        "nothing_runs_twice",
        "agent_service/actions/dispatcher.py",
        "self._requests[request_id] = action",
        "pass",
    ),
    "a method crashes": (
        "every_error_names_its_cause",
        "master_service/usecase/leases.py",
        "return [lease for lease in sandbox.leases if lease.is_active(self.clock())]",
        "return 1 / 0",
    ),
}


@pytest.fixture
def survive(request, scratch, serve_handler, caplog):
    caplog.set_level(logging.ERROR, "sandward.client")

    def run(faults, seed, **options):
        history, records = History(), CHECKOUT / "build/chaos" / request.node.callspec.id
        shutil.rmtree(records, ignore_errors=True)
        records.mkdir(parents=True)
        with contextlib.ExitStack() as undo:
            site = Site(undo, scratch, serve_handler(handler(history)), **options)
            try:
                return history, campaign.run(site, history, seed, faults)
            finally:
                history.save(records / "history.jsonl")
                for name, each in (("master", site.master), ("worker", site.worker)):
                    shutil.copy(each.log, records / f"{name}.log")

    return run


@pytest.mark.timeout(300 + 15 * FAULTS)
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_no_fault_breaks_an_invariant(survive, database, capsys):
    history, after = survive(
        FAULTS // 2, f"{SEED}{database[0]}", postgresql=database == "postgresql", docker=True
    )
    faults = collections.Counter(each.subject for each in history.named("fault"))
    done = collections.Counter(each.name for each in history.calls if each.acknowledged)
    with capsys.disabled():
        print(
            f"\n{database}, seed {SEED}: {dict(faults)}\n{len(history.calls)} calls; answered: {dict(done)}"
        )
    report = [f"{name}: {line}" for name, found in breaches(history, after).items() for line in found[:10]]
    assert not report, "\n".join(report)
    assert done.keys() >= {"renew", "execute", "approve", "reject", "write", "propose", "submit", "delivery"}


@pytest.mark.parametrize("name", SABOTAGE)
def test_each_check_notices_a_broken_product(survive, scratch, name):
    check, path, text, replacement = SABOTAGE[name]
    env = altered_source(scratch / "source", path, text, replacement)
    history, after = survive(0, "sabotage", postgresql=False, docker="docker" in path, env=env)
    assert check in breaches(history, after)
