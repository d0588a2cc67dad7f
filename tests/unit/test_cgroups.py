"""Version 2, on a tree of plain files. The conformance suite uses whichever version the host has."""

import pytest

from master_service.adapter.runtime.process import cgroups
from master_service.domain.policy import Policy


@pytest.fixture
def service(tmp_path):
    folder = tmp_path / "cgroup/system.slice/sandward.service"
    (folder / "master").mkdir(parents=True)
    (folder / "cgroup.procs").touch()
    (folder / "cgroup.subtree_control").write_text("cpu memory pids\n")
    (tmp_path / "self").mkdir()
    (tmp_path / "self/cgroup").write_text("0::/system.slice/sandward.service/master\n")
    (tmp_path / "self/mountinfo").write_text(
        f"35 24 0:30 / {tmp_path}/cgroup rw shared:9 - cgroup2 cgroup2 rw\n"
    )
    return folder


def test_a_sandboxs_cgroup_is_beside_the_masters(tmp_path, service):
    parents = {
        limit: cgroups.find_parent(name, tmp_path / "self") for limit, name in cgroups.CONTROLLERS.items()
    }
    events = cgroups.make("s", Policy(memory=2**27, cpus=1.5, processes=64), parents, tmp_path / "record")
    cgroups.attach(tmp_path / "record", 42)
    assert events == service / "s/memory.events"
    assert {file.name: file.read_text() for file in (service / "s").iterdir()} == {
        "memory.max": "134217728",
        "cpu.max": "150000 100000",
        "pids.max": "64",
        "cgroup.procs": "42",
    }


def test_a_controller_that_is_not_handed_down_is_not_offered(tmp_path, service):
    (service / "cgroup.subtree_control").write_text("memory\n")
    assert cgroups.find_parent("cpu", tmp_path / "self") is None
