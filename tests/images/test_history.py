"""A writable root in checkpoints, forks and saved images."""

import random
import subprocess
import time

import pytest

from sandward.client import FailedPreconditionError, NotFoundError, PermissionDeniedError
from tests.images.conftest import WRITABLE, writable
from tests.support.calls import fails, refused, sh
from tests.support.images import busybox, entry, layer

STATE = r"""cd /; find srv locked etc -exec stat -c '%N %f' {} + | sort
find srv locked etc -type f -exec stat -c '%n %Y' {} + -exec md5sum {} + | sort"""
CHANGE = """echo more >> /etc/motd; rm -r /srv/app/deep /srv/current; mkdir /srv/app/deep /srv/current
echo new > /srv/app/deep/new; ln /srv/app/deep/new /srv/linked
chmod 600 /srv/app/large; ln -s /x /locked/l"""


@pytest.fixture
def client(host):
    with host.client() as connected:
        yield connected


def test_an_action_on_the_root_is_listed_and_undone(client, chat):
    with client.create(chat, policy=writable(checkpoints="auto")) as sandbox:
        before = sh(sandbox, STATE)
        sh(sandbox, "echo more >> /etc/motd; rm /srv/app/deep/one; touch /new made")
        first, last = client.list_checkpoints(chat)
        assert (first.added, last.added, last.modified, last.deleted) == (0, 2, 1, 1)
        paths = [each.path for each in client.diff_checkpoints(chat, last.checkpoint_id)]
        assert paths == ["/etc/motd", "/new", "/srv/app/deep/one", "made"]
        sh(sandbox, CHANGE)
        client.undo(chat)
        client.undo(chat)
        assert sh(sandbox, STATE) == before and fails(sandbox, "test -e /new")


def test_a_checkpoint_stores_none_of_the_image(host, client, chat):
    with client.create(chat, policy=WRITABLE) as sandbox:
        sh(sandbox, f"touch /{chat}")
        client.checkpoint(chat)
    store = next(host.home.glob(f"chats/*/roots/*/{chat}")).parents[2] / "checkpoints"
    assert sum(each.stat().st_size for each in store.iterdir()) < 100_000


def test_a_root_that_was_emptied_comes_back(client, chat):
    with client.create(chat, policy=WRITABLE) as sandbox:
        before = sh(sandbox, STATE)
        client.checkpoint(chat, name="whole")
        sandbox.execute("rm -rf /bin /etc /srv /usr /locked").wait()
        client.stop(chat)
        client.undo(chat, to="whole")
        assert sh(client.connect(chat), STATE) == before


@pytest.mark.parametrize("mode", ["auto", "manual"])
@pytest.mark.long
def test_each_checkpoint_of_random_changes_is_restored_and_forked(client, chat, mode):
    chance, states = random.Random(mode), []
    paths = [
        "/srv/app",
        "/srv/app/deep",
        "/srv/app/deep/one",
        "/srv/app/large",
        "/srv/current",
        "/srv/n",
        "/locked",
    ]
    steps = [
        "rm -rf {0}",
        "mkdir -p {0}",
        "echo {2} >> {0}",
        "mv {0} {1}",
        "chmod 7{2}{2} {0}",
        "ln -s {2} {0}",
        "rm -rf {0}; mkdir {0}; touch {0}/one",
    ]
    with client.create(chat, policy=writable(checkpoints=mode)) as sandbox:
        for number in range(12):
            for _ in range(3):
                sandbox.execute(
                    chance.choice(steps).format(*chance.sample(paths, 2), chance.randrange(8))
                ).wait()
            states.append(
                (client.checkpoint(chat, name=f"n{number}").name, sandbox.execute(STATE).wait().text)
            )
            if number % 4 == 3:
                name, state = chance.choice(states)
                client.undo(chat, to=name)
                assert sandbox.execute(STATE).wait().text == state
        for name, state in chance.sample(states, 6):
            client.undo(chat, to=name)
            assert sandbox.execute(STATE).wait().text == state
            with client.fork(chat, f"{chat}-{name}", checkpoint=name) as fork:
                assert fork.execute(STATE).wait().text == state


@pytest.mark.long
def test_a_fork_keeps_its_parents_image_and_has_a_root_of_its_own(client, chat, layout, small_source):
    client.pull_image(small_source, name=chat)
    with client.create(chat, policy=writable(checkpoints="auto") | {"image": chat}) as parent:
        sh(parent, CHANGE)
        client.pull_image(layout.add("1", busybox()), name=chat)
        with client.fork(chat, f"{chat}-fork") as fork:
            assert sh(fork, STATE) == (state := sh(parent, STATE))
            sh(fork, "rm -r /srv/app")
            assert sh(parent, STATE) == state
            client.undo(f"{chat}-fork")
            assert sh(fork, STATE) == state


def test_a_checkpoint_from_before_the_root_leaves_it_alone(client, chat):
    with client.create(chat) as sandbox:
        client.checkpoint(chat, name="plain")
    with client.create(chat, policy=WRITABLE) as sandbox:
        sh(sandbox, "touch /kept gone")
        client.undo(chat, to="plain")
        assert sh(sandbox, "ls /kept /etc/motd; ls") == "/etc/motd\n/kept\n"


