"""serve."""

import asyncio
import contextlib
import functools
import gc
import os
import shlex
import shutil
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sandward.cli.gateway import banner, configured_gateway
from sandward.client import FailedPreconditionError
from sandward.handlers.command import CommandAgent
from sandward.handlers.functions import Agent
from sandward.handlers.lending import LeaseLender
from sandward.handlers.resetting import FileResetter
from sandward.wire.endpoint import Endpoint
from sandward.wire.home import GATEWAY_URL_FILE, TOKEN_FILE, config_file, sandward_home
from sandward.wire.logs import start_logging
from sandward.wire.telemetry import Providers
from sandward.wire.text import visible

# A start makes little garbage, and each collection would walk all that it has imported.
_OBJECTS_OF_A_START = 200_000


def serve(arguments: Namespace) -> None:
    if sys.platform != "linux":
        raise FailedPreconditionError("the master needs Linux")
    if arguments.e2b:
        if arguments.only:
            arguments.parser.error("--e2b needs the master, so not --only")
        os.environ["SANDWARD_E2B_LISTEN"], arguments.gateway = arguments.e2b, True
    start_logging()
    gc.set_threshold(_OBJECTS_OF_A_START)
    asyncio.run(
        _serve(sandward_home(), config_file(arguments.config), bool(arguments.only), arguments.gateway)
    )


async def _serve(home: Path, config_path: Path | None, only_escalation: bool, with_gateway: bool) -> None:
    from master_service.adapter.service.wiring import running_service

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        addresses, telemetry = await stack.enter_async_context(
            running_service(home, config_path, _built_ins, only_escalation=only_escalation)
        )
        if with_gateway:
            master = Endpoint(addresses[0])
            urls = await stack.enter_async_context(configured_gateway(config_path, master, master, telemetry))
        if not only_escalation:
            _note_gateway(stack, home / GATEWAY_URL_FILE, urls[0] if with_gateway else "")
        print(f"Sandward is serving {visible(str(home))} on {', '.join(addresses)}")
        if not only_escalation:
            print(f"Try it:\n  {_grpcurl_line(home, addresses[0])}")
        if with_gateway:
            print(banner(*urls))
        sys.stdout.flush()
        await stopping.wait()


def _note_gateway(stack: contextlib.AsyncExitStack, file: Path, url: str) -> None:
    """For `sign-in`. A full disk is no reason not to serve."""
    file.unlink(missing_ok=True)
    if url:
        stack.callback(file.unlink, missing_ok=True)
        with contextlib.suppress(OSError):
            file.write_text(url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:"))


def _built_ins(telemetry: Providers) -> Callable[..., Agent]:
    return functools.partial(_built_in_agent, telemetry)


def _built_in_agent(
    telemetry: Providers, settings: Mapping[str, Any], master: str, key_of: Callable[[str], str]
) -> Agent:
    if settings["kind"] == "command":
        return CommandAgent(settings, master, key_of)
    if settings["kind"] == "lease":
        return LeaseLender(master, key_of)
    if settings["kind"] == "reset":
        return FileResetter(master, key_of)
    from sandward.handlers.model.agent import ModelAgent  # Its package is an extra.

    return ModelAgent(settings, master, key_of, telemetry)


def _grpcurl_line(home: Path, address: str) -> str:
    """It names where the token is, so that the token itself stays out of logs."""
    variable = next(filter(os.environ.get, ("SANDWARD_API_TOKEN", "APP_API_TOKEN")), None)
    token = f"${variable}" if variable else f"$(cat {shlex.quote(str(home / TOKEN_FILE))})"
    grpcurl = shlex.quote(shutil.which("grpcurl") or "grpcurl")  # `make run` has it on a PATH of its own.
    return (
        f'{grpcurl} -plaintext -H "authorization: Bearer {token}" -d \'{{"chat_id": "hello"}}\' '
        f"{address} sandward.master.v1.SandboxService/CreateSandbox"
    )
