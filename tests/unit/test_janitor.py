"""A run of the tests leaves nothing behind. Here a second run is started, and ended in each way."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.masters import CHECKOUT
from tests.support.processes import eventually, is_alive

UNTIDY = """
import json, os, subprocess, tempfile, time
from pathlib import Path
from master_service.adapter.runtime.process import cgroups
from tests.support.masters import Master

def test_leaves_things(tmp_path):
    folder = Path(tempfile.mkdtemp())
    pids = [os.getpid(), subprocess.Popen(["sleep", "300"], env={}, start_new_session=True).pid]
    paths = [folder, tmp_path]
    if os.environ["WITH_SANDBOX"]:
        master = Master(folder, home="deep" * 30).start()
        limits = {"processes": 50} if cgroups.available(["pids"]) else {}
        sandbox = master.client().create("c", policy={"limits": limits, "network": {"mode": "allowlist"}})
        pids += [master.process.pid, master.agent_pid(sandbox.info.sandbox_id)]
        pids += [int(each.read_text().split()[0]) for each in master.home.glob("egress/*/process")]
        paths += [line for each in master.home.glob("run/*/*/cgroups") for line in each.read_text().split()]
        paths.append(Path(master.address.removeprefix("unix://")).parent)
    if not os.geteuid():
        subprocess.run(["mount", "-t", "tmpfs", "left", tempfile.mkdtemp()], check=True)
    Path(os.environ["REPORT"]).write_text(json.dumps([pids, list(map(str, paths))]) + "\\n")
    time.sleep(float(os.environ["SECONDS_TO_WAIT"]))
"""


@pytest.mark.parametrize(
    ("killed", "with_sandbox"),
    [("all", True), ("make", False), pytest.param("nothing", True, marks=pytest.mark.long)],
)
def test_a_run_leaves_no_process_folder_mount_or_cgroup(scratch, killed, with_sandbox):
    (scratch / "test_untidy.py").write_text(UNTIDY)
    (temporary := scratch / "tmp").mkdir()
    (report := scratch / "report").touch()
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {
        "TMPDIR": str(temporary),
        "REPORT": str(report),
        "WITH_SANDBOX": "yes" * with_sandbox,
        "SECONDS_TO_WAIT": "0" if killed == "nothing" else "300",
    }
    pytest_ = [sys.executable, "-m", "pytest", "-p", "tests.conftest", scratch / "test_untidy.py"]
    like_make = ["sh", "-c", 'TEST_OWNER=$$ "$@"; exit', "-"]
    with subprocess.Popen([*like_make, *pytest_], cwd=CHECKOUT, env=env, start_new_session=True) as run:
        try:
            eventually(lambda: report.read_text().endswith("\n") or run.poll() is not None, 120)
            pids, paths = json.loads(report.read_text())
            if killed == "nothing":
                assert run.wait() == 0 and not any(temporary.iterdir())
            else:
                assert all(map(is_alive, pids)) and all(map(os.path.lexists, paths))
                (os.killpg if killed == "all" else os.kill)(run.pid, signal.SIGKILL)
        finally:
            run.kill()
    eventually(lambda: not any(temporary.iterdir()))
    assert not any(map(is_alive, pids)) and not any(map(os.path.lexists, paths))
    assert str(temporary) not in Path("/proc/self/mountinfo").read_text()
