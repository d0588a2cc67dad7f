import json

import pytest

from sandward.client import (
    FailedPreconditionError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
)
from tests.support.calls import refused, sh


@pytest.mark.backends()
@pytest.mark.parametrize("ordinary_user", [False, True])
@pytest.mark.on_host
@pytest.mark.long
def test_a_chats_files_are_shown_and_freed_but_never_a_callers_folder(new_master, scratch, ordinary_user):
    master = new_master(ordinary_user=ordinary_user)
    with master.client() as client:
        with client.create("c", workspace=master.give(scratch)) as sandbox:
            sh(
                sandbox,
                f"touch mine; cd; head -c 3M /dev/urandom > big; ln -s {scratch} out; mkdir -m 0 locked",
            )
            with refused(FailedPreconditionError, "WRONG_STATE", "live sandbox"):
                client.delete_workspace("c")
            assert not client.list_workspaces()[0].HasField("idle_time")
        (listed,) = json.loads(master.cli("workspaces", "list", "--json").stdout)
        assert listed["chatId"] == "c" and listed["idleTime"] and 3 <= int(listed["sizeBytes"]) / 2**20 < 4
        assert b"3.1" in master.cli("workspaces", "list").stdout

        assert master.cli("workspaces", "rm", "c").returncode == 0
        assert client.list_workspaces() == [*master.home.glob("chats/*"), *master.home.glob("trash/*")] == []
        assert [each.name for each in scratch.iterdir()] == ["mine"]
        client.delete_workspace("c", allow_missing=True)
        with refused(NotFoundError, "WORKSPACE_NOT_FOUND"):
            client.delete_workspace("c")
        with client.create("c") as sandbox:
            assert sh(sandbox, "cd; ls -A") == ""


@pytest.mark.long
def test_workspaces_are_paged_and_kept_to_their_tenant(new_master, database_url):
    master = new_master({"tenants": {"other": {}}, "database_url": database_url})
    with master.client() as client:
        for number in range(101):
            client.create(str(number), provision_only=True).close()
        assert sorted(int(each.chat_id) for each in client.list_workspaces()) == list(range(101))
        foreign, operator = (
            client.create_key("a", ["admin"], tenant="other"),
            client.create_key("o", ["operator"]),
        )
    with master.client(foreign.token) as client, refused(NotFoundError, "WORKSPACE_NOT_FOUND"):
        assert client.list_workspaces() == []
        client.delete_workspace("1")
    with master.client(operator.token) as client, refused(PermissionDeniedError, "ROLE_MISSING"):
        client.delete_workspace("1")


@pytest.mark.long
def test_below_the_floor_of_free_disk_only_new_sandboxes_are_refused(new_master):
    master = new_master()
    with master.client() as client:
        client.create("old")
    master.kill()
    master.config["storage"] = {"min_free_bytes": "1000TiB"}
    with master.start().client() as client:
        with refused(ResourceExhaustedError, "NO_SPACE", "storage.min_free_bytes"):
            client.create("new")
        assert client.create("old").reused and len(client.list_sandboxes(show_ended=True)) == 1
