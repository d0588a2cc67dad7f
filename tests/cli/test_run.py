"""`run`, which needs no master."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.masters import Master
from tests.support.processes import eventually, is_alive


@pytest.fixture(params=[False, True], ids=["own user", "ordinary user"])
def host(request, scratch):
    for name in ("tmp", "work"):
        (scratch / name).mkdir()
    return Master(scratch, ordinary_user=request.param, env={"TMPDIR": scratch / "tmp"})


def descendants(pid):
    children = list(map(int, subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()))
    return children + [deeper for child in children for deeper in descendants(child)]


def leftovers(host):
    return [*(host.folder / "tmp").iterdir(), *host.folder.glob("home")]


def test_run_gives_one_command_a_sandbox_and_leaves_nothing(host):
    done = host.cli(
        "run", "-c", "ls -A; cat; mkdir -p ~/a/b; mkdir -m 0 ~/a/b/c; sleep 300 & exit 3", input=b"in"
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, b"in", b"")
    assert leftovers(host) == []


@pytest.mark.long
def test_run_removes_its_copy_of_etc_wherever_it_made_it(scratch):
    done = Master(scratch, env={"TMPDIR": ""}).cli("run", "--", "cat", "/proc/self/mountinfo")
    [name] = re.findall(r"(sandward-run-\w+)/system/etc /run/sandward/etc ", done.stdout.decode())
    assert not [each for each in ("/dev/shm", "/tmp") if Path(each, name).exists()]


@pytest.mark.long
def test_run_takes_a_workspace_a_policy_and_a_profile(host):
    work = host.folder / "work"
    (work / ".env").write_text("secret")
    (host.folder / "policy.yaml").write_text("filesystem: {denied: [/workspace/.env]}")
    done = host.cli(
        "run", "--workspace", work, "--policy", host.folder / "policy.yaml", "-c", "echo x > made; cat .env"
    )
    assert (done.returncode, done.stdout, (work / "made").read_text()) == (1, b"", "x\n")

    host.home.mkdir()
    (host.home / "config.yaml").write_text(
        "tenants: {default: {profiles: {p: {filesystem: {read_only: [/workspace]}}}}}"
    )
    assert b"Read-only" in host.cli("run", "--profile", "p", "--", "touch", "f").stderr
    assert host.cli("run", "--profile", "q", "--", "true").returncode == 125


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.long
def test_run_leaves_nothing_even_when_killed(host, number):
    with host.spawn("run", "-c", "touch ~/f f; setsid sleep 300 & echo ready; wait") as process:
        assert process.stdout.readline() == b"ready\n"
        started = descendants(process.pid)
        process.send_signal(number)
    eventually(lambda: not any(map(is_alive, started)))
    assert leftovers(host) == []


def test_run_imports_no_database_and_no_master(host):
    env = {name: value for name, value in host.env.items() if name != "SANDWARD_BACKENDS"}
    done = host.cli("run", "--", "true", env=env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and b"master_service.adapter.one_shot" in done.stderr
    for module in (b"sqlalchemy", b"alembic", b"pydantic", b"master_service.repository", b"adapter.service"):
        assert module not in done.stderr


@pytest.mark.long
def test_run_waits_for_a_program_under_setsid(host):
    done = host.cli("run", "--", "setsid", "sh", "-c", "sleep 0.3; echo late; exit 7")
    assert (done.returncode, done.stdout) == (7, b"late\n")
