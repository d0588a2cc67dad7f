"""Runs a command in a sandbox as if it were local: its streams, its exit code, and Ctrl-C."""

import contextlib
import os
import queue
import select
import signal
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator

from sandward.agent.v1.agent_pb2 import Output
from sandward.cli.local_terminal import lent_to, terminal_size
from sandward.cli.printing import warn
from sandward.cli.questions import STDIN_TURN
from sandward.client import Process, Sandbox, SandwardError, UnavailableError
from sandward.wire.text import visible

_INTERRUPT_GRACE_SECONDS = 2
_UNTIL_THE_END_SECONDS = 365 * 86400
_STDIN, _STDOUT, _STDERR = range(3)


def run_in_foreground(
    sandbox: Sandbox, arguments: Namespace, decide: Callable[[str], None] | None = None
) -> int:
    """`decide` is given the ticket of a held command, where there is no master to take it."""
    forward_stdin = _may_read_stdin()
    # The sandbox has the host's terminal descriptions, so the local type is right there too.
    env = {"TERM": os.environ["TERM"]} if arguments.tty and os.environ.get("TERM") else {}
    with _caught_signals() as caught, contextlib.ExitStack() as at_the_end:
        at_the_end.callback((ended := threading.Event()).set)
        process = sandbox.execute(
            arguments.script or arguments.argv,
            cwd=arguments.cwd,
            env={**env, **dict(arguments.env)},
            timeout=arguments.timeout,
            keep_stdin_open=forward_stdin,
            terminal=terminal_size() if arguments.tty else None,
            shell=arguments.shell,
            user=arguments.user,
            lossless=decide is not None,  # It has no other reader to hold up.
        )
        interrupted: list[int] = []
        # As daemons, they can't hold up the exit: stdin may never close.
        threading.Thread(
            target=_end_on_signal, args=(sandbox, process, caught, interrupted, ended), daemon=True
        ).start()
        # Until it starts, the terminal is still the user's: for Ctrl-C, or to answer a question.
        while not (process.action.HasField("start_time") or process.action.HasField("result")):
            if decide and process.action.ticket_id:
                decide(process.action.ticket_id)
                decide = None
            process.next_state()
        with lent_to(process) if arguments.tty and forward_stdin else contextlib.nullcontext():
            if forward_stdin:
                threading.Thread(target=_copy_input, args=(process,), daemon=True).start()
            try:
                complete = _print_report(sandbox, process) if arguments.report else copy_output(process)
            except OSError:
                process.kill()
                raise
        if interrupted:
            process.kill()
            return 128 + interrupted[0]
    result = process.action.result
    if result.message and not arguments.report:
        warn(visible(result.message))
    return result.exit_code or (0 if complete and process.action.HasField("result") else 125)


def _print_report(sandbox: Sandbox, process: Process) -> bool:
    process.detach()
    report = sandbox.resume(process.action.action_id, yield_after=_UNTIL_THE_END_SECONDS)
    _write_all(_STDOUT, f"{report.text}\n".encode())
    process.action.CopyFrom(report.action)
    return True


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
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # As under nohup.
    }
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _end_on_signal(
    sandbox: Sandbox,
    process: Process,
    caught: "queue.SimpleQueue[int]",
    interrupted: list[int],
    ended: threading.Event,
) -> None:
    """Pass the signal on; after a moment, or at a second one, kill."""
    interrupted.append(caught.get())
    with contextlib.suppress(SandwardError):
        try:
            process.signal(signal.Signals(interrupted[0]).name)
            with contextlib.suppress(queue.Empty):
                caught.get(timeout=_INTERRUPT_GRACE_SECONDS)
            process.kill()
        except UnavailableError:
            warn(f"the sandbox is out of reach, so action {process.action.action_id} may still be running")
            sandbox.close()  # Ends the main thread's wait for a gateway.
    # The main thread may be stuck on a pipe that nobody reads. A signal makes it try again, on /dev/null.
    if ended.wait(_INTERRUPT_GRACE_SECONDS):
        return
    for fd in (_STDOUT, _STDERR):
        os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
    signal.pthread_kill(threading.main_thread().ident or 0, interrupted[0])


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
            while select.select([_STDIN], [], []):
                with STDIN_TURN:
                    if process.action.HasField("result"):
                        return
                    if not select.select([_STDIN], [], [], 0)[0]:
                        continue  # It was the answer to a question.
                    data = os.read(_STDIN, 2**20)
                if not data:
                    break
                process.write(data)
        process.write(b"", close=True)


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            select.select([], [fd], [])
