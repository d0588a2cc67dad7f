import json
import os
import pty
import signal
import subprocess
import tomllib

import pytest

from sandward.cli.printing import print_list
from sandward.client import exit_code_of
from sandward.master.v1.approval_pb2 import AuditRecord
from tests.support.calls import sh, workload
from tests.support.masters import CHECKOUT
from tests.support.processes import eventually


def test_a_sandboxs_life(master, scratch):
    chat = f"-100{os.getpid()}"
    created = json.loads(
        master.cli("create", chat, "--agent-id", "a", "--workspace", ".", "--json", cwd=scratch).stdout
    )
    assert (created["state"], created["volumeHostPath"]) == ("STATE_RUNNING", str(scratch))
    assert master.cli("exec", chat, "-c", "echo $AGENT_ID").stdout == b"a\n"
    assert chat.encode() in master.cli("ls").stdout
    assert b"stopped" in master.cli("stop", chat).stdout
    assert b"stopped, not running" in master.cli("exec", chat, "--", "true").stderr
    assert b"running" in master.cli("start", chat).stdout
    assert json.loads(master.cli("show", chat, "--json").stdout)["sandboxId"] == created["sandboxId"]
    assert created["sandboxId"].encode() in master.cli("show", chat).stdout
    assert master.cli("rm", chat).returncode == 0
    assert chat not in [each["chatId"] for each in json.loads(master.cli("ls", "--json").stdout)]
    assert chat in [each["chatId"] for each in json.loads(master.cli("ls", "--all", "--json").stdout)]


@pytest.mark.parametrize(
    ("words", "code", "stdout"),
    [
        (["--", "printf", "%s|", "a\nb", "--", "--json"], 0, b"a\nb|--|--json|"),
        (["-c", "printf '\\377\\r\\n'; echo e >&2; exit 7"], 7, b"\xff\r\n"),
        (["--timeout", "0.04m", "-c", "echo so far; sleep 300"], 124, b"so far\n"),
        (["--", "no-such-program"], 127, b""),
        (["--", "/etc/passwd"], 126, b""),
        (["--", "python3", "-c", "import os; os.abort()"], 134, b""),
        (["--timeout", "never", "--", "true"], 125, b""),
        ([], 125, b""),
    ],
)
@pytest.mark.long
def test_exec_passes_on_stdout_and_the_exit_code(master, sandbox, chat, words, code, stdout):
    done = master.cli("exec", chat, *words)
    assert (done.returncode, done.stdout) == (code, stdout)


@pytest.mark.long
def test_failures_are_one_clear_line(master, scratch):
    for done, code, naming in [
        (master.cli("exec", "nobody", "--", "true"), 125, b"has no live sandbox"),
        (master.cli("ls", env={**master.env, "SANDWARD_HOME": str(scratch)}), 1, b"sandward serve"),
        (master.cli("ls", env={**master.env, "SANDWARD_API_TOKEN": "wrong"}), 1, b"not an API key"),
        (master.cli("create", "c", "--policy", "/no/such"), 1, b"/no/such: No such file"),
        (master.cli("create", "c", "--workspace", "/no/such"), 1, b": --workspace: /no/such: No such file"),
        (master.cli("show", os.fsdecode(b"\xff")), 1, b"UTF-8"),
        (master.cli("ls", env={**master.env, "SANDWARD_ADDRESS": "http://127.0.0.1:1"}), 1, b"HOST:PORT"),
        (master.cli("console"), 1, b"needs a terminal"),
    ]:
        assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (code, b"", 1), done.stderr
        assert naming in done.stderr


@pytest.mark.parametrize(
    ("words", "listed"), [([], b"run the master"), (["tickets"], b"list pending tickets")]
)
def test_a_missing_command_gets_the_list_of_them(master, words, listed):
    done = master.cli(*words)
    assert (done.returncode, done.stdout) == (2, b"") and listed in done.stderr


def test_the_version_is_the_packages(master):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert master.cli("--version", text=True).stdout == f"sandward {project['version']}\n"


def test_show_says_what_protects_the_workspace(master, client, chat, scratch):
    policy = {"filesystem": {"staged": True}, "network": {"mode": "allowlist", "allow": ["a.example:443"]}}
    with client.create(chat, workspace=scratch, policy=policy):
        shown = dict(line.split(None, 1) for line in master.cli("show", chat, text=True).stdout.splitlines())
    assert (shown["staged"], shown["allowed"], shown["commands"]) == ("yes", "a.example:443", "unchecked")