@pytest.mark.long
def test_a_saved_image_runs_and_is_an_oci_layout(needs, host, client, chat, scratch):
    with client.create(chat, policy=WRITABLE) as sandbox:
        sh(sandbox, f"{CHANGE}; echo secret | tee /chat/s /tmp/s s")
        state = sh(sandbox, STATE)
        name = f"team/{chat}"
        assert host.cli("images", "save", chat, name).stdout.decode() == f"{name}\n"
    with client.create(f"{chat}-2", policy=WRITABLE | {"image": f"{name}:latest"}) as second:
        assert (
            sh(second, STATE) == state
            and sh(second, "echo $A; ls -A /chat /tmp . | grep -c '^s$'; true") == "b\n0\n"
        )
    assert host.cli("images", "export", name, host.give(scratch) / "out").returncode == 0
    subprocess.run(
        [needs("umoci"), "raw", "unpack", "--rootless", "--image", f"{scratch}/out", scratch / "root"],
        check=True,
    )
    assert (scratch / "root/etc/motd").read_text() == "hello\nmore\n"
    assert [each.name for each in (scratch / "root/srv/app/deep").iterdir()] == ["new"]
    assert (scratch / "root/srv/linked").stat().st_nlink == 2
    assert client.pull_image(f"oci:{scratch}/out").image_id == client.get_image(name).image_id


@pytest.mark.long
def test_what_a_service_key_may_do(new_master, small_source):
    profiles = {
        "default": WRITABLE | {"images": ["team/*"]},
        "plain": {"backend": "process", "image": "small"},
        "ready": {"backend": "process", "image": "team/ready:latest"},
    }
    master = new_master({"tenants": {"default": {"profiles": profiles}}})
    with master.client() as admin, master.client(admin.create_key("s", ["service"]).token) as service:
        for name in ("small", "other", "team/pulled"):
            admin.pull_image(small_source, name=name)
        service.create("c")
        service.save_image("c", "team/mine")
        service.save_image("c", "team/mine")
        service.create("d", policy={"image": "docker.io/team/mine"})
        for name, naming in {
            "mine": "not among",
            "docker.io/team/ready": "of a profile",
            "team/pulled": "was pulled",
        }.items():
            with refused(PermissionDeniedError, "POLICY_TOO_WIDE", naming):
                service.save_image("c", name)
        for policy, naming in [
            ({"image": "other"}, "policy.image"),
            ({"image": "other", "images": ["*"]}, "policy.image"),
            ({"profile": "plain", "image": "team/mine"}, "policy.image"),
            ({"profile": "plain", "filesystem": {"writable_root": True}}, "writable_root"),
        ]:
            with refused(PermissionDeniedError, "POLICY_TOO_WIDE", naming):
                service.create("e", policy=policy)
        for call in (service.pull_image, service.delete_image, lambda name: list(service.export_image(name))):
            with refused(PermissionDeniedError, "ROLE_MISSING", "admin"):
                call("127.0.0.1:1/team/mine")
        admin.save_image("c", "team/ready")
        service.create("e", policy={"profile": "ready"})
        with refused(FailedPreconditionError, "WRONG_STATE", "writable_root"):
            admin.save_image("e", "team/none")
        outcomes = [each.details["outcome"] for each in admin.audit_records() if each.kind == "image"]
        assert outcomes == ["pulled"] * 3 + ["saved"] * 3


@pytest.mark.long
def test_a_pool_waits_for_its_image_and_follows_its_name(new_master, small_source):
    ready = WRITABLE | {"image": "ready", "commands": {"mode": "unchecked"}}
    master = new_master({"tenants": {"default": {"profiles": {"ready": ready}, "pools": {"ready": 1}}}})
    with master.client() as client:
        client.pull_image(small_source, name="small")
        source = client.create("source", policy=WRITABLE)
        for version in ("1", "2"):
            spares = master.log.read_text().count("ready in its pool")
            sh(source, f"echo {version} > /version")
            client.save_image("source", "ready")
            assert (
                sh(client.create(f"at-once-{version}", policy={"profile": "ready"}), "cat /version")
                == f"{version}\n"
            )
            while master.log.read_text().count("ready in its pool") == spares:
                time.sleep(0.05)
        for number in range(50):
            assert sh(client.create(f"c{number}", policy={"profile": "ready"}), "cat /version") == "2\n"
            if f"'c{number}' is running, from a pool" in master.log.read_text():
                return
    pytest.fail("no sandbox came from the pool")


@pytest.mark.long
def test_layers_are_shared_and_go_when_nothing_needs_them(new_master, layout):
    master = new_master({"reconcile_interval": 0.1})

    def wait_for_layers(count):
        while len([*master.home.glob("images/*/layers/*")]) != count:
            time.sleep(0.02)

    with master.client() as client:
        for name in ("named", "running", "written", "unused"):
            client.pull_image(layout.add(name, busybox(), layer(entry("name", name.encode()))), name=name)
        assert (
            len({each.stat().st_ino for each in master.home.glob("images/*/images/*/*/files/bin/bash")}) == 1
        )
        client.create("running", policy={"backend": "process", "image": "running"})
        client.stop("running")
        client.create("written", policy=WRITABLE | {"image": "written"}).close()
        for name in ("running", "written", "unused"):
            client.delete_image(name)
        with refused(NotFoundError, "IMAGE_NOT_FOUND"):
            client.delete_image("unused")
        wait_for_layers(4)
        client.start("running")
        assert sh(client.connect("running"), "cat /name") == "running"
        client.delete("running")
        wait_for_layers(3)
        client.delete_workspace("written")
        wait_for_layers(2)
        assert (
            sh(client.create("named", policy={"backend": "process", "image": "named"}), "cat /name")
            == "named"
        )
