import contextlib
import os
import subprocess

import pytest

from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.compatibility import stored
from tests.support.calls import sh
from tests.support.manual import shell_example
from tests.support.masters import Master
from tests.support.postgres import client_programs, new_database


def follow_the_manual(master, folder, *examples):
    environment = dict(master.env)
    if url := master.config["database_url"]:
        environment["SANDWARD_DATABASE_URL"] = url
        environment["PATH"] = f"{client_programs(folder / 'bin')}{os.pathsep}{environment['PATH']}"
    script = "".join(shell_example("docs/operations.md", having) for having in examples)
    subprocess.run(
        ["bash", "-euc", script], env=environment, cwd=folder, check=True, stdin=subprocess.DEVNULL
    )


@pytest.mark.long
def test_a_backup_of_a_running_master_restores_whole_in_another_place(
    new_master, serve_handler, database_url, scratch
):
    address = serve_handler(stored.agent)
    master = new_master(stored.config(database_url, address), gated=True)
    with master.client() as client:
        stored.populate(client)
        before, changes = stored.contents(client), client.list_changes("staged")
    follow_the_manual(master, scratch, "-cpf", "pg_dump" if database_url else ".backup")
    master.close()

    config = stored.config(database_url and new_database(database_url), address)
    with contextlib.closing(Master(scratch, config, gated=True)) as restored:
        follow_the_manual(restored, scratch, "-xpf", "psql" if database_url else "cp backup/master.db")
        with restored.start().client(master.token) as client:
            stored.assert_whole(before, stored.contents(client))
            assert client.get("running").state == Sandbox.STATE_FAILED
            assert client.start("stopped").state == Sandbox.STATE_RUNNING
            assert sh(client.create("чат/1"), "cat notes ~/profile") == "kept\nmine\n"
            assert [(each.path, each.diff) for each in client.list_changes("staged")] == [
                (each.path, each.diff) for each in changes
            ]
            assert client.approve(client.apply_changes("staged", "new", "link").ticket_id).changes.applied
        assert restored.cli("audit", "verify").returncode == 0
