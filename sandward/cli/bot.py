"""bot."""

import asyncio
import contextlib
import importlib
import signal
from argparse import Namespace

from sandward.bots.bot import Bot
from sandward.bots.config import BotConfig, load_config, secret
from sandward.bots.metrics import Metrics
from sandward.bots.platform import Platform, PlatformError
from sandward.bots.store import Store
from sandward.bots.workers import persist
from sandward.client import AsyncClient, PermissionDeniedError, UnauthenticatedError, UnavailableError
from sandward.wire.errors import Refusal, field_refusal
from sandward.wire.home import sandward_home
from sandward.wire.logs import start_logging
from sandward.wire.telemetry import providers
from sandward.wire.text import visible
from sandward.wire.tokens import AS_SERVICE

_TOKEN, _SERVICE_KEY, _OPERATOR_KEY = (
    "SANDWARD_BOT_TOKEN",
    "SANDWARD_BOT_SERVICE_KEY",
    "SANDWARD_BOT_OPERATOR_KEY",
)


def bot(arguments: Namespace) -> None:
    name = arguments.platform
    # First, so that a missing extra is named before anyone has written a config for it.
    platform_class = getattr(importlib.import_module(f"sandward.bots.{name}"), name.title())
    config = load_config(name, arguments.config or sandward_home() / f"{name}.yaml")
    keys = {each: secret(each) for each in (_SERVICE_KEY, _OPERATOR_KEY)[: 2 if config.operators else 1]}
    if keys[_SERVICE_KEY] == keys.get(_OPERATOR_KEY):
        raise field_refusal(_OPERATOR_KEY, "must be another key than the one that acts for users")
    token = secret(_TOKEN)
    start_logging()
    platform = platform_class(config, token)
    with (
        contextlib.closing(Store(sandward_home() / "bots" / f"{config.name}.db")) as store,
        providers("sandward-bot", config.metrics_listen) as telemetry,
    ):
        metrics = Metrics(telemetry.meters.get_meter("sandward"), name)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                asyncio.run(_run(config, platform, store, metrics, keys))
        except* Refusal as refusals:
            raise refusals.exceptions[0] from None


async def _run(
    config: BotConfig, platform: Platform, store: Store, metrics: Metrics, keys: dict[str, str]
) -> None:
    running = asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    async with contextlib.AsyncExitStack() as stack:
        clients = {}
        for variable, key in keys.items():
            # Narrowed so, a key that lacks the service role is refused at once.
            token = AS_SERVICE + key.removeprefix(AS_SERVICE) if variable == _SERVICE_KEY else key
            # A bot waits for ever, and lists what is open after each outage, so no cursor outlives one.
            client = AsyncClient(config.gateway, token, reconnect_timeout=0)
            clients[variable] = await stack.enter_async_context(client)
            try:
                with contextlib.suppress(UnavailableError):  # Messages are kept until it is there.
                    await clients[variable].list_tasks(states=["init"])
            except (UnauthenticatedError, PermissionDeniedError) as error:
                raise field_refusal(variable, str(error)) from None
        await stack.enter_async_context(platform.connected())
        try:
            account = await persist("signing in", platform.account, _is_refused)
        except PlatformError as error:
            raise field_refusal(_TOKEN, f"was refused: {error}") from None
        store.bind(account)
        async with asyncio.TaskGroup() as group:
            service, operator = clients[_SERVICE_KEY], clients.get(_OPERATOR_KEY)
            await Bot(config, platform, store, service, operator, metrics, group).start()
            print(f"Bot {visible(account)} is running, through {visible(config.gateway)}", flush=True)


def _is_refused(error: Exception, failures: int) -> bool:
    return isinstance(error, PlatformError) and (error.final or error.status == 401)