def test_changes_does_not_pretend_that_an_unstaged_folder_is_untouched(master, sandbox, chat):
    sh(sandbox, "touch made")
    for options, code in ([], 0), (["--discard"], 1):
        done = master.cli("changes", chat, *options)
        assert (done.returncode, done.stdout) == (code, b"") and b"without --staged" in done.stderr


def test_waiting_for_a_task_says_when_it_is_with_a_person(master, client):
    with master.spawn("task", "submit", "help", "--wait") as waiting:
        task_id = waiting.stderr.readline().split()[-1].decode()
        assert b"with a person" in waiting.stderr.readline()
        client.resolve_task(task_id, "helped")
        assert b"| helped" in waiting.stdout.read() and waiting.wait(timeout=30) == 0


def test_learn_says_when_a_failure_taught_it_nothing(master, needs):
    needs("strace")
    done = master.cli("policy", "learn", "-c", "exit 3")
    assert done.stdout == b"{}\n" and b"failed with exit code 3" in done.stderr


def test_stdin_is_forwarded_and_need_not_close(master, sandbox, chat):
    assert master.cli("exec", chat, "--", "wc", "-c", input=b"x" * 5_000_000).stdout == b"5000000\n"
    with master.spawn("exec", chat, "--", "echo", "hi", stdin=subprocess.PIPE) as process:
        assert process.wait(timeout=30) == 0


@pytest.mark.parametrize(
    "script", ["echo ready; sleep 300", "trap '' INT; setsid sleep 300 & echo ready; wait"]
)
def test_ctrl_c_ends_the_command(master, sandbox, chat, script):
    with master.spawn("exec", chat, "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 130
    eventually(lambda: workload(sandbox) == [])


def test_a_signal_ends_exec_even_when_nobody_reads_its_output(master, sandbox, chat):
    with master.spawn("exec", chat, "--", "yes") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(timeout=30) == 143


def test_a_closed_stdout_ends_the_command(master, sandbox, chat):
    with master.spawn("exec", chat, "--", "yes") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(timeout=30), process.stderr.read()) == (141, b"")
    eventually(lambda: workload(sandbox) == [])


@pytest.mark.long
def test_ps_logs_and_kill(master, sandbox, chat):
    action = sandbox.execute("echo begun; sleep 300 # \x1b[2J\u202e").action.action_id
    table = master.cli("ps", chat).stdout.decode()
    assert action in table and r"\x1b[2J\u202e" in table
    assert master.cli("logs", chat, action).stdout == b"begun\n"
    assert master.cli("kill", chat, action).returncode == 0
    assert json.loads(master.cli("ps", chat, "--json").stdout)[0]["result"]["outcome"] == "OUTCOME_CANCELLED"
    assert master.cli("logs", chat, action, "--follow", "--offset", "2").stdout == b"gun\n"


def test_keys(master, chat):
    token = master.cli("keys", "create", chat, "--role", "service,operator").stdout.decode().strip()
    holder = {**master.env, "SANDWARD_API_TOKEN": token}
    assert master.cli("ls", env=holder).returncode == 0
    listed = {key["name"]: key for key in json.loads(master.cli("keys", "list", "--json").stdout)}
    assert listed[chat]["roles"] == ["ROLE_SERVICE", "ROLE_OPERATOR"]
    assert master.cli("keys", "revoke", chat).returncode == 0
    assert b"was revoked" in master.cli("ls", env=holder).stderr


@pytest.mark.long
def test_a_folder_goes_up_and_comes_down_the_same(master, sandbox, chat, scratch):
    source = scratch / "source"
    (source / "sub/empty").mkdir(parents=True)
    (source / "sub/run me\n.sh").write_text("#!/bin/sh\n")
    (source / "sub/run me\n.sh").chmod(0o755)
    (source / "sub/link").symlink_to("../blob")
    (source / "blob").write_bytes(bytes(range(256)) * 9000)
    up, down = (
        master.cli("upload", chat, source, "copy"),
        master.cli("download", chat, "copy", scratch / "back"),
    )
    assert (up.returncode, up.stderr, down.returncode, down.stderr) == (0, b"", 0, b"")
    subprocess.run(["diff", "-r", "--no-dereference", source, scratch / "back"], check=True)
    assert os.access(scratch / "back/sub/run me\n.sh", os.X_OK)

    master.cli("upload", chat, source / "blob", "/tmp")
    master.cli("download", chat, "/tmp/blob", scratch)
    assert (scratch / "blob").read_bytes() == (source / "blob").read_bytes()


def test_a_dash_is_stdin_or_stdout(master, sandbox, chat, scratch):
    content = bytes(range(256)) * 9000
    assert master.cli("upload", chat, "-", "piped", input=content, cwd=scratch).returncode == 0
    done = master.cli("download", chat, "piped", "-", cwd=scratch)
    assert (done.returncode, done.stdout == content, os.listdir(scratch)) == (0, True, [])


