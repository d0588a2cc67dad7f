"""Asks bash whether it can parse a script. The gate's own parser can't say: it rejects some valid ones."""

import asyncio
import contextlib
import os
import signal

from agent_service.actions.action import Action
from agent_service.confine import libc
from agent_service.gate.bash.syntax import is_complaint
from agent_service.processes.spawner import Spawner, StartFailure

_DEADLINE_SECONDS = 5
_MAX_COMPLAINT_BYTES = 4096
_MFD_CLOEXEC = 1


async def syntax_error(spawner: Spawner, action: Action, script: str) -> bytes:
    """What bash says is wrong. Empty if nothing is, or if that can't be found out."""
    with (
        contextlib.suppress(OSError, StartFailure),
        open(libc.call("memfd_create", b"complaint", _MFD_CLOEXEC), "rb") as complaint,
    ):
        child = spawner.spawn_parser(action, script, complaint.fileno())
        try:
            await asyncio.wait([child.status], timeout=_DEADLINE_SECONDS)
        finally:
            if not child.status.done():
                os.kill(child.pid, signal.SIGKILL)
        if child.status.done() and child.status.result() >= 0:
            said = os.pread(complaint.fileno(), _MAX_COMPLAINT_BYTES, 0)
            return said if is_complaint(said) else b""
    return b""
