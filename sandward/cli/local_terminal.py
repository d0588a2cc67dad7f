"""Lends this terminal to a command in a sandbox."""

import contextlib
import os
import shutil
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator

from sandward.client import Process, SandwardError

# Undoes what a full-screen program that was cut short may have left on: colours, a hidden cursor,
# the other screen, mouse reports, bracketed paste and the keypad's mode.
_PLAIN_MODES = (
    b"\x1b[0m\x1b[?25h\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>"
)


def terminal_size() -> tuple[int, int]:
    """Rows and columns."""
    for fd in range(3):
        with contextlib.suppress(OSError):
            if all(size := os.get_terminal_size(fd)):
                return size.lines, size.columns
    return shutil.get_terminal_size()[::-1]


@contextlib.contextmanager
def lent_to(process: Process) -> Iterator[None]:
    """Pass on every key, Ctrl-C too, and each change of size. The terminal is restored whatever happens."""
    stdin = sys.stdin.fileno()
    if not os.isatty(stdin):
        yield
        return

    def resize() -> None:
        with contextlib.suppress(SandwardError):
            process.resize(*terminal_size())

    saved = termios.tcgetattr(stdin)
    previous = signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=resize, daemon=True).start())
    try:
        tty.setraw(stdin, termios.TCSANOW)
        yield
    finally:
        signal.signal(signal.SIGWINCH, previous)
        with contextlib.suppress(OSError, termios.error):  # The terminal itself may be gone.
            termios.tcsetattr(stdin, termios.TCSADRAIN, saved)
            if sys.stdout.isatty() and (
                process.action.result.exit_code or not process.action.HasField("result")
            ):
                os.write(sys.stdout.fileno(), _PLAIN_MODES)
