"""What is particular to Docker. The conformance suite has the rest."""

import contextlib
import io
import os
import re
import signal
import socket

import pytest

from master_service.adapter.runtime.swap_watch import unswapped
from sandward.client import FailedPreconditionError, PermissionDeniedError, UnavailableError
from sandward.master.v1.sandbox_pb2 import Sandbox
from sandward.wire.errors import Refusal
from tests.support.calls import fails, refused, sh
from tests.support.certificates import assert_only_its_own_tls_works
from tests.support.engine import containers_of, engine, engine_socket
from tests.support.masters import CHECKOUT, Master
from tests.support.processes import eventually
from tests.support.relay import Relay

pytestmark = pytest.mark.backends("docker")


@pytest.mark.backends("docker", "gvisor")
def test_the_workload_is_not_root_even_in_roots_folder(backend, client, chat, scratch):
    (scratch / "old").write_text("a")
    scratch.chmod(0o700)
    with client.create(chat, agent_id="a-1", workspace=scratch) as sandbox:
        assert (
            sh(sandbox, "id -un; id -u; echo $AGENT_ID; echo b >> old; mkdir new") == "sandbox\n65532\na-1\n"
        )
        assert (sh(sandbox, "uname -r").strip() == os.uname().release) == (backend == "docker")
        attributes = engine().containers.get(f"sandward-{sandbox.info.sandbox_id}").attrs
        assert attributes["HostConfig"]["Runtime"] == ("runsc" if backend == "gvisor" else "runc")
        assert chat not in str(attributes) and os.stat(os.devnull).st_uid == 0
        with open("/proc/self/mountinfo") as mounts:
            assert f"{sandbox.info.sandbox_id}/mapped" not in mounts.read()
    assert {(each.stat().st_uid, each.stat().st_gid) for each in scratch.iterdir()} == {(0, 0)}


def test_an_open_network_is_the_configured_one(client, chat):
    with client.create(chat, policy={"network": {"mode": "open"}}) as sandbox:
        assert re.fullmatch(r"[\d.]+:7410", sandbox.info.address)
        assert_only_its_own_tls_works(sandbox)
        host = engine().networks.get("bridge").attrs["IPAM"]["Config"][0]["Subnet"].replace("0/16", "1")
        with socket.create_server((host, 0)) as server:
            sh(sandbox, f"echo hello > /dev/tcp/{host}/{server.getsockname()[1]}")
            with server.accept()[0] as connection:
                assert connection.recv(9) == b"hello\n"


def test_the_lightest_backend_that_can_enforce_the_policy_is_chosen(new_master):
    with new_master({"backends": ["docker", "process"], "docker": {"network": None}}).client() as client:
        for policy, expected in (
            ({}, "process"),
            ({"isolation": "container"}, "docker"),
            ({"image": "sandward-agent"}, "docker"),
        ):
            with client.create("c", policy=policy) as sandbox:
                assert sandbox.info.backend == expected
                sh(sandbox, f"echo {expected} >> ~/log; echo >> log")
        with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "docker.network"):
            client.create("c", policy={"backend": "docker", "network": {"mode": "open"}})
        with refused(PermissionDeniedError, "PATH_FORBIDDEN"):
            client.create("c", workspace=engine_socket().parent)
        with client.create("c") as sandbox:
            assert sh(sandbox, "echo >> ~/log; cat ~/log") == "process\ndocker\ndocker\n\n"


@pytest.mark.backends("docker", "gvisor")
def test_the_documented_lines_add_the_agent_to_an_image_with_no_c_library(client, chat):
    lines = re.search(
        r"```dockerfile\nFROM .*?\n(.*?)```", (CHECKOUT / "docs/deployment.md").read_text(), re.S
    )[1]
    extras = 'ENV TOOLCHAIN=mine LD_PRELOAD=/none.so\nUSER 7\nENTRYPOINT ["false"]\nVOLUME /data\n'
    image, _ = engine().images.build(
        fileobj=io.BytesIO(f"FROM local/bare:1\n{lines}{extras}".encode()), rm=True
    )
    with client.create(chat, policy={"image": image.id, "commands": {"mode": "guarded"}}) as sandbox:
        assert sh(sandbox, "echo $TOOLCHAIN; command -v python3 || true") == "mine\n"
        sandbox.files.write("f", "x")
        assert sh(sandbox, "cat f", shell="s") == "x"


def test_an_image_is_dockers_unless_the_policy_needs_the_process_backend(new_master):
    with new_master({"backends": ["process", "docker"]}).client() as client:
        for more, backend in [
            ({}, "docker"),
            ({"isolation": "process"}, "process"),
            ({"filesystem": {"writable_root": True}}, "process"),
        ]:
            offers = client.explain_policy({"image": "local/bare:1", **more})
            assert (
                offers.policy.backend == "docker"
                if backend == "docker"
                else "images pull" in str(offers.refusal)
            )


