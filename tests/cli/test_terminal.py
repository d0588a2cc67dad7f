"""`exec --tty` on a real pseudo-terminal, read through a terminal emulator."""

import os
import pty
import select
import signal
import termios

import pyte
import pytest

from tests.support.calls import sh, workload
from tests.support.processes import eventually


class Window:
    def __init__(self, master, *words):
        self.keys, self.terminal = pty.openpty()
        termios.tcsetwinsize(self.keys, (24, 80))
        self.modes = termios.tcgetattr(self.terminal)
        self.screen = pyte.Screen(80, 24)
        self.stream = pyte.ByteStream(self.screen)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal)
        self.process = master.spawn(*words, prefix=["env", "TERM=vt100", "setsid", "--ctty"], **streams)

    def type(self, text):
        os.write(self.keys, text.encode())

    def expect(self, text):
        def shown():
            while select.select([self.keys], [], [], 0)[0]:
                self.stream.feed(os.read(self.keys, 65536))
            return text in "\n".join(self.screen.display)

        eventually(shown)

    def exit_code(self):
        """Also checks that the terminal is as it was."""
        code = self.process.wait(timeout=30)
        assert termios.tcgetattr(self.keys) == self.modes
        return code


@pytest.fixture
def window(master, sandbox, chat):
    opened = []

    def open_window(*words):
        opened.append(Window(master, "exec", chat, "--tty", *words))
        return opened[-1]

    yield open_window
    for each in opened:
        each.process.kill()
        os.close(each.keys)
        os.close(each.terminal)


def test_top(window):
    top = window("--", "top")
    top.expect("load average")
    top.type("q")
    assert top.exit_code() == 0


def test_vim(window, sandbox):
    sh(sandbox, "echo first > /tmp/note")
    vim = window("--", "vim", "-u", "NONE", "/tmp/note")
    vim.expect("first")
    vim.type("osecond\x1b:wq\r")
    assert (vim.exit_code(), sandbox.files.read("/tmp/note")) == (0, b"first\nsecond\n")


def test_python_with_ctrl_c_and_a_resize(window):
    python = window("--", "python3")
    python.expect(">>>")
    python.type("print(6 * 7); __import__('time').sleep(300)\r")
    python.expect("42")
    python.type("\x03")
    python.expect("KeyboardInterrupt")
    termios.tcsetwinsize(python.keys, (20, 70))
    python.type("import os\rwhile os.get_terminal_size() != (70, 20): pass\r\r'resized'.upper()\r")
    python.expect("RESIZED")
    python.type("exit(3)\r")
    assert python.exit_code() == 3


@pytest.mark.parametrize("ending", ["terminated", "sandbox deleted"])
def test_the_terminal_is_restored_when_things_go_wrong(window, client, sandbox, chat, ending):
    session = window("-c", r"printf '\033[?25lhidden'; sleep 300")
    session.expect("hidden")
    assert session.screen.cursor.hidden and termios.tcgetattr(session.keys) != session.modes
    if ending == "terminated":
        session.process.send_signal(signal.SIGTERM)
        assert session.exit_code() == 143 and workload(sandbox) == []
    else:
        client.delete(chat)
        assert session.exit_code() in (137, 125)  # The second, if the agent ended before it could say so.
    session.expect("")
    assert not session.screen.cursor.hidden


@pytest.mark.long
def test_shell_and_report_options(master, sandbox, chat):
    master.cli("exec", chat, "--shell", "s", "--", "cd", "/tmp")
    assert master.cli("exec", chat, "--shell", "s", "--", "pwd").stdout == b"/tmp\n"
    assert b"fresh one" in master.cli("exec", chat, "--shell", "s", "-c", "exit").stderr
    done = master.cli("exec", chat, "--report", "-c", "seq 100000; exit 2")
    assert (done.returncode, done.stdout.count(b"\n")) == (2, 52) and b"[exit code 2;" in done.stdout
