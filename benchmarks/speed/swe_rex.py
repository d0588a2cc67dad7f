"""Run by SWE-ReX's own Python. Times one call through its own client for each line on stdin, in ms."""

import asyncio
import importlib
import logging
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

api = importlib.import_module("swerex.runtime.abstract")
RemoteRuntime = importlib.import_module("swerex.runtime.remote").RemoteRuntime


async def start() -> tuple["subprocess.Popen[bytes]", Any]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [str(Path(sys.executable).with_name("swerex-remote")), "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(
        [*argv, "--auth-token", "bench"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    runtime = RemoteRuntime(host="http://127.0.0.1", port=port, auth_token="bench")
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0 and await runtime.is_alive():
                return server, runtime
        await asyncio.sleep(0.002)


async def main() -> None:
    logging.disable()
    server, runtime = await start()
    try:
        await runtime.create_session(api.CreateBashSessionRequest())
        for line in sys.stdin:
            work, _, argument = line.strip().partition(" ")
            began, other = time.perf_counter(), None
            if work == "ready":
                other, _ = await start()
            elif work == "shell":
                assert (await runtime.run_in_session(api.BashAction(command=argument))).exit_code == 0
            else:
                assert (
                    await runtime.execute(api.Command(command=argument.split(), timeout=120))
                ).exit_code == 0
            elapsed = time.perf_counter() - began
            if other:
                other.kill()
                other.wait()
            print(elapsed * 1000, flush=True)
    finally:
        server.kill()


asyncio.run(main())
