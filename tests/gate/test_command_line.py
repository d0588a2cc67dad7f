"""The gate as `exec`, `tickets`, `check` and `run` show it."""

import json
import os
import pty

import pytest

from tests.support.masters import Master
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()


def test_the_command_line(master, sandbox, chat):
    with master.spawn("exec", chat, "-c", "rm a # \x1b[2K\u202e\necho gone") as process:
        line = process.stderr.readline().decode()
        (ticket,) = eventually(
            lambda: json.loads(master.cli("tickets", "list", "--chat", chat, "--json").stdout)
        )
        assert ticket["ticketId"] in line
        for words in (["list"], ["show", ticket["ticketId"]], ["approve", ticket["ticketId"]]):
            assert rb"\x1b[2K\u202e" in master.cli("tickets", *words).stdout
        assert (process.stdout.read(), process.wait()) == (b"gone\n", 0)
    assert rb"\x1b[2K\u202e" in master.cli("audit", "list", "--chat", chat).stdout


def test_check_prints_a_line_for_each_line_and_runs_nothing(scratch, folder):
    lines = '\ufeff{"command": "echo > a"}\r\n\r\n{"command": "echo > new"}\n \nnonsense\n{"command": "ls"}'
    done = Master(scratch).cli("check", "--workspace", folder, input=lines.encode())
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each["decision"], each["class"]) for each in answers] == [
        ("ask", "P1"),
        ("allow", "P2"),
        ("deny", "P1"),
        ("allow", "P3"),
    ]
    assert (answers[0]["reason"], done.returncode, (folder / "new").exists()) == (
        "replaces /workspace/a",
        1,
        False,
    )


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"\n", 126), (None, 126)])
@pytest.mark.long
def test_run_asks_on_a_terminal_and_otherwise_refuses(tmp_path, folder, answer, code):
    keys, terminal = pty.openpty()
    streams = {"stdin": terminal, "stderr": terminal} if answer else {}
    with Master(tmp_path).spawn("run", "--workspace", folder, "--", "rm", "a", **streams) as process:
        shown = b""
        while answer and b"[y/N]" not in shown:
            shown += os.read(keys, 4096)
        os.write(keys, answer or b"")
        assert (process.wait(timeout=60), (folder / "a").exists()) == (code, bool(code))
    os.close(keys)
    os.close(terminal)
