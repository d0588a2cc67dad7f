"""`make chaos`. These restart the Docker engine, so nothing else may use it meanwhile.

FAULTS are shared between the two databases, and `-k sqlite` or `-k postgresql` runs one half.
"""

import collections
import contextlib
import logging
import os
import shutil

import pytest

from tests.chaos import campaign, schedule
from tests.chaos.callers import handler
from tests.chaos.history import History
from tests.chaos.invariants import breaches
from tests.chaos.sabotage import SABOTAGE
from tests.chaos.site import Site
from tests.support.masters import CHECKOUT
from tests.support.source import patched_source

FAULTS, SEED = int(os.environ.get("FAULTS") or 200), os.environ.get("SEED") or "1"


@pytest.fixture
def survive(request, scratch, serve_handler, caplog):
    caplog.set_level(logging.ERROR, "sandward.client")

    def run(strikes, seed, **options):
        history, records = History(), CHECKOUT / "build/chaos" / request.node.callspec.id
        shutil.rmtree(records, ignore_errors=True)
        records.mkdir(parents=True)
        with contextlib.ExitStack() as undo:
            site = Site(undo, scratch, serve_handler(handler(history)), **options)
            try:
                return history, campaign.run(site, history, seed, strikes)
            finally:
                history.save(records / "history.jsonl")
                for name, each in (("master", site.master), ("worker", site.worker)):
                    each.log.touch()  # It may never have started.
                    shutil.copy(each.log, records / f"{name}.log")

    return run


@pytest.mark.timeout(300 + 15 * FAULTS)
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_no_fault_breaks_an_invariant(survive, database, s3, capsys):
    seed, postgresql = f"{SEED}{database[0]}", database == "postgresql"
    strikes = schedule.plan(seed, FAULTS // 2, postgresql=postgresql)
    history, after = survive(strikes, seed, postgresql=postgresql, docker=True, s3=s3)
    faults = collections.Counter(each.subject for each in history.named("strike"))
    done = collections.Counter(each.name for each in history.calls if each.acknowledged)
    with capsys.disabled():
        print(
            f"\n{database}, seed {SEED}: {dict(faults)}\n{len(history.calls)} calls; answered: {dict(done)}"
        )
    report = [f"{name}: {line}" for name, found in breaches(history, after).items() for line in found[:10]]
    assert not report, "\n".join(report)
    assert done.keys() >= {"renew", "execute", "approve", "reject", "write", "propose", "submit", "delivery"}
    assert done.keys() >= {"checkpoint", "kept"}


@pytest.mark.parametrize("name", SABOTAGE)
def test_each_check_notices_a_broken_product(survive, scratch, s3, name):
    check, patched, patch, strikes, variables = SABOTAGE[name]
    env = patched_source(scratch / "source", patched, patch) | dict(variables)
    options = {"docker": "docker" in patched, "s3": s3 if "checkpoint" in check else None, "env": env}
    history, after = survive(strikes, "sabotage", postgresql=False, **options)
    noticed = list(breaches(history, after))
    assert check in noticed