def test_an_ordinary_users_stage_on_an_unmodified_image_is_cleaned_up(shared_master, backend, chat, scratch):
    master = shared_master(backend, ordinary_user=True)
    with master.client() as client:
        policy = {"image": "local/bare:1", "filesystem": {"staged": True}}
        sh(client.create(chat, workspace=master.give(scratch), policy=policy), "touch a")
        client.delete(chat)


def test_a_missing_image_is_refused_with_the_remedy(master, client, chat):
    with refused(FailedPreconditionError, "LAUNCH_FAILED", "run `docker pull no/such:1`"):
        client.create(chat, policy={"image": "no/such:1"})
    name = f"/sandward-{client.get(chat).sandbox_id}"
    assert not [each for each in containers_of(master.home) if name in each.attrs["Names"]]


def test_a_denied_path_of_the_image_is_hidden(client, chat):
    denied = ["/etc/debian_version", "/var/lib/dpkg", "/usr/bin/python", "/no/such"]
    with client.create(chat, policy={"filesystem": {"denied": denied}}) as sandbox:
        for attempt in ("cat /etc/debian_version", "cat /usr/bin/python3", "ls /no"):
            assert fails(sandbox, attempt), attempt
        assert sh(sandbox, "ls -A /var/lib/dpkg") == ""


@pytest.mark.parametrize("outage", ["down", "hung"])
def test_an_engine_that_is_away_loses_nothing(new_master, scratch, outage):
    with contextlib.closing(Relay(scratch / "engine", engine_socket())) as relay:
        master = new_master({"docker": {"host": f"unix://{scratch}/engine", "timeout": 5}})
        with master.client() as client:
            kept, _, killed = (client.create(name) for name in ("kept", "deleted", "killed"))
            relay.state = outage
            for call, chat in ((client.create, "new"), (client.delete, "deleted")):
                with refused(UnavailableError, "BACKEND_UNAVAILABLE", "Docker engine"):
                    call(chat)
            os.kill(master.agent_pid(killed.info.sandbox_id), signal.SIGKILL)
            kept.renew()
            assert sh(kept, "echo ok") == "ok\n" and len(client.list_sandboxes()) == 4

            relay.state = "up"
            eventually(lambda: client.get("killed").state == Sandbox.STATE_FAILED)
            eventually(lambda: not client.reconcile().unreachable)
            assert sh(client.create("new"), "echo ok") == "ok\n"
            live = {each.sandbox_id: each.chat_id for each in client.list_sandboxes()}
            running = [live[each.attrs["Labels"]["sandward.sandbox"]] for each in containers_of(master.home)]
            assert sorted(running) == ["kept", "new"]


@pytest.mark.backends("docker", "gvisor")
def test_run_and_doctor_leave_no_container_even_when_killed(backend, scratch):
    (scratch / "tmp").mkdir()
    local = Master(
        scratch,
        backend=backend,
        env={"TMPDIR": scratch / "tmp", "SANDWARD_DOCKER__VIRTUALIZED_RUNTIME": "runsc"},
    )
    (scratch / "policy.yaml").write_text(f"isolation: {local.isolation}")
    assert re.findall(rb"(?m)^\w.*\((\w+)\): works", local.cli("doctor").stdout) == [
        b"container",
        b"virtualized",
    ]
    with local.spawn("run", "--policy", scratch / "policy.yaml", "-c", "echo up; sleep 300") as run:
        assert run.stdout.readline() == b"up\n"
        (container,) = containers_of(next((scratch / "tmp").glob("sandward-run-*")))
        run.kill()
    eventually(lambda: not list((scratch / "tmp").iterdir()))
    assert not engine().containers.list(all=True, filters={"id": container.id})


@pytest.mark.parametrize("swap", ["folder", "parent", "file", "replaced", None])
def test_a_swap_is_noticed_even_if_it_is_undone(scratch, swap):
    (scratch / "a/b").mkdir(parents=True)
    (scratch / "a/f").touch()
    with (
        pytest.raises(Refusal) if swap else contextlib.nullcontext(),
        unswapped([f"{scratch}/a/b", f"{scratch}/a/f"]),
    ):
        (scratch / "a/busy").touch(0o600)
        (scratch / "a/busy").chmod(0o644)
        (scratch / "a/busy").rename(scratch / "a/b/busy" if not swap else scratch / "busy")
        if swap in ("folder", "parent"):
            path = scratch / ("a/b" if swap == "folder" else "a")
            path.rename(scratch / "aside").rename(path)
        elif swap == "file":
            os.link(scratch / "a/f", scratch / "aside")
            (scratch / "a/f").unlink()
            os.link(scratch / "aside", scratch / "a/f")
        elif swap == "replaced":
            (scratch / "a/b").rmdir()
            (scratch / "a/b").mkdir()
