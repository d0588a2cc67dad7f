import time

import grpc
import pytest

from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.agent_pb2 import ExecuteRequest
from sandward.client import (
    AlreadyExistsError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnauthenticatedError,
)
from tests.support.calls import bearer, raw_stub, read_until, refused, sh, workload
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()

ESCAPE_ARTISTS = """
sleep 301 &
setsid sleep 302 &
(env -i setsid -f sleep 303)
(trap '' TERM; ulimit -x 5; setsid -f sleep 304) 2>/dev/null
until [ "$(pgrep -c '^sleep')" -ge 4 ]; do :; done
echo started
wait
"""


def test_streams_exit_code_and_environment(client, chat):
    with client.create(chat, agent_id="helper 7") as sandbox:
        script = 'echo "$AGENT_ID|$HOME|$PWD|$GIVEN"; echo oops >&2; exit 3'
        done = sandbox.execute(script, env={"GIVEN": "a=b\nc"}).wait()
    assert (done.stdout, done.stderr) == (b"helper 7|/chat|/workspace|a=b\nc\n", b"oops\n")
    assert (done.outcome, done.exit_code) == ("exited", 3)


def test_arguments_reach_the_program_untouched(sandbox):
    words = ["a b", "line\nbreak", "$(id)", "", "*", "-n", "чат"]
    assert sandbox.execute(["printf", "%s\\0", *words]).wait().text.split("\0")[:-1] == words


def test_cwd_and_path_are_the_requests(sandbox):
    sandbox.files.write("bin/hello", "#!/bin/sh\npwd\n", mode=0o755)
    assert sh(sandbox, ["hello"], cwd="bin", env={"PATH": "/workspace/bin"}) == "/workspace/bin\n"
    assert sh(sandbox, ["./hello"], cwd="/workspace/bin") == "/workspace/bin\n"


def test_stdin_is_given_and_closed(sandbox):
    data = bytes(range(256)) * 8192
    assert sandbox.execute(["cat"], stdin=data).wait().stdout == data
    assert sandbox.execute(["cat"]).wait().stdout == b""
    assert sandbox.execute(["true"], stdin=data).wait().exit_code == 0


def test_input_can_follow(sandbox):
    process = sandbox.execute('read a; echo "got $a"; wc -c', keep_stdin_open=True)
    process.write("one\n")
    read_until(process, "got one\n")
    process.write(b"x" * 5_000_000, close=True)
    assert process.wait().text == "5000000\n"
    with refused(FailedPreconditionError, "INPUT_CLOSED"):
        process.write("late")


OUTCOMES = [
    ("exit 127", {}, "exited", 127, ""),
    (["no-such-program"], {}, "failed_to_start", 127, "no-such-program: command not found"),
    (["/etc/passwd"], {}, "failed_to_start", 126, "Permission denied"),
    (["true"], {"cwd": "missing"}, "failed_to_start", 127, "cwd /workspace/missing"),
    (["sleep", "300"], {"timeout": 0.1}, "timed_out", 124, "timed out after 0.1 s"),
    (["python3", "-c", "import os; os.abort()"], {}, "signaled", 134, "signal 6"),
]


def test_outcomes_differ(sandbox):
    for command, options, outcome, code, message in OUTCOMES:
        done = sandbox.execute(command, **options).wait()
        assert (done.outcome, done.exit_code) == (outcome, code), command
        assert message in done.action.result.message


def test_a_closed_pipe_ends_its_writer(sandbox):
    done = sandbox.execute("yes | head -1").wait()
    assert (done.stdout, done.stderr) == (b"y\n", b"")


def test_kill_ends_every_descendant_and_no_other(sandbox):
    sandbox.execute(["tail", "-f", "/dev/null"])
    process = sandbox.execute(ESCAPE_ARTISTS)
    read_until(process, "started")
    process.kill()
    assert (process.wait().outcome, process.wait().exit_code) == ("cancelled", 137)
    eventually(lambda: workload(sandbox) == ["tail"])
    assert sandbox.attach(process.action.action_id).wait().text == "started\n"


