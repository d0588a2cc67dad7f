"""What one version stored or left running, in the hands of another."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.compatibility import stored
from tests.support.calls import sh
from tests.support.masters import CHECKOUT, Master
from tests.support.processes import eventually, is_alive
from tests.support.source import patched_source

DUMPS = Path(__file__).with_name("dumps")
SCHEMA = max(CHECKOUT.glob("master_service/repository/migrations/versions/0*.py")).name[:4]


def dump_path(schema, database_url):
    return DUMPS / f"{schema}-{'postgresql' if database_url else 'sqlite'}.sql"


def test_this_schema_has_a_dump(new_master, serve_handler, database_url):
    """With WRITE_DUMPS=1 it writes one, unless there is one: a dump is never changed."""
    path = dump_path(SCHEMA, database_url)
    if os.environ.get("WRITE_DUMPS") and not path.exists():
        master = new_master(
            stored.config(database_url, serve_handler(stored.agent)), env=stored.SECRETS, gated=True
        )
        with master.client() as client:
            stored.populate(client)
            contents = json.dumps(stored.contents(client), ensure_ascii=False, indent=1) + "\n"
        master.kill(signal.SIGTERM)
        for target, text in ((path, stored.dump(master)), (path.with_suffix(".json"), contents)):
            target.write_text(text.replace(str(master.home), "/var/lib/sandward"))
    assert f"'{SCHEMA}'" in path.read_text()


@pytest.mark.parametrize("schema", sorted({each.name[:4] for each in DUMPS.glob("*.sql")}))
@pytest.mark.long
def test_each_released_database_opens_whole(scratch, serve_handler, database_url, schema):
    path, config = dump_path(schema, database_url), stored.config(database_url, serve_handler(stored.agent))
    with contextlib.closing(Master(scratch, config, env=stored.SECRETS)) as master:
        stored.run_sql(master, path.read_text())
        with master.start().client() as client:
            stored.assert_whole(json.loads(path.with_suffix(".json").read_text()), stored.contents(client))
            [waiting], _ = client.list_tasks(states=["human_working"])
            assert client.submit_task("d", chat_id="чат/1", request_id="d").task_id == waiting.task_id
            assert client.resolve_task(waiting.task_id, "at last").status == "COMPLETED"
            assert client.wait_for_task(client.submit_task({"add": [2, 3]}).task_id).result["sum"] == 5
            assert sh(client.create("running"), "echo again") == "again\n"
        assert master.cli("audit", "verify").returncode == 0


@pytest.mark.parametrize("only", [[], ["--only", "escalation"]])
@pytest.mark.long
def test_a_database_from_a_newer_version_is_refused_untouched(scratch, database_url, only):
    master = Master(
        scratch,
        {"database_url": database_url},
        env={"SANDWARD_DATABASE_URL": database_url} if database_url else {},
    )
    stored.run_sql(master, dump_path(SCHEMA, database_url).read_text())
    stored.run_sql(master, "UPDATE alembic_version SET version_num = '9999'")
    before = stored.dump(master)
    done = master.cli("serve", *only)
    assert (done.returncode, b"from a newer Sandward" in done.stderr) == (1, True)
    assert stored.dump(master) == before


@pytest.mark.long
def test_an_agent_of_another_protocol_is_drained_with_a_reason(new_master, scratch):
    master = new_master()
    with master.client() as client:
        sandbox = client.create("c")
        agent = master.agent_pid(sandbox.info.sandbox_id)
        master.kill()
        sh(sandbox, "echo kept > f")
        running = sandbox.execute("sleep 300")

    def the_next(version):
        return version + 1

    master.env |= patched_source(scratch, "sandward.wire.boot:PROTOCOL_VERSION", the_next)
    with master.start().client() as client:
        eventually(lambda: client.get("c").state == Sandbox.STATE_FAILED)
        assert client.get("c").reason == "its agent is of an incompatible version" and not is_alive(agent)
        assert running.wait().outcome == "cancelled"
        assert [each.kind for each in client.audit_records()] == ["verdict", "outcome"] * 2 + ["stop"]
        assert sh(client.create("c"), "cat f") == "kept\n"
