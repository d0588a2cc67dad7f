"""Asks the user on the terminal, whose input may meanwhile be going to a command."""

import contextlib
import os
import select
import signal
import sys
import termios
import threading
from collections.abc import Callable, Iterator

# Held by whoever is about to read stdin.
STDIN_TURN = threading.Lock()
_POLL_SECONDS = 0.1
_INPUT_FLAGS, _OUTPUT_FLAGS, _LOCAL_FLAGS = 0, 1, 3


def has_terminal() -> bool:
    """A background job that used its terminal would be stopped."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with contextlib.suppress(OSError):  # It is not the controlling one.
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True


def ask(question: str, is_moot: Callable[[], bool] = bool) -> str:
    """The answer, in lower case. Empty if the question has become moot."""
    with STDIN_TURN, _reading_lines(), _interruptible():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead is no answer.
        print(question, end="", file=sys.stderr, flush=True)
        while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            if is_moot():
                print(file=sys.stderr)
                return ""
        return os.read(sys.stdin.fileno(), 1024).decode(errors="replace").strip().lower()


@contextlib.contextmanager
def _reading_lines() -> Iterator[None]:
    saved, modes = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    modes[_INPUT_FLAGS] |= termios.ICRNL
    modes[_OUTPUT_FLAGS] |= termios.OPOST
    modes[_LOCAL_FLAGS] |= termios.ICANON | termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)
    try:
        yield
    finally:
        if termios.tcgetattr(sys.stdin)[:4] == modes[:4]:  # Else the command has ended, and given it back.
            termios.tcsetattr(sys.stdin, termios.TCSANOW, saved)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
            )
        yield