def test_timeout_ends_every_descendant_and_keeps_the_output(sandbox):
    done = sandbox.execute("trap '' TERM\n" + ESCAPE_ARTISTS, timeout=4).wait()
    assert (done.outcome, done.text) == ("timed_out", "started\n")
    eventually(lambda: workload(sandbox) == [])


@pytest.mark.long
def test_kill_catches_a_process_that_keeps_changing_its_pid(sandbox, backend):
    hopper = "import os\nprint('on', flush=True)\nwhile not os.fork(): os.setsid()"
    # Few kills meet it in the middle of a fork, which only on gVisor leaves the child alive.
    for _ in range(20 if backend == "gvisor" else 3):
        process = sandbox.execute(["python3", "-c", hopper])
        process.wait()
        process.kill()

    def pids_spent():
        return -int(sh(sandbox, "echo $$")) + int(sh(sandbox, "sleep 0.1; (echo $BASHPID)"))

    assert pids_spent() < 10


def test_a_background_process_lives_on_and_may_keep_printing(sandbox):
    process = sandbox.execute(
        "(while echo tick; do head -c 1500000 /dev/zero; echo >> /tmp/beats; done) & echo hi"
    )
    assert b"hi\n" in process.wait().stdout
    eventually(lambda: int(sh(sandbox, "cat /tmp/beats 2>/dev/null | wc -l")) > 2, seconds=120)
    assert sandbox.execute("sleep 300 & echo hi").wait().text == "hi\n"
    process.kill()
    eventually(lambda: workload(sandbox) == ["sleep"])


def test_orphans_are_reaped(sandbox):
    sh(sandbox, "for i in $(seq 20); do (true &); done")
    eventually(lambda: workload(sandbox) == [])


def test_other_signals_reach_the_command(sandbox):
    process = sandbox.execute("trap 'echo caught; exit 5' INT; echo ready; while :; do sleep 0.1; done")
    read_until(process, "ready\n")
    process.signal("sigint")
    done = process.wait()
    assert (done.text, done.exit_code) == ("caught\n", 5)
    with refused(InvalidArgumentError, "INVALID_FIELD", "'LOUD'"):
        process.signal("LOUD")


@pytest.mark.parametrize("how", ["dropped", "deadline"])
def test_the_end_of_a_stream_does_not_end_the_process(sandbox, how):
    with raw_stub(sandbox) as stub:
        request = ExecuteRequest(script="read x; echo $x", keep_stdin_open=True)
        call = stub.Execute(
            request, metadata=bearer(sandbox.lease.token), timeout=3 if how == "deadline" else None
        )
        action_id = next(call).action.action_id
        if how == "dropped":
            call.cancel()
        with pytest.raises(grpc.RpcError):
            next(call)
    process = sandbox.attach(action_id)
    process.write("alive\n")
    assert process.wait().text == "alive\n"


def test_a_repeated_request_runs_once(sandbox):
    script = "echo x >> count; cat count"
    assert [sh(sandbox, script, request_id="r1") for _ in range(2)] == ["x\n", "x\n"]
    with refused(AlreadyExistsError, "REQUEST_ID_REUSED"):
        sandbox.execute("true", request_id="r1")


def test_actions_are_listed(sandbox):
    sh(sandbox, ["echo", "a b"])
    sandbox.files.write("note", "x")
    sandbox.execute("sleep 300")
    assert [(each.kind, each.summary, each.state) for each in sandbox.list_actions()] == [
        (Action.KIND_COMMAND, "echo 'a b'", Action.STATE_FINISHED),
        (Action.KIND_WRITE_FILE, "write /workspace/note", Action.STATE_FINISHED),
        (Action.KIND_COMMAND, "sleep 300", Action.STATE_EXECUTING),
    ]
    assert [each.summary for each in sandbox.list_actions(live_only=True)] == ["sleep 300"]
    assert abs(sandbox.list_actions()[0].start_time.seconds - time.time()) < 600


@pytest.mark.backends("process")
@pytest.mark.long
@pytest.mark.once
def test_old_actions_are_forgotten(sandbox):
    ids = [sandbox.execute(["true"]).wait().action.action_id for _ in range(1002)]
    assert [each.action_id for each in sandbox.list_actions()] == ids[2:]
    with refused(NotFoundError, "ACTION_NOT_FOUND"):
        sandbox.attach(ids[0])


