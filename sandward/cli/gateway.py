"""gateway."""

import asyncio
import contextlib
import os
import signal
from argparse import Namespace
from collections.abc import AsyncIterator
from pathlib import Path

from sandward.client.discovery import find_master
from sandward.wire.endpoint import Endpoint
from sandward.wire.home import config_file
from sandward.wire.logs import start_logging
from sandward.wire.telemetry import Providers, providers


def gateway(arguments: Namespace) -> None:
    start_logging()
    if arguments.listen:
        os.environ["SANDWARD_GATEWAY_LISTEN"] = arguments.listen
    if arguments.e2b:
        os.environ["SANDWARD_E2B_LISTEN"] = arguments.e2b
    asyncio.run(_serve(config_file(arguments.config)))


async def _serve(config_path: Path | None) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    master, apart = find_master(), os.environ.get("SANDWARD_ESCALATION_ADDRESS")
    async with configured_gateway(config_path, master, find_master(apart) if apart else master) as urls:
        print(banner(*urls), flush=True)
        await stopping.wait()


@contextlib.asynccontextmanager
async def configured_gateway(
    config_path: Path | None, master: Endpoint, escalation: Endpoint, telemetry: Providers | None = None
) -> AsyncIterator[tuple[str, str | None]]:
    """`telemetry` is that of a master in the same process."""
    from master_service.adapter.settings.config import load_config
    from sandward.gateway.metrics import GatewayMetrics
    from sandward.gateway.server import running_e2b_endpoint, running_gateway

    config = load_config(config_path)
    tls_files = (config.tls.certificate, config.tls.key) if config.tls else None
    async with contextlib.AsyncExitStack() as stack:
        telemetry = telemetry or stack.enter_context(
            providers("sandward-gateway", config.gateway_metrics_listen, "gateway_metrics_listen")
        )
        metrics, e2b_url = GatewayMetrics(telemetry.meters), None
        url = await stack.enter_async_context(
            running_gateway(config.gateway_listen, master, escalation, tls_files, metrics)
        )
        if config.e2b_listen:
            e2b_url = await stack.enter_async_context(
                running_e2b_endpoint(config.e2b_listen, master, config.e2b_domain, tls_files, metrics)
            )
        yield url, e2b_url


def banner(url: str, e2b_url: str | None) -> str:
    lines = [f"The gateway is on {url}"]
    if e2b_url:
        lines += [
            f"E2B's protocol is on {e2b_url}",
            f"  export E2B_API_URL={e2b_url} E2B_SANDBOX_URL={e2b_url}",
            "  export E2B_API_KEY=$(sandward keys create e2b --e2b)",
        ]
    return "\n".join(
        [*lines, f"Its web console is on {url}/console/, and `sandward sign-in` gives a link to it"]
    )
