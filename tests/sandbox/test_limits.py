import math
import os
import re
from pathlib import Path

import pytest

from master_service.adapter.runtime.process import cgroups
from master_service.domain.policy import Policy
from sandward.client import FailedPreconditionError
from tests.support.calls import fails, read_until, refused, sh
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()

HOG = "x = [bytearray(b'x' * 2**20) for _ in range(2000)]"
FORKS = """
import os, time
made = 0
try:
    while made < 500:
        os.fork() or time.sleep(300)
        made += 1
except OSError:
    pass
print(made, "forked", flush=True)
time.sleep(300)
"""


@pytest.fixture
def limited(backend, client, chat):
    if backend == "process" and cgroups.objections(Policy(memory=1, cpus=1, processes=1)):
        pytest.skip("this user may make no cgroups")
    yield lambda **limits: client.create(chat, policy={"limits": limits})
    client.delete(chat, allow_missing=True)


def test_a_command_that_runs_out_of_memory_says_so_and_the_agent_lives(limited):
    sandbox = limited(memory="128MiB")
    for command, options in ((["python3", "-c", HOG], {}), (f'python3 -c "{HOG}"', {"shell": "s"})) * 2:
        done = sandbox.execute(command, **options).wait()
        assert (done.outcome, done.exit_code) == ("out_of_memory", 137)
    assert sh(sandbox, ["python3", "-c", HOG.replace("2000", "40") + "; print(len(x))"]) == "40\n"
    assert sandbox.execute("kill -9 $$").wait().outcome == "signaled"


def test_many_small_processes_die_before_the_agent(limited, backend):
    # Kubernetes lets the agent be spared only in a pod that has both limits.
    sandbox = limited(memory="96MiB", **{"cpus": 0.5} if backend == "kubernetes" else {})
    hog = "x = bytearray(b'x' * 2**22); import time; time.sleep(2)"
    sandbox.execute(f'for n in $(seq 30); do python3 -c "{hog}" & sleep 0.03; done; wait').wait()
    assert sh(sandbox, "echo alive") == "alive\n"


def test_full_scratch_folders_leave_the_agent_its_memory(limited):
    sandbox = limited(memory="128MiB")
    for folder in ("/tmp", "/dev/shm"):
        assert b"No space left" in sandbox.execute(f"head -c 200M /dev/zero > {folder}/f").wait().stderr
    assert sh(sandbox, "rm /tmp/f; echo alive") == "alive\n"


@pytest.mark.on_host
def test_at_the_process_limit_the_agent_still_answers(limited):
    sandbox = limited(processes=64)
    process = sandbox.execute(["python3", "-c", FORKS])
    assert 20 < int(read_until(process, "forked").split()[0]) < 64
    sandbox.files.write("f", "still works")
    assert sandbox.files.read("f") == b"still works"
    process.kill()
    assert sh(sandbox, "echo alive") == "alive\n"


def test_cpu_time_is_limited(limited, master, backend):
    """By the kernel's own count of how often it held the sandbox back."""
    # Below its share of a busy machine, or it would never be held. A container needs more to start in time.
    sandbox = limited(cpus=0.1 if backend == "process" else 0.25)
    sandbox.execute("while :; do :; done").detach()
    with open(f"/proc/{master.agent_pid(sandbox.info.sandbox_id)}/cgroup") as memberships:
        own = {
            name: path
            for _, names, path in (x.strip().split(":") for x in memberships)
            for name in names.split(",")
        }
    group = Path(f"/sys/fs/cgroup/cpu{own['cpu']}" if "cpu" in own else f"/sys/fs/cgroup{own['']}")

    def times_held():
        return int(re.search(r"nr_throttled (\d+)", (group / "cpu.stat").read_text())[1])

    at_start = times_held()
    eventually(lambda: times_held() > at_start + 2, seconds=60)


@pytest.mark.backends("process", "docker")
def test_programs_find_the_limits_in_the_sandboxs_own_cgroups(limited):
    sandbox = limited(memory="128MiB", cpus=1.5, processes=64)
    files = "memory.max cpu.max pids.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us pids/pids.max"
    found = sh(sandbox, f"cd /sys/fs/cgroup; cat {files} 2>/dev/null | cut -d' ' -f1")
    assert found.split() == [str(2**27), "150000", "64"]
    assert sh(sandbox, "find /sys/fs/cgroup -type f -writable") == ""


