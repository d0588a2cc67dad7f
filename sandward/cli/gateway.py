"""gateway."""

import asyncio
import contextlib
import os
import signal
from argparse import Namespace
from pathlib import Path

from sandward.client.discovery import find_master
from sandward.wire.endpoint import Endpoint
from sandward.wire.home import config_file
from sandward.wire.logs import start_logging


def gateway(arguments: Namespace) -> None:
    start_logging()
    if arguments.listen:
        os.environ["SANDWARD_GATEWAY_LISTEN"] = arguments.listen
    asyncio.run(_serve(config_file(arguments.config)))


async def _serve(config_path: Path | None) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    master, apart = find_master(), os.environ.get("SANDWARD_ESCALATION_ADDRESS")
    async with configured_gateway(config_path, master, find_master(apart) if apart else master) as url:
        print(f"The gateway is on {url}", flush=True)
        await stopping.wait()


def configured_gateway(
    config_path: Path | None, master: Endpoint, escalation: Endpoint
) -> contextlib.AbstractAsyncContextManager[str]:
    from master_service.adapter.settings.config import load_config
    from sandward.gateway.server import running_gateway

    config = load_config(config_path)
    tls_files = (config.tls.certificate, config.tls.key) if config.tls else None
    return running_gateway(config.gateway_listen, master, escalation, tls_files)
