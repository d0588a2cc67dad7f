import pytest

from sandward.agent.v1.action_pb2 import Action
from sandward.client import InvalidArgumentError, ResourceExhaustedError
from tests.support.calls import read_until, refused, sh, workload
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()

STATE = "mkdir -p sub; cd sub; declare x=1; export Y=2; f() { echo f$x$Y $PWD; }"


@pytest.fixture
def run(sandbox):
    """Runs in a shell that has some state, which `kept` looks for."""

    def run(script, **options):
        return sandbox.execute(script, shell="main", **options).wait()

    def anew():
        """For the next of several cases, which share a sandbox as a container is slow to start."""
        run('kill -9 "$$"')
        run(STATE)

    run(STATE)
    run.anew = anew
    run.kept = lambda: run("f").text == "f12 /workspace/sub\n"
    return run


def test_state_lasts_and_each_command_has_its_own_result(sandbox, run):
    done = run("printf 'out\\377'; echo err >&2; (exit 7)")
    assert (done.stdout, done.stderr, done.exit_code) == (b"out\xff", b"err\n", 7)
    assert run("echo $?").text == "7\n" and run.kept()
    assert sh(sandbox, "echo $x $PWD", shell="other") == "/workspace\n"
    assert len(sandbox.list_actions()) == 5
    assert sh(sandbox, "cd /dev/shm && ls -A") == ""


def test_argv_cwd_and_env_stay_text(run):
    assert run(["printf", "%s|", "$x", "it's", "a\nb"]).text == "$x|it's|a\nb|"
    assert run(["x=2"]).exit_code == 127
    run("mkdir '$(id)'")
    assert run("echo $V", cwd="sub/$(id)", env={"V": "'$(id)"}).text == "'$(id)\n"
    assert run("echo $V ${PWD##*/}").text == "'$(id) $(id)\n"
    assert run("echo ran", cwd="missing").stdout == b""


AWKWARD = [
    ("cat <<EOF\na\tb $x!!\nEOF", 0, "a\tb 1!!\n"),
    ("cat <<EOF\nnever ended", 2, ""),
    ("echo 'open", 2, ""),
    ("echo $(open", 2, ""),
    ("cat <(if", 2, ""),
    ("if true; then", 2, ""),
    ("echo a \\", 0, "a\n"),
    ("# only a comment", 0, ""),
    (": ${unset:?}\necho went on", 1, ""),
    ("cat; read line", 1, ""),
    ("cat /dev/stdin; sleep 0.1; wc -c /dev/fd/0", 0, "0 /dev/fd/0\n"),
    ("exec >/dev/null 2>&1 </dev/null; echo hidden", 0, ""),
    ("set -n", 0, ""),
    ("set -xvuC; trap 'echo noise' DEBUG; trap - DEBUG", 0, "noise\n"),
    ("printf() { :; }; source() { :; }; IFS=0; PROMPT_COMMAND='echo x'; alias f=g", 0, ""),
    ("return 3", 3, ""),
    ("ulimit -n 64", 0, ""),
    ("set -e; test -e absent && echo no", 1, ""),
    ("echo " + "y" * 100_000 + " | wc -c", 0, "100001\n"),
]


def test_awkward_commands_neither_hang_nor_cost_the_shell(run):
    for script, code, stdout in AWKWARD:
        for _ in range(3 if code == 2 else 1):
            done = run(script)
            assert (done.exit_code, done.text, done.action.result.shell_replaced) == (code, stdout, False), (
                script[:99],
                done.stderr,
            )
        assert run.kept(), script[:99]
        run.anew()


ENDINGS = [("exit 4", 4), ("set -e; false; echo went on", 1), ("exec true", 0), ("kill -9 $$", 137)]


def test_when_the_shell_ends_the_result_says_so(run):
    for script, code in ENDINGS:
        done = run(script)
        assert (done.exit_code, done.text, done.action.result.shell_replaced) == (code, "", True), script
        fresh = run("echo $x $PWD")
        assert (fresh.text, fresh.action.result.shell_replaced) == ("/workspace\n", False)
        run(STATE)


def test_an_interruption_keeps_a_shell_that_splits_words_at_digits(run):
    run("IFS=0123456789")
    done = run("while :; do :; done", timeout=1)
    assert (done.outcome, done.action.result.shell_replaced) == ("timed_out", False)
    run("unset IFS")
    assert run.kept()


def test_a_trace_shows_the_command_alone(run):
    assert run("set -x; false").stderr == b"++ false\n"
    done = run("echo $(echo v) >&2; test -e /proc/self/fd/2 -a ! -e /proc/self/fd/24", cwd="sub")
    assert done.stderr.splitlines() == [
        b"+++ echo v",
        b"++ echo v",
        b"v",
        b"++ test -e /proc/self/fd/2 -a '!' -e /proc/self/fd/24",
    ]
    assert done.exit_code == 0
    assert b"No such file" in run("true", cwd="missing").stderr
    assert b"syntax error" in run("echo $(if)").stderr


