import concurrent.futures

import e2b
import pytest
from e2b import CommandExitException, PtySize

from tests.e2b.conftest import newer
from tests.support.processes import eventually


def pending(client, box):
    chat = client.look_up(box.sandbox_id).chat_id
    return [each for each in client.list_tickets(chat_id=chat) if each.state == each.STATE_PENDING]


def test_inside_it_is_what_programs_assume(box):
    script = "whoami; echo $USER $HOME $PWD $E2B_SANDBOX $E2B_SANDBOX_ID; touch /code/a; python -c 'print(1)'"
    assert box.commands.run(script).stdout.split() == [
        *("user", "user", "/home/user", "/home/user", "true", box.sandbox_id, "1")
    ]
    assert box.commands.run("pwd; echo $A", cwd="/tmp", envs={"A": "é"}, user="user").stdout == "/tmp\né\n"
    with pytest.raises(e2b.InvalidArgumentException, match=r"'root'.*no writable root"):
        box.commands.run("true", user="root")
    with pytest.raises(e2b.InvalidArgumentException, match="/nowhere"):
        box.commands.run("true", cwd="/nowhere")


def test_output_streams_whole_and_a_failure_raises(box):
    parts = []
    done = box.commands.run("seq 300000; echo low >&2", on_stdout=parts.append)
    assert "".join(parts) == done.stdout == "".join(f"{each + 1}\n" for each in range(300_000))
    assert done.stderr == "low\n"
    with pytest.raises(CommandExitException) as failure:
        box.commands.run("echo why >&2; exit 3")
    assert (failure.value.exit_code, failure.value.stderr) == (3, "why\n")


def test_a_timeout_ends_the_command(box):
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 100", timeout=0.5)
    eventually(lambda: not box.commands.list())


def test_a_background_command_is_listed_fed_and_killed(box):
    first = box.commands.run("echo $$; head -n 1", background=True, stdin=True)
    second = box.commands.run("sleep 100", background=True)
    assert [(each.pid, each.args[-1]) for each in box.commands.list()] == [
        (first.pid, "echo $$; head -n 1"),
        (second.pid, "sleep 100"),
    ]
    box.commands.send_stdin(first.pid, "fed\n")
    assert first.wait().stdout == f"{first.pid}\nfed\n"

    box.commands.run(f"kill -0 {second.pid}")
    again = box.commands.connect(second.pid)
    assert box.commands.kill(second.pid) and not box.commands.kill(second.pid)
    with pytest.raises(CommandExitException) as killed:
        again.wait()
    assert killed.value.exit_code == -1
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(999_999)


@newer
def test_input_is_streamed_and_closed(box, flavour):
    counting = box.commands.run("wc -c", background=True, stdin=True)
    chunks = ["a" * 2_000_000, b"b"]
    if flavour == "sync":
        box.commands.stream_input(counting.pid, chunks)
    else:
        handle = box.commands.stream_input(counting.pid)
        for chunk in chunks:
            handle.send(chunk)
        handle.close()
    box.commands.close_stdin(counting.pid)
    assert counting.wait().stdout == "2000001\n"
    assert box.commands.run("echo $0", shell=["/bin/sh", "-c"]).stdout == "/bin/sh\n"


def test_a_terminal_takes_keys_and_a_new_size(sdk, create, flavour):
    box, screen = create("undoable"), bytearray()
    shown = {"on_data" if flavour == "async" else "on_pty": screen.extend}
    terminal = box.pty.create(
        PtySize(rows=24, cols=80), envs={"A": "b"}, **shown if flavour == "async" else {}
    )
    box.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"echo $A $(stty size) $(python -c 'print(6 * 7)')\nexit\n")
    assert terminal.wait(**shown if flavour == "sync" else {}).exit_code == 0
    assert b"b 30 100 42\r\n" in screen
    assert box.pty.kill(box.pty.create(PtySize(24, 80), **shown if flavour == "async" else {}).pid)


def test_a_kill_ends_a_running_command_with_an_error(box):
    running = box.commands.run("sleep 100", background=True)
    box.kill()
    with pytest.raises(e2b.TimeoutException, match=r"was killed|sandbox timeout"):
        running.wait()


def test_a_held_command_waits_and_a_rejection_is_a_failure(sdk, create, client):
    box = create("careful")
    first, second = (box.commands.run(f"touch {name}", background=True) for name in ("yes", "no"))
    assert [each.pid for each in box.commands.list()] == [first.pid, second.pid]
    eventually(lambda: len(pending(client, box)) == 2)
    tickets = {each.action.command: each.ticket_id for each in pending(client, box)}
    assert not box.files.exists("yes")

    client.approve(tickets["touch yes"])
    client.reject(tickets["touch no"], comment="not today")
    assert first.wait().exit_code == 0
    with pytest.raises(CommandExitException, match="not today"):
        second.wait()
    assert [each.name for each in box.files.list(".")] == ["yes"]


def test_a_held_command_is_withdrawn_when_its_caller_gives_up(create, client):
    box = create("careful")
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("touch late", timeout=1)
    assert box.commands.kill(box.commands.run("touch killed", background=True).pid)
    eventually(lambda: not box.commands.list() and not pending(client, box))


def test_a_held_change_to_a_file_waits_too(create, client):
    box = create("strict")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        writing = threads.submit(box.files.write, "file", "approved")
        client.approve(eventually(lambda: pending(client, box))[0].ticket_id)
        assert writing.result().path == "/home/user/file"
        removing = threads.submit(box.files.remove, "file")
        client.reject(eventually(lambda: pending(client, box))[0].ticket_id, comment="keep it")
        with pytest.raises(e2b.SandboxException, match="keep it"):
            removing.result()
    with pytest.raises(Exception, match=r"(?i)time"):
        box.files.remove("file", request_timeout=0.5)
    eventually(lambda: not pending(client, box))
    assert box.files.read("file") == "approved"


def test_it_gains_undo_and_the_audit_log(create, client):
    box = create()
    chat = client.look_up(box.sandbox_id).chat_id
    box.files.write("notes", "first")
    client.checkpoint(chat, name="good")
    box.commands.run("echo second > notes")
    client.undo(chat, to="good")
    assert box.files.read("notes") == "first"
    eventually(lambda: "echo second > notes" in str(list(client.audit_records(chat_id=chat))))
