"""Hosts unlike this one, as trees of plain files. tests/vm has version 2 on a real kernel."""

import functools

import pytest

from master_service.adapter.runtime.layout import Bind, Layout
from master_service.adapter.runtime.process import cgroup_parents, cgroups
from master_service.domain.policy import Policy


@pytest.fixture
def host(tmp_path, monkeypatch):
    def lay_out(memberships, mounts, files):
        for name, text in {"self/cgroup": memberships, "self/mountinfo": mounts, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    finder = functools.partial(cgroup_parents.find_parent, proc=tmp_path / "self")
    monkeypatch.setattr(cgroups, "find_parent", finder)
    return lay_out


@pytest.fixture
def unified(host, tmp_path):
    files = {
        "v2/cgroup.controllers": "cpu memory",
        "v2/given/cgroup.procs": "",
        "v2/given/cgroup.controllers": "memory",
        "v2/given/cgroup.subtree_control": "",
        "v2/given/master/cgroup.procs": "",
    }
    host("0::/given/master\n", f"35 24 0:30 / {tmp_path}/v2 rw shared:9 - cgroup2 cgroup2 rw\n", files)
    return tmp_path / "v2/given"


def test_a_sandboxs_cgroup_is_beside_the_masters(tmp_path, unified):
    events = cgroups.make("s", Policy(memory=2**27), tmp_path / "record", layout := Layout())
    cgroups.attach(tmp_path / "record", 42)
    assert events == unified / "s/memory.events"
    assert layout.binds == {"/sys/fs/cgroup": Bind(str(unified / "s"))}
    written = {file.name: file.read_text() for file in (unified / "s").iterdir()}
    assert written == {"memory.max": "134217728", "cgroup.procs": "42"}


def test_a_missing_controller_is_refused_with_its_cause(unified):
    problems = cgroups.objections(Policy(memory=2**27, cpus=1, processes=64))
    assert problems.keys() == {"cpus", "processes"}
    assert "is not given the cpu controller" in problems["cpus"]
    assert "has no pids controller" in problems["processes"]


def test_controllers_that_share_a_tree_are_shown_once(host, tmp_path):
    mounts = f"35 24 0:30 / {tmp_path}/v1 rw - cgroup cgroup rw,cpu,cpuacct\n"
    host("3:cpu,cpuacct:/master\n", mounts, {"v1/master/cgroup.procs": ""})
    cgroups.make("s", Policy(cpus=1), tmp_path / "record", layout := Layout())
    assert layout.binds == {"/sys/fs/cgroup/cpu,cpuacct": Bind(f"{tmp_path}/v1/master/s")}
    assert layout.links == {"/sys/fs/cgroup/cpu": "cpu,cpuacct", "/sys/fs/cgroup/cpuacct": "cpu,cpuacct"}