@pytest.mark.backends("process")
def test_a_sandbox_sees_nothing_of_other_cgroups(limited, client, chat):
    with client.create(f"{chat}-other", policy={"limits": {"memory": "64MiB"}}):
        sandbox = limited(memory="128MiB", processes=64)
        assert set(sh(sandbox, "cut -d: -f3 /proc/self/cgroup").split()) == {"/"}
        mounts = [line.split() for line in sh(sandbox, "grep ' - cgroup' /proc/self/mountinfo").splitlines()]
        assert {(each[3], each[5][:2]) for each in mounts} == {("/", "ro")}
        groups = sh(sandbox, "find /sys/fs/cgroup -name cgroup.procs -printf '%h\\n'").split()
        assert sorted(groups) == sorted(each[4] for each in mounts)
        assert fails(sandbox, "mkdir /sys/fs/cgroup/more")


@pytest.mark.backends("process")
@pytest.mark.parametrize("policy", [{}, {"limits": {"cpus": 1}, "filesystem": {"denied": ["/sys/fs"]}}])
def test_cgroups_are_shown_only_with_a_limit_and_unless_denied(limited, client, chat, policy):
    assert fails(client.create(chat, policy=policy), "ls /sys/fs/cgroup")


@pytest.mark.backends("process")
def test_java_and_node_size_themselves_by_the_limits(limited, needs):
    needs("java"), needs("node")
    sandbox = limited(memory="256MiB", cpus=1)
    seen = sh(sandbox, "java -XshowSettings:system -version 2>&1")
    assert "Memory Limit: 256.00M" in seen and "CPU Quota: 100000us" in seen
    assert "Effective CPU Count: 1\n" in seen
    heap = re.search(r" MaxHeapSize += (\d+)", sh(sandbox, "java -XX:+PrintFlagsFinal -version"))
    assert int(heap[1]) <= 2**27
    assert sh(sandbox, "node -p 'process.constrainedMemory()'") == f"{2**28}\n"


@pytest.mark.parametrize("cpus", [0.5, 1, 1.5])
def test_programs_see_as_many_processors_as_the_limit_gives(limited, backend, cpus):
    if backend == "kubernetes":  # A pod reserves its limit, and the tests' node is small.
        cpus /= 4
    sandbox, expected = limited(cpus=cpus), min(math.ceil(cpus), len(os.sched_getaffinity(0)))
    for command, options in ((["nproc"], {}), (["setsid", "nproc"], {}), ("nproc", {"shell": "s"})):
        assert sh(sandbox, command, **options) == f"{expected}\n"


@pytest.mark.parametrize("limits", [{"memory": "1MiB"}, {"processes": 2}, {"cpus": 0.001}, {"cpus": 1e6}])
def test_a_limit_out_of_range_is_refused(limited, limits):
    with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", f"policy.limits.{next(iter(limits))}: "):
        limited(**limits)


@pytest.mark.long
def test_tmp_has_a_size(new_master):
    with new_master({"storage": {"tmp_bytes": "2MiB"}}).client() as client, client.create("c") as sandbox:
        sh(sandbox, "head -c 1M /dev/zero > /tmp/a; cp /bin/true /tmp/; /tmp/true")
        assert fails(sandbox, "head -c 2M /dev/zero > /tmp/b")


@pytest.mark.backends("process")
def test_no_cgroup_is_left_behind(limited, master, client, chat):
    sandbox_id = limited(memory="64MiB", cpus=1, processes=64).info.sandbox_id
    folders = next(master.home.glob(f"run/*/{sandbox_id}/cgroups")).read_text().split()
    assert folders and all(map(os.path.exists, folders))
    client.stop(chat)
    assert not any(map(os.path.exists, folders))


@pytest.mark.backends("process")
def test_a_master_that_may_make_no_cgroup_refuses_limits(shared_master, backend, chat):
    if os.geteuid() and cgroups.available(["memory"]):
        pytest.skip("this user may make cgroups")
    with (
        shared_master(backend, ordinary_user=True).client() as client,
        refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", "is not delegated to the master's user"),
    ):
        client.create(chat, policy={"limits": {"memory": "1GiB"}})
