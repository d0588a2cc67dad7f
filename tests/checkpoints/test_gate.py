"""With `auto`, the gate lets go of what a checkpoint can bring back, and retention keeps that."""

import json
import os

import pytest

from sandward.client import FailedPreconditionError, PermissionDeniedError, ResourceExhaustedError
from tests.checkpoints.conftest import AUTO, auto, store_of
from tests.gate.waiting import asks
from tests.support.calls import refused, sh
from tests.support.processes import eventually, next_tick
from tests.support.trees import describe


@pytest.fixture
def master(shared_master, backend):
    return shared_master(backend, gated=True)


@pytest.mark.parametrize(
    "script",
    [
        "rm a",
        "rm -rf ./*",
        "echo x > a",
        "mv a b",
        "mv a z && rm z",
        "find . -name c -delete",
        "git reset --hard",
    ],
)
def test_what_can_be_undone_runs_unasked(client, chat, folder, script):
    before = describe(folder)
    with client.create(chat, workspace=folder) as sandbox:
        assert asks(sandbox, script)
        client.delete(chat)
    with client.create(chat, workspace=folder, policy=AUTO) as sandbox:
        verdict = sandbox.execute(script).wait().action.verdict.finding
        assert verdict.rule == "checkpointed" and verdict.reason.endswith("a checkpoint can bring back")
        [held] = [each for each in client.list_checkpoints(chat) if each.held]
        client.undo(chat, to=held.checkpoint_id)
    assert describe(folder) == before


def test_the_rest_is_still_asked(client, chat, folder, scratch):
    (scratch / "other").mkdir()
    (scratch / "other/file").touch()
    (folder / "out").symlink_to(scratch / "other")
    policy = auto(read_write=[str(scratch / "other")])
    policy["commands"] = {"rules": [{"match": "rm b", "decision": "ask"}]}
    with client.create(chat, workspace=folder, policy=policy) as sandbox:
        moved_in = f"mv {scratch}/other/file x && rm x"
        for script in ("rm out/file", "rm a; $tool", "rm b", moved_in, "git reset --hard"):
            assert asks(sandbox, script), script
        assert not asks(sandbox, "rm a")
        client.delete(chat)
    with client.create(chat, workspace=folder, policy=AUTO | {"commands": {"mode": "strict"}}) as sandbox:
        assert asks(sandbox, "rm b")
        with refused(FailedPreconditionError, "APPROVAL_PENDING"):
            client.undo(chat)


def test_a_restricted_path_that_came_after_the_start_is_asked_about(client, chat, folder):
    policy = auto(denied=["/workspace/.env", "/workspace/b"], read_only=["/workspace/notes"])
    with client.create(chat, workspace=folder, policy=policy) as sandbox:
        assert not asks(sandbox, "rm -rf .")
        for name in (".env", "notes"):
            next_tick()
            (folder / name).write_text("the owner's")
            assert asks(sandbox, f"rm {name}")


def test_an_approved_action_waits_out_a_pause_and_can_be_cancelled_meanwhile(client, chat, folder):
    with client.create(chat, workspace=folder) as sandbox:
        held = [sandbox.execute(f"rm {name}") for name in "ab"]
        tickets = [each.action.ticket_id or each.next_state().ticket_id for each in held]
        eventually(lambda: len(client.list_tickets(chat_id=chat)) == 2)
        client.pause(chat)
        for ticket in tickets:
            client.approve(ticket)
        held[0].kill()
        assert held[0].wait().outcome == "cancelled" and (folder / "b").exists()
        client.resume(chat)
        assert held[1].wait().exit_code == 0 and sorted(os.listdir(folder)) == ["a", "sub"]


@pytest.mark.long
def test_a_file_that_no_checkpoint_could_read_is_asked_about(new_master, scratch):
    master = new_master(gated=True, ordinary_user=True)
    (folder := master.folder / "project").mkdir()
    (folder / "own").touch()
    master.give(folder)
    (folder / "others").touch(0o600)
    with master.client() as client, client.create("c", workspace=folder, policy=AUTO) as sandbox:
        assert asks(sandbox, "rm others") == (os.geteuid() == 0) and not asks(sandbox, "rm own")


