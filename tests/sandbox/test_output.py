import asyncio
import time

import pytest

from agent_service.actions.output import STALL_SECONDS
from sandward.agent.v1.agent_pb2 import Gap, Output
from sandward.client import AsyncClient, InvalidArgumentError
from tests.support.calls import read_until, refused, sh
from tests.support.processes import status_number

pytestmark = pytest.mark.backends()

NUMBERS = b"".join(b"%d\n" % number for number in range(1, 300_001))


AWKWARD_OUTPUTS = [b"\n\n\n", b"a\r\nb\r\n", b"no newline", bytes(range(256)), b"\xff\xfe", b""]


def test_output_is_exact_live_and_on_replay(sandbox):
    for data in AWKWARD_OUTPUTS:
        done = sandbox.execute("tee /dev/stderr", stdin=data).wait()
        replay = sandbox.attach(done.action.action_id).wait()
        assert done.stdout == done.stderr == replay.stdout == replay.stderr == data
        assert replay.action.result == done.action.result


def test_the_text_view_joins_a_split_character(sandbox):
    process = sandbox.execute(r"printf 'a\320'; read; printf '\226b\320'", keep_stdin_open=True)
    assert read_until(process, "a") == "a"
    process.write("\n")
    assert "".join(process.text()) == "Жb\ufffd"


@pytest.mark.backends("process", "docker")
@pytest.mark.long
@pytest.mark.once
def test_a_gigabyte_arrives_whole_with_flat_memory(master, sandbox):
    received = 0
    for item in sandbox.execute("head -c 1000000000 /dev/zero").output():
        assert isinstance(item, Output) and item.offset == received
        received += len(item.data)
    assert received == 10**9
    assert status_number(master.agent_pid(sandbox.info.sandbox_id), "VmHWM") < 72 * 1024


@pytest.mark.long
@pytest.mark.once
def test_a_stalled_reader_holds_up_nobody_and_is_told_of_its_gap(client, sandbox, chat):
    size = 100_000_000
    stalled = sandbox.execute(f"read; head -c {size} /dev/zero", keep_stdin_open=True)
    with client.connect(chat) as other:
        steady = other.attach(stalled.action.action_id)
        steady.write("\n")
        assert sum(len(item.data) for item in steady.output()) == size
    position, gaps = 0, 0
    for item in stalled.output():
        assert item.offset == position
        position += item.size if isinstance(item, Gap) else len(item.data)
        gaps += isinstance(item, Gap)
    assert (position, gaps, stalled.action.result.exit_code) == (size, 1, 0)


def test_reattaching_by_offset_has_no_gap_or_repeat(sandbox):
    process = sandbox.execute("seq 150000; read; seq 150001 300000", keep_stdin_open=True)
    seen = b""
    while len(seen) < 500_000:
        seen += next(process.output()).data[:70_001]
        process.detach()
        process = sandbox.attach(process.action.action_id, offset=len(seen))
    process.write("\n")
    assert seen + process.wait().stdout == NUMBERS
    for offset in (0, 1, 777_777, len(NUMBERS)):
        assert sandbox.attach(process.action.action_id, offset=offset).wait().stdout == NUMBERS[offset:]
    with refused(InvalidArgumentError, "OFFSET_PAST_END"):
        sandbox.attach(process.action.action_id, offset=len(NUMBERS) + 1)


def test_a_snapshot_does_not_wait(sandbox):
    process = sandbox.execute("echo so far; sleep 300")
    read_until(process, "\n")
    snapshot = sandbox.attach(process.action.action_id, snapshot=True).wait()
    assert snapshot.text == "so far\n" and not snapshot.action.HasField("result")


@pytest.mark.long
def test_retained_output_is_limited_for_an_action_and_a_sandbox(new_master):
    master = new_master({"agent": {"action_output_bytes": "1MiB", "sandbox_output_bytes": "2M"}})
    with master.client() as client, client.create("c") as sandbox:
        runs = [sandbox.execute("seq 300000").wait() for _ in range(4)]
        assert all(run.stdout == NUMBERS for run in runs)
        replays = [sandbox.attach(run.action.action_id).wait() for run in runs]
    assert all(NUMBERS.endswith(each.stdout) for each in replays)
    assert all(each.missing_bytes + len(each.stdout) == len(NUMBERS) for each in replays)
    assert replays[0].stdout == b"" and 2**19 < len(replays[-1].stdout) <= 2**20
    assert sum(len(each.stdout) for each in replays) <= 2 * 2**20


@pytest.mark.long
@pytest.mark.once
def test_a_very_slow_reader_is_still_waited_for(sandbox):
    process, received, started = sandbox.execute("head -c 30000000 /dev/zero"), 0, time.monotonic()
    for item in process.output():
        received += len(item.data)
        if time.monotonic() < started + 2 * STALL_SECONDS:
            time.sleep(len(item.data) / 200_000)
    assert received == 30_000_000


def test_a_lossless_reader_may_stall(sandbox):
    process = sandbox.execute("head -c 30000000 /dev/zero", lossless=True)
    assert not sandbox.resume(process.action.action_id, yield_after=STALL_SECONDS + 1).action.HasField(
        "result"
    )
    assert len(process.wait().stdout) == 30_000_000


@pytest.mark.parametrize("shell", ["", "named"])
def test_output_through_a_tee_is_kept(sandbox, shell):
    assert sh(sandbox, "exec > >(tee log); echo hello", shell=shell) == "hello\n"


async def test_an_interrupted_wait_loses_nothing(master, chat):
    async with AsyncClient(master.address, master.token) as client, await client.create(chat) as sandbox:
        process = await sandbox.execute("echo one; read; echo two", keep_stdin_open=True)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.5):
                await process.wait()
        await process.write("\n")
        assert (await process.wait()).text == "one\ntwo\n"
