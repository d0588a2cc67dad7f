"""deploy/backup.sh, outside a container."""

import contextlib
import os
import sqlite3
import subprocess

import pytest

from sandward.bots.store import Store
from tests.support.calls import sh
from tests.support.masters import CHECKOUT, Master, clean_environment
from tests.support.postgres import client_programs, new_database
from tests.support.processes import eventually

SCRIPT = CHECKOUT / "deploy/backup.sh"


def backups(folder):
    return sorted(folder.glob("backups/2*"))


def environment(folder, **variables):
    # No server is in that folder.
    places = {"SANDWARD_HOME": folder, "BOT_HOME": folder, "BACKUP_DIR": folder / "backups", "PGHOST": folder}
    return clean_environment(**places | variables)


def back_up(folder, **variables):
    return subprocess.run(
        [SCRIPT, "once"], env=environment(folder, **variables), capture_output=True, text=True
    )


@pytest.mark.long
def test_a_backup_of_a_running_master_and_bot_restores(new_master, postgres, scratch, monkeypatch):
    monkeypatch.setenv("PATH", f"{client_programs(scratch / 'bin')}:{os.environ['PATH']}")
    original, restored = (new_database(postgres.get_connection_url()) for _ in range(2))
    master = new_master({"database_url": original})
    with master.client() as client, contextlib.closing(Store(scratch / "bots/max.db")) as store:
        store.bind("account")
        sh(client.create("c"), "echo kept > file")
        task_id = client.submit_task("help").task_id
        made = []
        for _ in range(3):
            done = back_up(scratch, SANDWARD_HOME=master.home, SANDWARD_DATABASE_URL=original, BACKUP_KEEP=2)
            assert done.returncode == 0, done.stderr
            made.append(backups(scratch)[-1])
    assert backups(scratch) == made[1:] and made[-1].stat().st_mode & 0o077 == 0

    with contextlib.closing(sqlite3.connect(made[-1] / "bots/max.db")) as copy:
        assert "account" in "".join(copy.iterdump())
    (scratch / "home").mkdir(0o700)
    subprocess.run(
        ["tar", "-C", scratch / "home", "--numeric-owner", "-xpf", made[-1] / "files.tar"], check=True
    )
    subprocess.run(
        ["psql", "-qv", "ON_ERROR_STOP=1", restored],
        input=(made[-1] / "database.sql").read_bytes(),
        check=True,
    )
    with (
        contextlib.closing(Master(scratch, {"database_url": restored}).start()) as new,
        new.client() as client,
    ):
        assert client.get_task(task_id).status == "HUMAN_WORKING"
        assert sh(client.create("c"), "cat file") == "kept\n"


def test_a_failed_backup_shows_and_costs_no_older_one(scratch):
    (older := scratch / "backups/2020-01-01T000000.000Z").mkdir(parents=True)
    os.utime(older, (0, 0))
    env = environment(scratch, BACKUP_KEEP=1)
    with subprocess.Popen([SCRIPT], env=env) as service:
        try:
            eventually((scratch / "backups/FAILED").exists)
        finally:
            service.terminate()
    assert (service.returncode, backups(scratch)) == (0, [older])
    assert not (scratch / "backups/.partial").exists()
    for bad in ({"BACKUP_KEEP": 0}, {"BACKUP_SECONDS": "1d"}):
        assert f"{next(iter(bad))} must be a whole number" in back_up(scratch, **bad).stderr