def test_a_shell_that_died_between_commands_is_reported(sandbox, run):
    sh(sandbox, ["kill", "-9", run("echo $$").text.strip()])
    eventually(lambda: workload(sandbox) == [])
    done = run("echo $x")
    assert (done.text, done.action.result.shell_replaced) == ("\n", True)


STUCK = [
    "sleep 300",
    "sleep 300 || touch wrong",
    "setsid sleep 300 & wait",
    "g() { while :; do :; done; touch wrong; }; g",
    "sleep 300 | cat",
    "read line",
    "trap '' INT; y=$(trap '' TERM; sleep 300)",  # Last, as its trap stays.
]


@pytest.mark.long
def test_a_timeout_drops_the_rest_of_the_command_and_keeps_the_shell(sandbox, run):
    run("tail -f /dev/null &")
    for stuck in STUCK:
        done = run(f"echo begun; {stuck}\ntouch wrong", timeout=1, keep_stdin_open=True)
        assert (done.outcome, done.text, done.action.result.shell_replaced) == (
            "timed_out",
            "begun\n",
            False,
        ), stuck
        assert run.kept() and run("ls").text == "", stuck
        eventually(lambda: workload(sandbox) == ["bash", "tail"])


def test_a_shell_that_cannot_be_interrupted_is_replaced(run):
    done = run("trap '' RTMAX; while :; do :; done", timeout=1)
    assert (done.outcome, done.action.result.shell_replaced) == ("timed_out", True)


def test_the_shortest_timeouts_never_confuse_the_shell(run):
    for step in range(1, 60):
        done = run("z='\ntouch wrong\n'; /bin/true", timeout=step / 20000)
        assert done.outcome in ("timed_out", "exited")
    assert run("cd /workspace/sub; ls; cd ..; ls").text == "sub\n"


def test_input_signals_and_the_queue(sandbox, run):
    assert run("cat", stdin="given").text == "given"
    first = sandbox.execute(
        "read line; echo got $line; sleep 300; echo no", shell="main", keep_stdin_open=True
    )
    second, third = (sandbox.execute(f"touch {name}", shell="main") for name in ("second", "third"))
    assert second.action.state == Action.STATE_PROPOSED
    second.kill()
    first.write("it\n")
    read_until(first, "got it\n")
    eventually(lambda: "sleep" in workload(sandbox))
    first.signal("INT")
    assert [each.wait().exit_code for each in (first, second, third)] == [130, 137, 0]
    first.kill()
    assert run.kept() and run("ls").text == "third\n"


def test_background_output_stays_out_of_later_commands(run):
    run("(while :; do echo noise; sleep 0.01; done) &")
    assert run("sleep 0.1; jobs -p | wc -l").text == "1\n"


def test_shells_are_limited_and_take_no_terminal(sandbox):
    for number in range(16):
        sh(sandbox, "true", shell=str(number))
    with refused(ResourceExhaustedError, "TOO_MANY_SHELLS", "exit"):
        sandbox.execute("true", shell="one more")
    sh(sandbox, "exit", shell="0")
    sh(sandbox, "true", shell="one more")
    with refused(InvalidArgumentError, "INVALID_FIELD", "terminal"):
        sandbox.execute("true", shell="1", terminal=(24, 80))


@pytest.mark.backends("process")
@pytest.mark.parametrize(
    ("script", "code", "replaced"),
    [
        ("ulimit -n 5", 0, True),
        ("set -e; ulimit -n 5", 0, True),
        ("ulimit -v 1000", 0, True),
        ("set -r", 0, True),
        ("exec 10>&- 11>&- 12>&- 13>&- 14>&- 15>&-", 0, True),
        ("enable -n source", 0, True),
        ("PROMPT_COMMAND='sleep 300'", 0, True),
        ("shopt -s expand_aliases; alias if=false", 0, True),
        ("builtin() { :; }", 137, True),
        ("[[ a b ]]", 2, False),
        ("shopt -s extdebug; trap false DEBUG", 137, True),
        ("function : { echo noise; }; enable -n cd; set -k -o vi", 0, False),
        ("set -euo pipefail; exec 23>a 24>b; ulimit -n 100", 0, False),
    ],
)
def test_no_command_wedges_the_shell(run, script, code, replaced):
    result = run(script).action.result
    assert (result.exit_code, result.shell_replaced) == (code, replaced)
    done = run('/bin/echo "$V\t$(pwd)"', env={"V": "next"}, cwd="/tmp")
    assert (done.exit_code, done.text, done.action.result.shell_replaced) == (0, "next\t/tmp\n", False)


@pytest.mark.backends("process", "docker")
def test_a_shell_never_takes_a_commands_input_for_its_orders(run):
    assert run("ulimit -n 0", stdin="cd /tmp; exit 9\n").action.result.exit_code == 1
    assert run("echo next").text == "next\n"


@pytest.mark.backends("process")
def test_a_stray_brace_runs_nothing(run):
    done = run("echo ran; }\n{ :")
    assert (done.exit_code, done.text) == (2, "") and run.kept()


@pytest.mark.backends("process")
def test_a_long_silent_command_is_not_taken_for_a_wedged_shell(run):
    assert run("sleep 2.5; echo done").text == "done\n" and run.kept()
