"""The command line's own part in images."""

import json

import pytest

from sandward.client import InvalidArgumentError
from sandward.wire.image_sources import may_be_strangers
from tests.images.conftest import WRITABLE
from tests.support.calls import refused
from tests.support.images import free_port


@pytest.fixture
def master(shared_master, small_source):
    with (shared := shared_master("process")).client() as client:
        client.pull_image(small_source, name="small")
    return shared


def test_which_names_anyone_could_own():
    assert all(map(may_be_strangers, ["team/typo", "team/a/b:1"]))
    sure = [
        "debian:12",
        "library/debian",
        "docker.io/a/b",
        "localhost/a/b",
        "a/b.tar",
        f"a/b@sha256:{'0' * 64}",
    ]
    assert not any(map(may_be_strangers, sure))


@pytest.mark.long
def test_a_mistyped_name_is_not_pulled(new_master):
    # A pull, were one made, would go no further than this closed port.
    master = new_master(env={"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"})
    for words in (["create", "a", "--image", "team/typo"], ["run", "--image", "team/typo", "--", "true"]):
        assert b"there is no image team/typo; an admin can get it with" in master.cli(*words).stderr
    absent = f"127.0.0.1:{free_port()}/a"
    said = master.cli("create", "a", "--image", absent).stderr.decode()
    assert f"no stored image {absent}, and pulling it failed: " in said


def test_a_name_that_could_not_be_used_is_refused(master, small_source, chat):
    with master.client() as client, client.create(chat, policy=WRITABLE):
        for name in ("x.tar", "a/x.tgz:1", "oci:1", "docker-archive:a", f"x@sha256:{'0' * 64}"):
            with refused(InvalidArgumentError, "INVALID_FIELD", "name"):
                client.pull_image(small_source, name=name)
            with refused(InvalidArgumentError, "INVALID_FIELD", "name"):
                client.save_image(chat, name)


@pytest.mark.long
def test_a_killed_master_is_no_master(new_master, small_source):
    (master := new_master()).kill()
    master.cli("images", "pull", small_source, "--name", "mine").check_returncode()
    assert b"mine" in master.cli("images", "list").stdout


def test_export_fills_the_folder_that_it_is_given(master, scratch):
    before = scratch.stat().st_ino
    assert master.cli("images", "export", "absent", scratch / "new").returncode
    said = master.cli("images", "export", "small", scratch / "no/x").stderr.decode()
    assert f"{scratch}/no/x: No such file" in said
    master.cli("images", "export", "small", ".", cwd=scratch).check_returncode()
    assert sorted(each.name for each in scratch.iterdir()) == ["blobs", "index.json", "oci-layout"]
    assert scratch.stat().st_ino == before


def test_explain_takes_an_image(master):
    answer = master.cli("policy", "explain", "--image", "small", "--writable-root", "--json")
    assert answer.returncode == 0 and json.loads(answer.stdout)["policy"]["image"] == "small"
