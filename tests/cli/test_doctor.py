import os

import pytest

from master_service.adapter.runtime.process import cgroups, diagnosis
from master_service.domain.policy import Policy
from tests.policy.conftest import fill
from tests.support.masters import Master

NO_USER_NAMESPACES = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
COVERED_PROC = 'mount --bind /dev/null /proc/uptime && exec "$@"'
UID_MAP = "setting up uid map: Permission denied"
NOT_MADE = "No permissions to create a new namespace"
APPARMOR = {"sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}


def test_it_reports_on_staging_and_limits(scratch):
    done = Master(scratch).cli("doctor")
    first, staging, *limits = done.stdout.decode().splitlines()
    assert (done.returncode, staging) == (0, "  staging: works") and first.startswith("process: works")
    if cgroups.objections(Policy(memory=1)):
        assert limits[0].startswith("  limits.memory: does not work: ") and "cgroup" in limits[0]
    else:
        assert limits == ["  limits (memory, cpus, processes): works"]


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        (["env", "PATH=/nowhere"], "bubblewrap is not installed: sudo "),
        (["unshare", "-Ur", "sh", "-c", NO_USER_NAMESPACES, "-"], "user namespaces are turned off"),
        (["unshare", "-Urm", "sh", "-c", COVERED_PROC, "-"], "parts of /proc"),
    ],
)
@pytest.mark.long
def test_it_names_what_a_host_lacks(scratch, host, cause):
    with Master(scratch).spawn("doctor", prefix=host) as doctor:
        assert f"    because {cause}" in doctor.stdout.read().decode()
    assert doctor.returncode == 1


def test_a_sound_host_is_not_blamed():
    assert diagnosis.why_no_sandbox() is None


@pytest.mark.parametrize(
    ("error", "uid", "files", "cause"),
    [
        (UID_MAP, 1000, APPARMOR, "AppArmor restricts"),
        (UID_MAP, 1000, APPARMOR | {"self/status": "Seccomp:\t2\n"}, "AppArmor restricts"),
        (UID_MAP, 0, APPARMOR, "bubblewrap fails without Sandward too"),
        (NOT_MADE, 1000, APPARMOR | {"self/status": "Seccomp:\t2\n"}, "a seccomp filter"),
        (NOT_MADE, 1000, {"sys/kernel/unprivileged_userns_clone": "0\n"}, "only root may"),
        (NOT_MADE, 1000, {"sys/user/max_net_namespaces": "0\n"}, "net namespaces are turned off"),
        ("Unknown option --as-pid-1", 0, {}, "this bubblewrap is too old"),
    ],
)
def test_causes_that_this_kernel_cannot_have(tmp_path, monkeypatch, error, uid, files, cause):
    proc = fill(tmp_path / "proc", {"self/status": "Seccomp:\t0\n", **files})
    (proc / "self/ns").symlink_to("/proc/self/ns")
    fill(tmp_path, {"bwrap": f"#!/bin/sh\necho 'bwrap: {error}' >&2; exit 1\n"})
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    assert diagnosis.why_no_sandbox(proc).startswith(cause)


def test_a_kernel_without_overlays_is_named(tmp_path):
    assert "modprobe overlay" in diagnosis.why_no_staging(fill(tmp_path, {"filesystems": "\text4\n"}))


@pytest.mark.long
def test_a_file_system_that_cannot_hold_a_stage_is_named(scratch):
    script = 'mount -t ramfs none "$TMPDIR" && exec unshare --map-user=1000 --map-group=1000 "$@"'
    on_ramfs = ["unshare", "-Urm", "sh", "-c", script, "-"]
    (scratch / "tmp").mkdir()
    with Master(scratch, env={"TMPDIR": scratch / "tmp"}).spawn("doctor", prefix=on_ramfs) as doctor:
        report = doctor.stdout.read().decode()
    assert "staging: does not work" in report and "has no user extended attributes" in report
