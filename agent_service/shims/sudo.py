"""`sudo`, in a writable root. It runs as the workload, and asks the agent: see processes/sudo_server.py.

It is a script, which the bundle's Python runs with nothing but the standard library.
"""

import contextlib
import getopt
import json
import os
import select
import signal
import socket
import sys
import termios
import tty
from collections.abc import Iterator
from typing import Any

_SOCKET = "/run/sandward/hidden/sudo.sock"
_USAGE = (
    "usage: sudo [-bEHnS] [-u USER] [-g GROUP] [-D FOLDER] [NAME=VALUE...] [-i | -s] [COMMAND [ARGUMENT...]]"
)
_SHORT = "u:g:D:p:bEHnSisvkKlVAh"
_LONG = """user= group= chdir= prompt= preserve-env set-home non-interactive stdin login shell validate
    reset-timestamp remove-timestamp list version askpass help background"""
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


def main(arguments: list[str]) -> int:
    request = _request(arguments)
    if (background := request.pop("background")) and os.fork():
        return 0
    with socket.socket(socket.AF_UNIX) as agent, _streams(background) as (streams, terminal):
        agent.connect(_SOCKET)
        socket.send_fds(agent, [b" "], streams)
        agent.sendall(json.dumps(request).encode() + b"\n")
        said = agent.recv(1)
        if said == b"\n":
            for number in _PASSED_ON:
                if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                    signal.signal(number, lambda number, _: agent.send(bytes([number])))
            if terminal is not None:
                _relay(terminal, agent.fileno())
        answer = json.loads(
            (said + agent.makefile("rb").readline()).strip() or b'{"code": 1, "error": "it was refused"}'
        )
    if "error" in answer:
        sys.exit(f"sudo: {answer['error']}")
    if (code := int(answer["code"])) < 0:
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    return code if code >= 0 else 128 - code


def _request(arguments: list[str]) -> dict[str, Any]:
    # All variables are kept anyway, so a list of them says nothing.
    arguments = [each for at, each in enumerate(arguments) if not _lists_variables(arguments, at)]
    try:
        pairs, argv = getopt.getopt(arguments, _SHORT, _LONG.split())
    except getopt.GetoptError as error:
        sys.exit(f"sudo: {error}\n{_USAGE}")
    options, given = dict(pairs), {}

    def option(*names: str) -> str | None:
        return next((options[each] for each in names if each in options), None)

    while argv and argv[0].partition("=")[0].isidentifier() and "=" in argv[0]:
        name, _, given[name] = argv.pop(0).partition("=")
    with open("/proc/self/environ", "rb") as environ:  # Python has changed its own.
        env = dict(os.fsdecode(each).partition("=")[::2] for each in environ.read().split(b"\0") if each)
    login = option("-i", "--login") is not None
    if login or option("-s", "--shell") is not None:
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        escaped = (
            "".join(f"\\{c}" * (not c.isalnum() and c not in "_-$") or c for c in each) for each in argv
        )
        argv = [shell, *["-l"] * login, *["-c", " ".join(escaped)] * bool(argv)]
    if not argv or option("-l", "--list", "-V", "--version", "-h", "--help") is not None:
        if not argv and options.keys() <= {"-u", "--user", "-E", "-H", "-n"}:
            sys.exit(_USAGE)
        if option("-v", "--validate", "-k", "-K", "--reset-timestamp", "--remove-timestamp") is None:
            print(f"This is Sandward's sudo. It runs any command as any user, with no password.\n{_USAGE}")
        sys.exit(0)
    os.umask(umask := os.umask(0))
    env |= {"SUDO_USER": env.get("USER", ""), "SUDO_UID": str(os.getuid()), "SUDO_GID": str(os.getgid())}
    user = ":".join(filter(None, (option("-u", "--user") or "0", option("-g", "--group")))).replace("#", "")
    try:
        cwd = "/" if login else os.path.abspath(option("-D", "--chdir") or ".")
    except FileNotFoundError:
        sys.exit("sudo: the working directory has been deleted; cd to another")
    keep_home = (
        option("-E", "--preserve-env") is not None and option("-H", "--set-home") is None and not login
    )
    facts = {"user": user, "argv": argv, "env": env, "given": given, "cwd": cwd, "umask": umask}
    background = option("-b", "--background") is not None
    return facts | {"login": login, "keep_home": keep_home, "background": background}


def _lists_variables(arguments: list[str], at: int) -> bool:
    return arguments[at].startswith("--preserve-env=") and all(
        each.startswith("-") for each in arguments[:at]
    )


@contextlib.contextmanager
def _streams(background: bool) -> Iterator[tuple[list[int], int | None]]:
    """At a terminal the program gets one of its own, since it runs in another session."""
    try:
        in_foreground = not background and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        in_foreground = False
    if not in_foreground:
        yield [0, 1, 2], None
        return
    (ours, theirs), modes = os.openpty(), termios.tcgetattr(0)
    termios.tcsetattr(theirs, termios.TCSANOW, modes)

    def resize(*_: object) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    resize()
    signal.signal(signal.SIGWINCH, resize)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield [theirs, theirs, theirs if os.isatty(2) else 2], ours
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)


def _relay(terminal: int, agent: int) -> None:
    """Until the program has ended, and all that it printed has been shown."""
    os.set_blocking(terminal, False)
    typed, sources = b"", [0]
    while True:
        ready, writable, _ = select.select(
            [terminal, agent, *sources * (not typed)], [terminal] * bool(typed), []
        )
        with contextlib.suppress(BlockingIOError):
            if writable:
                typed = typed[os.write(terminal, typed) :]
            if 0 in ready and not (typed := os.read(0, 4096)):
                sources = []
            while terminal in ready or agent in ready:
                sys.stdout.buffer.write(os.read(terminal, 65536))
                sys.stdout.buffer.flush()
                ready = [agent] * (agent in ready)
        if agent in ready:
            return


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except OSError as failure:
        sys.exit(f"sudo: {failure.strerror}")
