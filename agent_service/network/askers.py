"""Finds the action that made a connection, for the ticket that the proxy may open for it."""

import contextlib
import json
import os
import socket
from collections.abc import Callable
from pathlib import Path

from agent_service.confine.process_table import process_ids
from sandward.wire.boot import ASKER_MARK

_SHOWN_CHARACTERS = 1000


def opening_line(connection: socket.socket, action_of: Callable[[int], tuple[str, str] | None]) -> bytes:
    """`action_of` gives the id and the command of a process's action. Empty if it can't be told."""
    with contextlib.suppress(OSError):
        names = _client_sockets(connection.getpeername()[1])
        for pid in sorted(process_ids() - {os.getpid()}, reverse=True):
            if _holds(pid, names) and (action := action_of(pid)):
                facts = {"action_id": action[0], "command": action[1][:_SHOWN_CHARACTERS]}
                return ASKER_MARK + json.dumps(facts).encode() + b"\n"
    return b""


def _client_sockets(port: int) -> set[str]:
    tables = (each for each in map(Path, ("/proc/net/tcp", "/proc/net/tcp6")) if each.exists())
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}")}


def _holds(pid: int, names: set[str]) -> bool:
    with contextlib.suppress(OSError):  # It has ended, or keeps its descriptors private.
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"/proc/{pid}/fd/{fd}") in names:
                    return True
    return False
