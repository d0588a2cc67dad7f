import os
from pathlib import Path

import pytest

from sandward.client import FailedPreconditionError, InvalidArgumentError
from tests.support.calls import read_until, refused, sh, workload
from tests.support.processes import eventually, status_number

pytestmark = pytest.mark.backends()
# In the tests' gVisor, a terminal sends no signals and is not /dev/tty.
with_job_control = pytest.mark.backends("process", "docker")

SIZE = (24, 80)


@with_job_control
def test_a_terminal_has_its_size_and_carries_both_streams(sandbox):
    done = sandbox.execute("stty size; echo $TERM >&2; echo mine > /dev/tty", terminal=(30, 100)).wait()
    assert (done.stdout, done.stderr, done.exit_code) == (b"30 100\r\nxterm-256color\r\nmine\r\n", b"", 0)


def test_no_output_is_lost_at_the_end(sandbox):
    assert sandbox.execute(["seq", "100000"], terminal=SIZE).wait().text.split() == list(
        map(str, range(1, 100001))
    )


@with_job_control
def test_resizing(sandbox):
    process = sandbox.execute(
        "trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done", terminal=SIZE
    )
    read_until(process, "ready")
    process.resize(50, 132)
    read_until(process, "50 132")
    with refused(InvalidArgumentError, "INVALID_FIELD", "terminal"):
        process.resize(0, 70000)
    with refused(FailedPreconditionError, "WRONG_STATE", "no terminal"):
        sandbox.execute("sleep 300").resize(*SIZE)


@with_job_control
def test_ctrl_c_and_signals_reach_the_foreground_job_and_close_is_ctrl_d(sandbox):
    process = sandbox.execute(["bash", "--norc"], terminal=SIZE)
    for interrupt in (lambda: process.write("\x03"), lambda: process.signal("INT")):
        process.write("sleep 300\n")
        eventually(lambda: "sleep" in workload(sandbox))
        interrupt()
        eventually(lambda: "sleep" not in workload(sandbox))
        process.write("echo status $?\n")
        read_until(process, "status 130")
    cat = sandbox.execute(["wc", "-m"], terminal=SIZE)
    cat.write("аб\x7f\n", close=True)
    assert cat.wait().text.endswith("\r\n2\r\n")


@pytest.mark.backends("process", "docker")
@pytest.mark.long
@pytest.mark.once
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can see an agent's descriptors")
def test_a_thousand_terminals_leave_nothing_behind(master, client, sandbox, chat):
    agent = master.agent_pid(sandbox.info.sandbox_id)

    def held():
        children = "".join(
            path.read_text() for path in Path(f"/proc/{agent}/task").glob("*/children")
        ).split()
        return len(os.listdir(f"/proc/{agent}/fd")), status_number(agent, "Threads"), children

    def run(kind):
        if kind == 0:
            return sandbox.execute(["echo", "hi"], terminal=SIZE).wait().outcome
        if kind == 1:
            return (
                sandbox.execute("setsid sleep 300 & sleep 300", terminal=SIZE, timeout=0.005).wait().outcome
            )
        process = sandbox.execute(["cat"], terminal=SIZE)
        if kind == 2:
            process.kill()
        else:
            process.detach()
            process.write("", close=True)
        return process.wait().outcome

    sh(sandbox, "true")
    descriptors, threads, children = eventually(held)
    assert [run(number % 4) for number in range(1000)] == ["exited", "timed_out", "cancelled", "exited"] * 250
    for _ in range(10):
        with client.connect(chat) as leaving:
            leaving.execute(["sleep", "0.05"], terminal=SIZE)
    # gRPC's pool lets its idle threads go, so there may be fewer.
    eventually(
        lambda: held()[0] == descriptors and held()[1] <= threads and held()[2] == children, seconds=90
    )


@pytest.mark.backends("process")
@pytest.mark.long
@pytest.mark.once
def test_yes_with_no_reader_leaves_memory_flat(master, sandbox):
    """CI runs it for a whole minute."""
    seconds = 60 if os.environ.get("CI") else 5
    agent = master.agent_pid(sandbox.info.sandbox_id)
    report = sandbox.run(["yes"], timeout=seconds, yield_after=0)
    eventually(lambda: sandbox.list_actions()[0].output_bytes > 50_000_000)
    early = status_number(agent, "VmRSS")
    report = sandbox.resume(report.action.action_id, yield_after=seconds + 30)
    assert report.action.result.exit_code == 124 and report.step.size > 100_000_000
    assert status_number(agent, "VmHWM") < early + 8 * 1024
