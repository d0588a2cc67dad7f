import re

import pytest

from sandward.client import InvalidArgumentError
from tests.support.calls import refused
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()


def test_a_short_command_is_reported_whole(sandbox):
    report = sandbox.run("echo one; echo two; exit 3")
    assert (report.output, report.step.size, report.step.lines) == ("one\ntwo\n", 8, 2)
    assert re.fullmatch(r"one\ntwo\n\[exit code 3; \d+\.\d\d s; 8 bytes, 2 lines; action \w+\]", report.text)
    assert not report.HasField("omitted")


def test_run_yields_and_resume_sends_input_and_reports_only_what_is_new(sandbox):
    first = sandbox.run(
        r"printf 'Name? \320'; read name; printf '\226 %s\n' $name", keep_stdin_open=True, yield_after=0
    )
    action_id = first.action.action_id
    assert "still running" in first.text and not first.action.HasField("result")
    eventually(lambda: sandbox.list_actions()[0].output_bytes)
    second = sandbox.resume(action_id, yield_after=0.01)
    assert first.output + second.output == "Name? "
    for _ in range(2):
        last = sandbox.resume(action_id, input="Ann\n", cursor=second.cursor, request_id="once")
        assert (last.output, last.action.result.exit_code) == ("Ж Ann\n", 0)
    assert sandbox.resume(action_id).output == ""
    with refused(InvalidArgumentError, "INVALID_FIELD", "cursor"):
        sandbox.resume(action_id, cursor="junk")


def test_the_limit_is_exactly_32_kib(sandbox):
    assert not sandbox.run("yes | head -c 32768").HasField("omitted")
    assert sandbox.run("yes | head -c 32769").HasField("omitted")


def test_long_output_is_reduced_and_the_rest_can_be_read(sandbox):
    lines = [f"{number}\n" for number in range(1, 30001)]
    report = sandbox.run("seq 30000")
    omitted = "".join(lines[:-50])
    assert report.output == "".join(lines[-50:])
    assert (report.step.size, report.step.lines) == (len("".join(lines)), 30000)
    assert (report.omitted.offset, report.omitted.size, report.omitted.lines) == (0, len(omitted), 29950)
    assert report.text.startswith(
        f"[output reduced to its last 50 lines; left out: 29950 lines, {len(omitted)} bytes"
    )
    read = ""
    while len(read) < report.step.size:
        read += sandbox.resume(report.action.action_id, offset=len(read)).output
    assert read == "".join(lines)


FLOODS = [
    "yes Ж | tr -d '\\n' | head -c 3000000",
    "yes $(printf %05000d 1) | head -999",
    "head -c 3M /dev/urandom",
]


def test_reports_are_bounded_in_bytes(sandbox):
    for script in FLOODS:
        report = sandbox.run(script, yield_after=3000)
        assert 0 < len(report.output.encode()) <= 16 * 1024 and report.omitted.size, script
        assert "\ufffd" not in report.output[:100] or "binary" in report.output


def test_statistics_cover_output_that_is_no_longer_retained(sandbox):
    report = sandbox.run("yes | head -20000000", yield_after=3000)
    assert (report.step.lines, report.output) == (20_000_000, "y\n" * 50)
    assert (
        "still retained" in report.text
        and "no longer" in sandbox.resume(report.action.action_id, offset=0).text
    )


def test_a_long_progress_bar_is_one_line(sandbox):
    report = sandbox.run(
        r"echo start; for i in $(seq 9000); do printf '\r\033[K%d done' $i; done; echo; echo end",
        yield_after=3000,
    )
    assert report.output == "start\n9000 done\nend\n"


@pytest.mark.long
def test_both_numbers_are_settings(new_master):
    master = new_master({"agent": {"report_bytes": "1KiB", "report_lines": 2}})
    with master.client() as client, client.create("c") as sandbox:
        assert sandbox.run("seq 1000").output == "999\n1000\n"


@pytest.mark.backends("process")
def test_a_report_can_come_when_output_goes_quiet(sandbox):
    script = "for n in {1..18}; do echo $n; read -t 0.1; done; read name; echo hi $name; sleep 300"
    patient = {"yield_after": 3000, "yield_after_quiet": 1.5}
    report = sandbox.run(script, keep_stdin_open=True, **patient)
    assert report.output.endswith("\n18\n") and not report.action.HasField("result")
    assert sandbox.resume(report.action.action_id, input="you\n", **patient).output == "hi you\n"

    assert sandbox.run("exit 3", yield_after_quiet=3000).action.result.exit_code == 3
    assert "still running" in sandbox.run("yes", yield_after=0.1, yield_after_quiet=3000).text


@pytest.mark.backends("process")
def test_waiting_for_its_turn_is_not_a_commands_silence(sandbox):
    sandbox.execute("sleep 0.5", shell="s")
    report = sandbox.run("sleep 300", shell="s", yield_after=3000, yield_after_quiet=0.05)
    assert "still running" in report.text
    with refused(InvalidArgumentError, "INVALID_FIELD", "yield_after_quiet"):
        sandbox.run("true", yield_after_quiet=-1)
