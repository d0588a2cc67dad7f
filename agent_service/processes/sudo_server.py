"""Starts a program as another user for the workload's `sudo`, which can't enter a user's namespace itself.

The request is one line of JSON, with the caller's standard streams. Each byte after it is a signal to pass
on, and the answer is a line of JSON with the exit code. The program belongs to its caller's action. It gets
nothing that its caller couldn't have, so the gate is not asked again.
"""

import asyncio
import contextlib
import json
import os
import socket
import struct
from typing import Any

from agent_service.processes.spawner import Child, Spawner, StartFailure
from agent_service.processes.users import Users, variables_of
from sandward.wire.errors import Refusal

_MAX_REQUEST_BYTES, _READ_BYTES, _MAX_AT_ONCE, _REQUEST_SECONDS = 2**20, 65536, 64, 10
_CREDENTIALS = struct.Struct("3i")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


async def serve_sudo(listener_fd: int, spawner: Spawner, users: Users) -> None:
    (listener := socket.socket(fileno=listener_fd)).setblocking(False)
    reading = asyncio.Semaphore(1)  # So that the workload can't fill the agent's memory with requests.
    places, loop = asyncio.Semaphore(_MAX_AT_ONCE), asyncio.get_running_loop()

    async def serve(connection: socket.socket) -> None:
        with connection, contextlib.suppress(Exception):  # Whatever the workload sent, the agent goes on.
            try:
                async with reading:
                    child = await _start(connection, spawner, users)
                answer: dict[str, object] = {"code": await _follow(connection, child)}
            except StartFailure as failure:
                answer = {"code": 1, "error": str(failure)}
            except Refusal as refusal:
                answer = {"code": 1, "error": str(refusal).removeprefix("user: ")}
            connection.send(json.dumps(answer).encode() + b"\n")
        places.release()

    async with asyncio.TaskGroup() as callers:
        while await places.acquire():
            try:
                callers.create_task(serve((await loop.sock_accept(listener))[0]))
            except OSError:  # It is out of descriptors, for now.
                places.release()
                await asyncio.sleep(1)


async def _start(connection: socket.socket, spawner: Spawner, users: Users) -> Child:
    caller = _CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )[0]
    with contextlib.ExitStack() as stack:
        line, streams = b"", list[int]()
        while not line.endswith(b"\n"):
            await spawner.freezer.thawed()
            async with asyncio.timeout(_REQUEST_SECONDS):
                await _readable(connection)
            data, fds, _, _ = socket.recv_fds(connection, _READ_BYTES, 3 - len(streams))
            for fd in fds:
                stack.callback(os.close, fd)
                os.set_inheritable(fd, False)
            line, streams = line + data, streams + fds
            if not data or len(line) > _MAX_REQUEST_BYTES:
                raise ValueError
        await spawner.freezer.thawed()
        request = json.loads(line)
        account, argv, env = users.find(request["user"]), request["argv"], _environment(request, users)
        if len(streams) != 3 or not all(isinstance(each, str) for each in (*argv, *env, *env.values())):
            raise ValueError
        cwd = env["HOME"] if request["login"] else request["cwd"]
        connection.send(b"\n")  # From now on, signals may come.
        number = spawner.lineage.number_of(caller)
        return spawner.spawn_for(number, account, int(request["umask"]), argv, cwd, env, streams)


def _environment(request: dict[str, Any], users: Users) -> dict[str, str]:
    """The caller's is kept, since it leads to the proxy and to the image's tools."""
    own, kept = variables_of(users.find(request["user"])), request["env"]
    path = dict.fromkeys(filter(None, f"{kept.get('PATH', '')}:{_SYSTEM_PATH}".split(":")))
    if request["keep_home"] and "HOME" in kept:
        del own["HOME"]
    return {**kept, **own, "PATH": ":".join(path), **request["given"]}


async def _follow(connection: socket.socket, child: Child) -> int:
    """Until it ends, or its caller has gone. A caller that is killed leaves it running, as sudo's does."""
    while not child.status.done():
        signalled = asyncio.ensure_future(_readable(connection))
        either: list[asyncio.Future[Any]] = [child.status, signalled]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not signalled.done():
            signalled.cancel()
            await asyncio.wait([signalled])
        elif not (numbers := connection.recv(1)):
            raise ConnectionResetError
        elif not child.status.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(os.getpgid(child.pid), numbers[0])
    return child.status.result()


async def _readable(connection: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection)
