"""Artifacts, and what a chain does with a chat's files."""

import hashlib
import json
import urllib.error
import urllib.request

import pytest

from sandward.client import FailedPreconditionError, NotFoundError, SandwardError
from tests.support.calls import refused, sh
from tests.support.processes import eventually


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.read()
    except urllib.error.HTTPError as error:
        return json.load(error)["error"]["details"][0]["reason"]


@pytest.mark.backends("process", "docker")
@pytest.mark.parametrize("size", [0, 5_000_000])
@pytest.mark.long
def test_it_outlives_its_chats_files(master, client, chat, scratch, size):
    with client.create(chat) as sandbox:
        sh(sandbox, f"head -c {size} /dev/urandom > report")
        content, kept = sandbox.files.read("report"), client.create_artifact(chat, "report", request_id=chat)
        assert client.create_artifact(chat, "report", request_id=chat) == kept
        with refused(NotFoundError, "FILE_NOT_FOUND", "missing"):
            client.create_artifact(chat, "missing")
        with refused(FailedPreconditionError, "FILE_UNSUITABLE", "directory"):
            client.create_artifact(chat, "/tmp")
    client.delete_workspace(chat)
    assert client.list_artifacts(chat) == [kept] and kept.sha256 == hashlib.sha256(content).hexdigest()
    assert master.cli("artifacts", "get", kept.artifact_id, scratch).returncode == 0
    assert (scratch / "report").read_bytes() == content
    client.delete_artifact(kept.artifact_id)
    with refused(NotFoundError, "ARTIFACT_NOT_FOUND"):
        client.get_artifact(kept.artifact_id)
    assert not any(master.home.glob(f"chats/artifacts/{kept.artifact_id}*"))


def test_a_link_needs_no_key_and_ends_and_nothing_crosses_tenants(new_master):
    master = new_master({"tenants": {"other": {}}}, gateway=True)
    with master.client() as client, client.create("c") as sandbox:
        sandbox.files.write("a b?.txt", "report")
        kept = master.cli("artifacts", "put", "c", "a b?.txt").stdout.decode().strip()
        url = master.cli("artifacts", "link", kept, "--gateway", master.url).stdout.decode().strip()
        assert fetch(url) == b"report" and url.endswith("/a%20b%3F.txt")
        assert fetch(url.replace(kept, kept[::-1])) == "TOKEN_INVALID"
        brief = client.link_artifact(kept, ttl=0.1).path
        eventually(lambda: fetch(master.url + brief) == "TOKEN_EXPIRED")
        with master.client((key := client.create_key("leaving", ["service"])).token) as leaving:
            theirs = leaving.link_artifact(kept).path
        client.revoke_key(key.key_id)
        assert fetch(master.url + theirs) == "TOKEN_REVOKED"
        client.checkpoint("c", "mine")
        with master.client(client.create_key("stranger", ["admin"], tenant="other").token) as stranger:
            assert stranger.list_artifacts() == []
            for call in (stranger.get_artifact, stranger.link_artifact, stranger.delete_artifact):
                with refused(NotFoundError, "ARTIFACT_NOT_FOUND"):
                    call(kept)
            with refused(NotFoundError, "WORKSPACE_NOT_FOUND"):
                stranger.fork("c", "theirs", checkpoint="mine")
        [part] = master.home.glob("chats/artifacts/*/*")
        part.chmod(0o644)
        part.write_text("REPORT")
        with refused(SandwardError, "STORE_DAMAGED", part.name):
            list(client.read_artifact(kept))


@pytest.mark.long
def test_a_chain_gives_the_next_agent_the_files_as_they_were_and_its_result_names_artifacts(new_master):
    def command(script, attempts):
        return {"kind": "command", "argv": ["bash", "-c", script], "max_attempts": attempts, "backoff": 0.01}

    answer = json.dumps({"artifact_paths": ["log"]})
    agents = {
        "a": command("echo a >> log; touch mess; exit 1", 2),
        "b": command(f"echo b >> log; [ ! -e mess ] && [ $(grep -c b log) = 2 ] && echo '{answer}'", 2),
    }
    master = new_master(
        {"escalation": {"agents": agents, "chains": {"default": {"agents": ["a", "b"], "reset_files": True}}}}
    )
    with master.client() as client, client.create("c") as sandbox:
        for _ in range(2):
            sh(sandbox, "echo start > log")
            task = client.wait_for_task(client.submit_task("work", chat_id="c").task_id, until_human=True)
            [kept] = task.artifact_ids
            assert b"".join(client.read_artifact(kept)) == b"start\nb\nb\n"
        with client.fork("c", "review", checkpoint=f"task-{task.task_id}-a") as review:
            assert sh(review, "cat log; ls mess") == "start\na\na\nmess\n"
        assert sum("-start-" in each.name for each in client.list_checkpoints("c")) == 2
        assert (
            kept
            in master.cli("task", "show", task.task_id, "--json").stdout.decode().partition("artifactIds")[2]
        )
