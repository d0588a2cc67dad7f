"""Watching from a cursor that a restored database has never given out."""

import contextlib
import shutil
import sqlite3

import pytest

from sandward.client import InvalidArgumentError
from tests.gate.waiting import hold
from tests.support.calls import refused


@pytest.mark.long
def test_a_cursor_past_the_head_is_refused_at_once(new_master, scratch):
    master = new_master(gated=True)
    with (
        contextlib.closing(sqlite3.connect(master.home / "master.db")) as database,
        contextlib.closing(sqlite3.connect(scratch / "backup.db")) as backup,
    ):
        database.backup(backup)
    with master.client() as client:
        client.submit_task("lost with the restore")
        hold(client, client.create("c"), "rm -f absent")
        cursors = {name: next(getattr(client, name)()).cursor for name in ("watch_tasks", "watch_tickets")}
    master.kill()
    for each in master.home.glob("master.db*"):
        each.unlink()
    shutil.copy(scratch / "backup.db", master.home / "master.db")
    with master.start().client() as client:
        for name, cursor in cursors.items():
            with refused(InvalidArgumentError, "CURSOR_PAST_HEAD", "list again"):
                next(getattr(client, name)(cursor))
        head = client.list_tasks()[1]
        task = client.submit_task("new")
        assert next(client.watch_tasks(head)).task.task_id == task.task_id