@pytest.mark.long
def test_a_service_cannot_turn_it_on_and_check_knows_of_it(master, chat, folder):
    with (
        master.client(f"service:{master.token}") as service,
        refused(PermissionDeniedError, "POLICY_TOO_WIDE", "filesystem.checkpoints"),
    ):
        service.create(chat, policy=AUTO)
    (policy := folder.parent / "policy.json").write_text(json.dumps(AUTO))
    judged = master.cli("check", "--workspace", folder, "--policy", policy, input=b'{"command": "rm -r sub"}')
    assert json.loads(judged.stdout)["decision"] == "allow"
    # Its checkpoints would end with it.
    assert master.cli("run", "--workspace", folder, "--policy", policy, "-c", "rm -r sub").returncode == 126


@pytest.mark.long
def test_retention_keeps_named_ones_and_the_last_copy_of_a_callers_file(new_master, folder):
    master = new_master({"storage": {"checkpoint_count": 4}}, gated=True)
    with master.client() as client, client.create("c", workspace=folder, policy=AUTO) as sandbox:
        sh(sandbox, "rm a")
        client.checkpoint("c", "named")
        for number in range(40):
            sh(sandbox, f"echo {number} > b")
        eventually(lambda: len(client.list_checkpoints("c")) == 6)
        held, named, *_ = client.list_checkpoints("c")
        assert (held.held, named.name) == (True, "named")
        with (
            master.client(f"service:{master.token}") as service,
            refused(PermissionDeniedError, "ROLE_MISSING", "last copy"),
        ):
            service.delete_checkpoint("c", held.checkpoint_id)
        client.undo("c", to=held.checkpoint_id)
        assert (folder / "a").read_text() + (folder / "b").read_text() == "precious a\nprecious b\n"
        client.delete_checkpoint("c", held.checkpoint_id)


@pytest.mark.long
def test_retention_by_size_frees_the_disk(new_master):
    master = new_master({"storage": {"checkpoint_bytes": "16MiB"}})
    with master.client() as client, client.create("c", policy=AUTO) as sandbox:
        made = [sandbox.execute("head -c 2000000 /dev/urandom > a").wait().action.result for _ in range(15)]
        assert all(each.checkpoint_id for each in made)
        client.undo("c")
        store = store_of(master, made[-1].checkpoint_id)
        assert 2 <= len(client.list_checkpoints("c")) <= 6
        eventually(lambda: sum(each.stat().st_size for each in store.iterdir()) < 9 * 2**20)


@pytest.mark.parametrize("limit", [{"storage": {"checkpoint_bytes": "1MiB"}}, {"limits": {"disk": "4MiB"}}])
@pytest.mark.long
def test_with_no_room_an_action_is_judged_as_without(new_master, folder, limit):
    master = new_master({"storage": limit.get("storage", {})}, gated=True)
    (folder / "large").write_bytes(os.urandom(3_000_000))
    policy = AUTO | {"limits": limit.get("limits", {})}
    with master.client() as client, client.create("c", workspace=folder, policy=policy) as sandbox:
        assert asks(sandbox, "rm a") and sh(sandbox, "touch new; echo works") == "works\n"
        with refused(ResourceExhaustedError, "NO_SPACE", "delete some"):
            client.checkpoint("c")
        (folder / "large").unlink()
        eventually(lambda: not asks(sandbox, "rm a"))


def test_they_count_towards_the_disk_limit(client, chat):
    with client.create(chat, policy=AUTO | {"limits": {"disk": "8MiB"}}) as sandbox:
        sh(sandbox, "head -c 3500000 /dev/urandom > a")
        sandbox.execute("head -c 2500000 /dev/zero > b")
        eventually(lambda: "limits.disk" in client.get(chat).reason)
