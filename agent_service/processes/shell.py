"""Named shells."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping

from agent_service.actions.action import Action
from agent_service.actions.workspace import workspace
from agent_service.gate.bash.scope import fresh_scope
from agent_service.processes import bash_driver
from agent_service.processes.pipes import InputPipe
from agent_service.processes.spawner import Spawner
from sandward.wire.accounts import Account
from sandward.wire.errors import Reason, Refusal

MAX_SHELLS = 16


class Bash:
    """One process, and the conversation with it."""

    def __init__(
        self, action: Action, spawner: Spawner, environment: Mapping[str, str], user: Account | None
    ) -> None:
        self.user = user
        self.last_status = 0
        # What the gate knows of its variables and functions.
        self.scope = fresh_scope(environment, workspace.path)
        self.on_answer: Callable[[str], None] = lambda line: None
        self._unfinished_line = b""
        self._loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as unless_started:
            stdin, orders = os.pipe()
            self._answers, stdout = os.pipe()
            for stack, fds in ((theirs, (stdin, stdout)), (unless_started, (orders, self._answers))):
                for fd in fds:
                    stack.callback(os.close, fd)
            self.child = spawner.spawn(
                action, bash_driver.ARGV, workspace.path, environment, (stdin, stdout, os.devnull), user=user
            )
            unless_started.pop_all()
        self.orders = InputPipe(orders, bash_driver.PROLOGUE.encode(), close=False)
        os.set_blocking(self._answers, False)
        self._loop.add_reader(self._answers, self._read_answers)
        self.child.status.add_done_callback(self._close)

    @property
    def alive(self) -> bool:
        return not self.child.status.done()

    def signal(self, number: int) -> None:
        if self.alive:
            os.kill(self.child.pid, number)

    def _read_answers(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(self._answers, 65536)):
                self._loop.remove_reader(self._answers)
            *lines, rest = (self._unfinished_line + data).split(b"\n")
            self._unfinished_line = rest[-100:]
            for line in lines:
                self.on_answer(line.decode(errors="replace"))

    def _close(self, _: object) -> None:
        self._loop.remove_reader(self._answers)
        os.close(self._answers)
        self.orders.close()


class Shell:
    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        # Dead only if it ended between commands, which the next one has to report.
        self.bash: Bash | None = None
        self.commands = 0


class Shells:
    def __init__(self) -> None:
        self._shells: dict[str, Shell] = {}

    def join(self, name: str) -> Shell:
        """As a command is accepted, not when its turn comes: requests that arrive together all count."""
        if name not in self._shells and len(self._shells) >= MAX_SHELLS:
            problem = f"the limit is {MAX_SHELLS} shells; run `exit` in one of {', '.join(self._shells)}"
            raise Refusal(Reason.TOO_MANY_SHELLS, problem)
        shell = self._shells.setdefault(name, Shell())
        shell.commands += 1
        return shell

    def leave(self, name: str) -> None:
        shell = self._shells[name]
        shell.commands -= 1
        if not shell.commands and not shell.bash:
            del self._shells[name]
