"""bubblewrap fails to bind / if one of the host's mounts goes at that moment, as when a container ends."""

import os
import shutil
import subprocess
import sys

import pytest

from master_service.adapter.host import trees
from master_service.adapter.runtime.process import diagnosis
from tests.policy.conftest import fill
from tests.support.calls import sh
from tests.support.masters import Master, as_ordinary_user

# It has no overlays, as Ubuntu 24.04's hasn't, so a staged sandbox's launch binds / too.
STAND_IN = """#!/bin/bash
if [ "$1" = --help ]; then {real} --help | grep -v -e --overlay; exit; fi
if [[ " $* " = *"bind / / "* ]] && echo >> {attempts} && (( $(wc -l < {attempts}) % {period} )); then
  echo "bwrap: Can't bind mount / on /: Unable to apply mount flags: remount /gone: Invalid argument" >&2
  exit 1
fi
exec {real} "$@"
"""
MEASURE_A_COPY = """
import pathlib, sys
from master_service.adapter.host.trees import copy_tree
from master_service.adapter.volumes.usage import size_of
folder = pathlib.Path(sys.argv[1])
copy_tree(folder / "tree", folder / "copy")
print(size_of([folder / "copy"], 60))
"""


@pytest.fixture
def failing(scratch):
    """Gives a PATH whose bubblewrap binds / only at every `period`th attempt."""

    def path(period):
        script = STAND_IN.format(real=shutil.which("bwrap"), attempts=scratch / "attempts", period=period)
        fill(scratch, {"bin/bwrap": script, "attempts": ""})
        (scratch / "bin/bwrap").chmod(0o755)
        (scratch / "attempts").chmod(0o666)
        return f"{scratch}/bin:{os.environ['PATH']}"

    return path


def test_the_host_is_not_blamed(failing, monkeypatch):
    monkeypatch.setenv("PATH", failing(3))
    assert diagnosis.why_no_sandbox() is None


def test_a_mount_that_never_works_is_reported(failing, monkeypatch, scratch):
    monkeypatch.setenv("PATH", failing(1000))
    assert "remount /gone" in diagnosis.why_no_sandbox()
    assert len((scratch / "attempts").read_text()) == trees.BUBBLEWRAP_ATTEMPTS


@pytest.mark.parametrize("fork_agents", [False, True])
def test_a_sandbox_starts(failing, new_master, scratch, fork_agents):
    master = new_master({"fork_agents": fork_agents}, env={"PATH": failing(3)})
    folder = fill(scratch / "project", {"f": "seen"})
    with master.client() as client:
        assert (
            sh(client.create("c", workspace=folder, policy={"filesystem": {"staged": True}}), "cat f")
            == "seen"
        )
    assert len((scratch / "attempts").read_text()) >= 3
    assert "started cold" not in master.log.read_text()


def test_locked_files_are_measured_and_copied(failing, scratch):
    env = {"PATH": failing(3)}
    fill(scratch / "tree", {"locked/f": "x" * 2**20})
    Master(scratch, ordinary_user=True).give(scratch)
    (scratch / "tree/locked").chmod(0)
    argv = as_ordinary_user([sys.executable, "-c", MEASURE_A_COPY, scratch])
    assert int(subprocess.check_output(argv, env=env, cwd="/")) >= 2**20
    assert len((scratch / "attempts").read_text()) == 6