@pytest.mark.parametrize(
    ("remote", "blocking", "naming"), [("/usr/x", True, b"Read-only"), ("x", False, b"not to block")]
)
def test_an_upload_from_an_open_pipe_fails_cleanly(master, sandbox, chat, remote, blocking, naming):
    reading, writing = os.pipe()
    os.set_blocking(reading, blocking)
    os.write(writing, b"the first part")
    done = master.cli("upload", chat, "-", remote, stdin=reading)
    os.close(reading)
    os.close(writing)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1) and naming in done.stderr
    assert sandbox.files.list_folder() == []


def test_a_download_takes_the_place_of_no_link_or_pipe(master, sandbox, chat, scratch):
    sandbox.files.write("f", "theirs")
    (scratch / "mine").write_text("mine")
    (scratch / "link").symlink_to("mine")
    os.mkfifo(scratch / "pipe")
    for name in ("link", "pipe"):
        done = master.cli("download", chat, "f", scratch / name)
        assert done.returncode == 1 and b"is a link, a pipe or a device" in done.stderr
    assert (scratch / "link").read_text() == "mine" and (scratch / "pipe").is_fifo()


def test_a_download_brings_no_link_that_leads_out(master, sandbox, chat, scratch):
    sh(sandbox, "mkdir d; cd d; echo x > f; mkdir -m 0 shut")
    sh(sandbox, "ln -s /etc abs; ln -s .. up; ln -s . here; ln -s here/.. chain", cwd="d")
    done = master.cli("download", chat, "d", scratch / "d")
    assert (done.returncode, done.stderr.count(b"leads out")) == (1, 3)
    assert (
        sorted(os.listdir(scratch / "d")) == ["f", "here", "shut"] and b"d/shut: the contents" in done.stderr
    )


def test_transfers_show_progress_on_a_terminal(master, sandbox, chat, scratch):
    (scratch / "f").write_bytes(b"x" * 3_000_000)
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "24"], stdin=terminal, check=True)
    with master.spawn("upload", chat, scratch / "f", "f", stderr=terminal) as process:
        assert process.wait() == 0
    assert b"100%" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)


def test_a_command_that_is_still_running_does_not_read_as_success(sandbox):
    process = sandbox.execute(["cat"], keep_stdin_open=True)
    assert sandbox.attach(process.action.action_id, snapshot=True).wait().exit_code == -1
    assert exit_code_of(sandbox.resume(process.action.action_id, yield_after=0).action) == -1
    process.write("", close=True)
    assert process.wait().exit_code == exit_code_of(process.action) == 0


@pytest.mark.long
def test_audit_list_gives_the_newest_records_or_all(new_master):
    master = new_master()
    with master.client() as client:
        assert list(client.audit_records(limit=5)) == []
        for chat, commands in (("early", 3), ("busy", 40)):
            sandbox = client.create(chat)
            for _ in range(commands):
                sh(sandbox, "true")
            client.stop(chat)
        for chat in ("", "early", "busy", "none"):
            every = list(client.audit_records(chat_id=chat))
            for limit in (1, 2, 16, 10**17):
                assert list(client.audit_records(chat_id=chat, limit=limit)) == every[-limit:]
        numbers = [str(each.sequence) for each in client.audit_records()]
    assert len(numbers) > 80
    assert [each["sequence"] for each in json.loads(master.cli("audit", "list", "--json").stdout)] == numbers
    rows = master.cli("audit", "list", "--limit", 3, text=True).stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["NUMBER", *numbers[-3:]]
    assert master.cli("audit", "list", "-n", 0).returncode == 2


@pytest.mark.parametrize("as_json", [False, True])
def test_a_long_list_is_printed_as_it_comes(capsys, as_json):
    def records():
        yield from (AuditRecord(sequence=number) for number in range(1, 2501))
        assert "1500" in capsys.readouterr().out

    print_list(records(), {"NUMBER": lambda record: str(record.sequence)}, as_json=as_json)
    assert capsys.readouterr().out.endswith("\n]\n" if as_json else "\n2500\n")


def test_a_viewers_key_lists_but_does_not_create(master, sandbox, chat):
    token = master.cli("keys", "create", chat, "--role", "viewer", text=True).stdout.strip()
    env = master.env | {"SANDWARD_API_TOKEN": token}
    assert chat in master.cli("ls", env=env, text=True).stdout
    assert "role" in master.cli("create", f"{chat}-2", env=env, text=True).stderr
