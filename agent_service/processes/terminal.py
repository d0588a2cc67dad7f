"""A command on a pseudo-terminal."""

import asyncio
import dataclasses
import os
import termios

from agent_service.actions.action import Action
from agent_service.actions.output import Stream
from agent_service.processes.command import Command
from agent_service.processes.pipes import InputPipe, OutputPipe
from agent_service.processes.spawner import Child

_IUTF8 = 0o40000
_CTRL_D = b"\x04"


class TerminalCommand(Command):
    _terminal: int | None = None

    def resize(self, size: tuple[int, int]) -> None:
        self.launch = dataclasses.replace(self.launch, terminal=size)
        if self._terminal is not None:
            termios.tcsetwinsize(self._terminal, size)

    async def write(self, action: Action, data: bytes, *, close: bool, request_id: str) -> None:
        await super().write(action, data + _CTRL_D * close, close=False, request_id=request_id)

    def release(self) -> None:
        super().release()
        if self._terminal is not None:
            os.close(self._terminal)
            self._terminal = None

    def _foreground_group(self, child: Child) -> int:
        return (os.tcgetpgrp(self._terminal) if self._terminal else 0) or child.pid

    def _start(self, action: Action) -> "asyncio.Future[int]":
        launch = self.launch
        ours, theirs = os.openpty()
        self._terminal = ours
        # Keeps the terminal up, even if the command closes it for a while.
        self._own_writers.append(theirs)
        modes = termios.tcgetattr(theirs)
        modes[0] |= _IUTF8  # So that backspace erases a whole character.
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self.resize(launch.terminal or (24, 80))
        self._input = InputPipe(os.dup(ours), launch.stdin, close=False)
        self._outputs.append(OutputPipe(os.dup(ours), Stream.STREAM_STDOUT, action.output))
        # Opened by name in the new session, it becomes the controlling terminal.
        streams = (os.ttyname(theirs), 0, 0)
        self._child = self._spawner.spawn(
            action, launch.argv, launch.cwd, launch.env, streams, user=launch.user
        )
        return self._child.status
