"""Nobody is asked about a script that bash would refuse before it ran any of it."""

import pytest

from tests.gate.waiting import hold
from tests.support.calls import sh

pytestmark = pytest.mark.backends("process")


@pytest.mark.backends("process", "docker", "gvisor")
def test_a_syntax_error_exits_with_2_and_holds_nothing_up(client, sandbox, folder):
    sh(sandbox, "x=kept", shell="s")
    for script, shell in [
        ("if then", "s"),
        ("rm a\nif then", "s"),
        ("rm a; }\n{ :", "s"),
        ("rm a; echo $(if)", "s"),
        ("rm a &&", "s"),
        ("rm a; echo 'open\n", ""),
        ("if true; then\nrm a\n", ""),
    ]:
        process = sandbox.execute(script, shell=shell)
        while not process.action.HasField("start_time"):
            assert not process.next_state().ticket_id, script
        done = process.wait()
        assert (done.exit_code, done.action.verdict.finding.rule) == (2, "syntax-error") and done.stderr
    assert sh(sandbox, "echo $? $x", shell="s") == "2 kept\n" and (folder / "a").exists()


@pytest.mark.parametrize(
    ("script", "shell"),
    [
        ("rm a\nif then", ""),
        ("rm a; cat <<$END", ""),
        ("rm a; cat <<$END\n$END", "s"),
        ("rm a; eval 'if then'", "s"),
        ("rm a; echo `if then`", "s"),
        ("rm a; echo $(cat <<EOF\nx\nEOF)", "s"),
    ],
)
def test_what_bash_would_begin_to_run_is_still_held(client, sandbox, folder, script, shell):
    process, _ = hold(client, sandbox, script, shell=shell)
    process.kill()
    assert (folder / "a").exists()


def test_the_whole_lines_before_a_broken_one_run(sandbox, folder):
    done = sandbox.execute("shopt -s expand_aliases; alias end=:\necho first\nrm a; echo 'open").wait()
    assert (done.exit_code, done.text, (folder / "a").exists()) == (2, "first\n", True)
    assert b"line 3: unexpected EOF" in done.stderr
