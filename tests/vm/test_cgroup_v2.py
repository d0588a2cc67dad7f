"""Where a master puts its sandboxes' cgroups under systemd, in each way that the manual says to start it."""

import contextlib
import subprocess
import uuid
from pathlib import Path

import pytest

from sandward.client import FailedPreconditionError
from tests.support.calls import refused, sh
from tests.support.masters import ORDINARY_UID, Master
from tests.support.processes import eventually

TOP = Path("/sys/fs/cgroup")
LIMITED = {"limits": {"memory": "128MiB", "cpus": 0.9, "processes": 64}}


class PlacedMaster(Master):
    """Starts in the cgroup `group`, by way of the command `through`."""

    def __init__(self, folder, group, through=(), **options):
        super().__init__(folder, **options)
        self.group, self.through = group, through

    def command(self, *words):
        argv = super().command(*words)
        argv[argv.index("sandward.cli") - 2 : 0] = self.through
        return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self.group, *argv]


@pytest.fixture
def service():
    """Starts a service, and gives its cgroup."""
    name = f"test-{uuid.uuid4().hex}.service"

    def start(*properties, argv=("sleep", "infinity")):
        options = [f"--property={each}" for each in ("Type=exec", "StandardOutput=null", *properties)]
        subprocess.run(["systemd-run", "--quiet", f"--unit={name}", *options, *argv], check=True)
        return TOP / "system.slice" / name

    yield start
    subprocess.run(["systemctl", "stop", name], check=True)


def limited_group(master, client):
    """Makes a sandbox, checks that its limits hold, and gives its cgroup."""
    sandbox = client.create("c", policy=LIMITED)
    # systemd then undoes what it did not write itself, in the groups that it has not delegated.
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    seen = sh(sandbox, "cd /sys/fs/cgroup; cat memory.max cpu.max pids.max /proc/self/cgroup")
    assert seen.split() == [str(2**27), "90000", "100000", "64", "0::/"]
    assert sandbox.execute("tail /dev/zero").wait().outcome == "out_of_memory"
    membership = Path(f"/proc/{master.agent_pid(sandbox.info.sandbox_id)}/cgroup").read_text()
    return TOP / membership.strip().removeprefix("0::/")


def test_root_asks_for_a_delegated_scope_which_lasts_as_long_as_its_sandboxes(scratch):
    with contextlib.closing(Master(scratch).start()) as master:
        with master.client() as client:
            group = limited_group(master, client)
        assert group.parent.match(f"{TOP}/system.slice/sandward-*.scope")
        delegated = subprocess.check_output(["systemctl", "show", "-P", "Delegate", group.parent.name])
        assert delegated == b"yes\n"
        master.kill()
        with master.start().client() as client:
            assert sh(client.create("c", policy=LIMITED), "cat /sys/fs/cgroup/pids.max") == "64\n"
            assert (group / "cgroup.procs").read_text()
            client.delete("c")
        eventually(lambda: not group.parent.exists())
    eventually(lambda: not list(TOP.rglob("sandward-*")))


@pytest.mark.parametrize("uid", [0, ORDINARY_UID])
def test_a_delegated_service_keeps_its_sandboxes(scratch, service, uid):
    group = service("Delegate=yes", f"User={uid}")
    # What DelegateSubgroup=master does, from systemd 254 on.
    (group / "master").mkdir()
    (group / "master/cgroup.procs").write_text((group / "cgroup.procs").read_text())
    master = PlacedMaster(scratch, group / "master", ordinary_user=bool(uid))
    with contextlib.closing(master.start()), master.client() as client:
        assert limited_group(master, client).parent == group


def test_a_users_scope_will_do(scratch, service):
    runtime = "XDG_RUNTIME_DIR=/run/user-of-test"
    manager = service(
        *("Delegate=yes", f"User={ORDINARY_UID}", "Type=notify", "RuntimeDirectory=user-of-test"),
        f"Environment={runtime}",
        argv=("/lib/systemd/systemd", "--user", "--unit=dbus.socket"),
    )
    scope = ["env", runtime, "systemd-run", "--quiet", "--user", "--scope", "-p", "Delegate=yes"]
    master = PlacedMaster(scratch, manager / "init.scope", scope, ordinary_user=True)
    with contextlib.closing(master.start()), master.client() as client:
        assert limited_group(master, client).is_relative_to(manager)


def test_a_plain_login_is_told_how_to_get_limits(new_master):
    with (
        new_master(ordinary_user=True).client() as client,
        refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "systemd-run --user --scope"),
    ):
        client.create("c", policy=LIMITED)
