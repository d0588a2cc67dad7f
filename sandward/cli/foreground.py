"""Runs a command in a sandbox as if it were local: its streams, its exit code, and Ctrl-C."""

import contextlib
import os
import queue
import select
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator

from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.agent_pb2 import Output
from sandward.cli.printing import visible, warn
from sandward.client import Process, Sandbox, SandwardError

_INTERRUPT_GRACE_SECONDS = 2
_STDIN, _STDOUT, _STDERR = range(3)


def run_in_foreground(sandbox: Sandbox, arguments: Namespace) -> int:
    with _caught_signals() as caught:
        forward_stdin = _may_read_stdin()
        process = sandbox.execute(
            arguments.script or arguments.argv,
            cwd=arguments.cwd,
            env=dict(arguments.env),
            timeout=arguments.timeout,
            keep_stdin_open=forward_stdin,
        )
        interrupted: list[int] = []
        # As daemons, they can't hold up the exit: stdin may never close.
        threading.Thread(target=_end_on_signal, args=(process, caught, interrupted), daemon=True).start()
        if forward_stdin:
            threading.Thread(target=_copy_input, args=(process,), daemon=True).start()
        try:
            complete = copy_output(process)
        except OSError:
            process.kill()
            raise
        if interrupted:
            process.kill()
            return 128 + interrupted[0]
    result = process.action.result
    if result.outcome != Result.OUTCOME_EXITED:
        warn(visible(result.message))
    return result.exit_code or (0 if complete else 125)


def copy_output(process: Process) -> bool:
    """Whether nothing was lost."""
    complete = True
    for item in process.output():
        if isinstance(item, Output):
            _write_all(_STDOUT if item.stream == Output.STREAM_STDOUT else _STDERR, item.data)
        else:
            warn(f"{item.size} bytes of output, from offset {item.offset}, were no longer retained")
            complete = False
    return complete


@contextlib.contextmanager
def _caught_signals() -> Iterator["queue.SimpleQueue[int]"]:
    caught: queue.SimpleQueue[int] = queue.SimpleQueue()
    previous = {
        number: signal.signal(number, lambda number, _: caught.put(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # As under nohup.
    }
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _end_on_signal(process: Process, caught: "queue.SimpleQueue[int]", interrupted: list[int]) -> None:
    """Pass the signal on; after a moment, or at a second one, kill."""
    interrupted.append(caught.get())
    with contextlib.suppress(SandwardError):
        process.signal(signal.Signals(interrupted[0]).name)
        with contextlib.suppress(queue.Empty):
            caught.get(timeout=_INTERRUPT_GRACE_SECONDS)
        process.kill()


def _may_read_stdin() -> bool:
    """A background job that reads its terminal is stopped."""
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return True


def _copy_input(process: Process) -> None:
    with contextlib.suppress(SandwardError):
        with contextlib.suppress(OSError):
            # Selecting first copes with a descriptor that was inherited in non-blocking mode.
            while select.select([_STDIN], [], []) and (data := os.read(_STDIN, 2**20)):
                process.write(data)
        process.write(b"", close=True)


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])
