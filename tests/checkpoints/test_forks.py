import subprocess

import pytest

from sandward.client import AlreadyExistsError, InvalidArgumentError, NotFoundError, PermissionDeniedError
from tests.checkpoints.conftest import AUTO, auto
from tests.checkpoints.test_undo import ODDITIES
from tests.support.calls import fails, refused, sh
from tests.support.trees import describe, describe_inside


@pytest.mark.backends(but="gvisor")
def test_a_fork_has_the_files_and_the_policy_and_outlives_its_parent(client, chat):
    with client.create(chat, agent_id="worker", policy=AUTO) as parent:
        sh(parent, ODDITIES)
        files = describe_inside(parent)
        client.checkpoint(chat, "early")
        sh(parent, "echo later > plain")
        early, now = client.fork(chat, f"{chat}-early", checkpoint="early"), client.fork(chat, f"{chat}-now")
        assert (now.info.policy, now.info.agent_id) == (parent.info.policy, "worker")
        sh(now, "grep later plain; echo fork > plain; rm large ~/note")
        assert sh(parent, "cat plain ~/note; ls large") == "later\nhome\nlarge\n"
    client.delete_workspace(chat)
    client.undo(f"{chat}-now")
    assert sh(now, "cat plain ~/note") == "later\nhome\n"
    now.close()
    early.close()
    with client.create(f"{chat}-early") as again:
        assert describe_inside(again) == files


def test_a_fork_is_refused_as_a_create_would_be(master, client, chat, folder):
    with client.create(chat, workspace=folder, policy=AUTO):
        forked = client.fork(chat, f"{chat}-1", request_id="r")
        assert client.fork(chat, f"{chat}-1", request_id="r").lease.token == forked.lease.token
        for taken in (f"{chat}-1", chat):
            with refused(AlreadyExistsError, "SANDBOX_CONFLICT", "has files of its own"):
                client.fork(chat, taken)
        with refused(NotFoundError, "CHECKPOINT_NOT_FOUND"):
            client.fork(chat, f"{chat}-2", checkpoint="none")
        with (
            master.client(f"service:{master.token}") as service,
            refused(PermissionDeniedError, "POLICY_TOO_WIDE", "checkpoints"),
        ):
            service.fork(chat, f"{chat}-2")
    with (
        client.create(chat, workspace=folder, policy=auto(read_write=[str(folder.parent)])),
        refused(InvalidArgumentError, "INVALID_POLICY", "its parent's folder"),
    ):
        client.fork(chat, f"{chat}-2")
    assert f"{chat}-2" not in [each.chat_id for each in client.list_workspaces()]


@pytest.mark.backends(but="gvisor")
@pytest.mark.on_host
def test_a_fork_of_a_callers_folder_has_its_path_and_restrictions_and_never_writes_it(client, chat, folder):
    policy = auto(workspace_path="host", denied=[f"{folder}/b"], read_only=["/workspace/sub"])
    before = describe(folder)
    with client.create(chat, workspace=folder, policy=policy), client.fork(chat, f"{chat}-1") as fork:
        assert sh(fork, "pwd; cat sub/c; echo new > a; touch made") == f"{folder}\nprecious sub/c\n"
        assert fails(fork, "cat b") and fails(fork, "touch sub/c")
    assert describe(folder) == before


@pytest.mark.parametrize("ordinary_user", [False, True])
@pytest.mark.long
def test_forks_share_a_tree_until_one_needs_a_plain_folder(new_master, ordinary_user):
    def used():
        return int(subprocess.check_output(["du", "-sk", master.home / "chats"]).split()[::2][0])

    master = new_master(ordinary_user=ordinary_user)
    with master.client() as client:
        sh(client.create("parent", policy=AUTO), ODDITIES)
        client.fork("parent", "first")
        before = used()
        forks = [client.fork("parent", f"fork-{number}") for number in range(3)]
        sh(
            forks[0],
            "chmod u+w read-only; rm -r read-only large deep/er; mkdir read-only deep/new; echo a >> runs",
        )
        sh(forks[0], "rm link; mkdir -m 500 link; rmdir empty; echo b > empty")
        assert used() - before < 500
        files = describe_inside(forks[0])
        client.delete("fork-0")
        with client.create("fork-0", policy={"filesystem": {"read_only": ["/workspace/runs"]}}) as plain:
            assert describe_inside(plain) == files and fails(plain, "echo > runs")
        for each in ("parent", "first", "fork-1", "fork-2"):
            client.delete(each)
            client.delete_workspace(each)
        assert list(master.home.glob("chats/seeds/*")) == []