@pytest.mark.long
def test_live_actions_are_limited(new_master):
    with new_master({"agent": {"live_actions": 2}}).client() as client, client.create("c") as sandbox:
        first, _ = sandbox.execute("sleep 300"), sandbox.execute("sleep 300")
        with refused(ResourceExhaustedError, "TOO_MANY_ACTIONS", "2 actions are live"):
            sandbox.execute("true")
        first.kill()
        assert sh(sandbox, "echo ok") == "ok\n"


BAD_REQUESTS = [
    ("", {}, "either argv or script"),
    ([""], {}, "name is empty"),
    (["echo", "a\0b"], {}, "argv: holds a NUL"),
    ("#" * 200_000, {}, "script: is 200000 bytes long"),
    ("true", {"env": {"A=B": "c"}}, "env: 'A=B'"),
    (["echo", *["x" * 100_000] * 16], {}, "argv: is"),
    ("true", {"timeout": -1}, "timeout: must be positive"),
    ("true", {"cwd": "x" * 5000}, "cwd: is 5000 bytes"),
    ("true", {"request_id": "r" * 129}, "request_id: is 129 bytes"),
]


def test_bad_requests_are_refused_and_start_nothing(sandbox):
    for command, options, naming in BAD_REQUESTS:
        with refused(InvalidArgumentError, "INVALID_FIELD", naming):
            sandbox.execute(command, **options)
        assert sandbox.list_actions() == []


@pytest.mark.backends("process")
@pytest.mark.long
def test_a_lease_that_ends_just_as_a_stream_opens_ends_that_stream(sandbox, client, chat):
    for _ in range(40):
        with pytest.raises(UnauthenticatedError):
            brief = client.connect(chat, ttl=0.05)
            while True:
                brief.execute(["true"]).wait()


def test_an_archive_of_another_users_files_unpacks(sandbox):
    assert sh(sandbox, "echo x > f; tar cf a.tar --owner=4321 f; rm f; tar xf a.tar && cat f") == "x\n"


@pytest.mark.parametrize(
    "command",
    [
        ["setsid", "sh", "-c", "sleep 0.3; echo late; exit 7"],
        ["env", "setsid", "sh", "-c", "sleep 0.3; echo late; exit 7"],
        "setsid sh -c 'sleep 0.3; echo late; exit 7'",
        "trap 'echo late; exit 7' TERM; kill -- -$$ # setsid",
    ],
)
@pytest.mark.backends("process", "docker")
def test_a_program_that_makes_its_own_session_is_waited_for(sandbox, command):
    done = sandbox.execute(command).wait()
    assert (done.text, done.exit_code) == ("late\n", 7)


@pytest.mark.backends("process", "docker", "gvisor")
def test_a_command_that_leads_no_group_still_gets_signals_and_fails_to_start(sandbox):
    for script in ("exec setsid sh -c 'echo ready; exec sleep 300'", "echo ready; sleep 300; setsid true"):
        process = sandbox.execute(script)
        read_until(process, "ready")
        process.signal("TERM")
        done = process.wait()
        assert (done.outcome, done.exit_code) == ("signaled", 143)
    assert sandbox.execute(["./setsid"]).wait().outcome == "failed_to_start"
    assert sandbox.execute(["setsid", "-f", "sleep", "300"]).wait().exit_code == 0


@pytest.mark.backends("process")
def test_a_request_past_grpcs_size_is_refused_by_its_field(client, sandbox):
    big = "x" * 5_000_000
    for field, send in {
        "command.stdin": lambda: sandbox.run(["wc", "-c"], stdin=bytes(5_000_000)),
        "argv": lambda: sandbox.execute(["echo", big], env={"A": "b"}),
        "command.env": lambda: sandbox.run("true", env={"A": big}),
        "new_text": lambda: sandbox.files.edit("a", "b", big),
        "path": lambda: sandbox.files.write(big, ""),
        "chat_id": lambda: client.create(big),
    }.items():
        with refused(InvalidArgumentError, "INVALID_FIELD", f"{field}: makes the request"):
            send()
