"""A bubblewrap that lacks options. `make test-old-bubblewrap` runs more tests, on real old ones."""

import os
import shutil

import pytest

from master_service.adapter.runtime.process import bubblewrap
from tests.policy.conftest import fill, snapshot
from tests.support.calls import fails, sh

# What RHEL 9's 0.4.1 lacks.
STAND_IN = """#!/bin/bash
lacking='--(perms|size|overlay|overlay-src|bind-fd|ro-bind-fd)'
if [ "$1" = --help ]; then {real} --help | grep -Ev -e "$lacking "; exit; fi
if [ "$1" = --args ] && grep -zqEx -e "$lacking" /proc/self/fd/$2; then echo Unknown option >&2; exit 1; fi
exec {real} "$@"
"""


@pytest.mark.parametrize(("ordinary_user", "fork_agents"), [(False, False), (True, True)])
@pytest.mark.long
def test_sandboxes_and_staging_work(new_master, scratch, ordinary_user, fork_agents):
    fill(scratch, {"bin/bwrap": STAND_IN.format(real=shutil.which("bwrap")), "shown": "seen\n"})
    (scratch / "bin/bwrap").chmod(0o755)
    master = new_master(
        {"storage": {"tmp_bytes": "8MiB"}, "fork_agents": fork_agents},
        ordinary_user=ordinary_user,
        env={"PATH": f"{scratch}/bin:{os.environ['PATH']}"},
    )
    folder = master.give(fill(scratch / "a,b:c", {"edit": "one\n", "tree/x": "x\n", "secret": "hidden"}))
    before = snapshot(folder, times=True)
    files = {"staged": True, "read_only": [f"{scratch}/shown"], "denied": ["/workspace/secret"]}
    with master.client() as client:
        sandbox = client.create("c", workspace=folder, policy={"filesystem": files})
        assert sh(sandbox, f"echo two >> edit; rm -r tree; mkdir tree; cat {scratch}/shown") == "seen\n"
        assert sh(sandbox, "stat -c %a /tmp; df --output=size /tmp").split()[::2] == ["1777", "8192"]
        assert sh(sandbox, "ls /proc/self/fd; grep CapEff /proc/self/status").split()[4:] == [
            "CapEff:",
            "0" * 16,
        ]
        for forbidden in ("cat secret", f"echo >> {scratch}/shown", "touch /usr/x", "echo >> /etc/passwd"):
            assert fails(sandbox, forbidden)
        assert {each.path for each in client.list_changes("c")} == {"edit", "tree/x"}
    assert snapshot(folder, times=True) == before
    assert "started cold" not in master.log.read_text()
    with open(f"/proc/{master.process.pid}/mountinfo") as mounts:
        assert str(master.home) not in mounts.read()


@pytest.mark.parametrize(
    ("release", "refused"), [("5.4.0-150-generic", True), ("5.14.0-70.el9.x86_64", False), ("6.1", False)]
)
def test_overlays_depend_on_the_kernel_alone(monkeypatch, release, refused):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "", release, "", "")))
    assert ("needs Linux 5.11" in (bubblewrap.overlay_problem() or "")) == refused
