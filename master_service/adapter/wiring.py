"""Puts the master together, and runs it."""

import asyncio
import contextlib
import logging
import resource
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from master_service.adapter import state_folder
from master_service.adapter.agent_link import GrpcAgentLink
from master_service.adapter.config import load_config
from master_service.adapter.grpc.approvals import ApprovalServicer
from master_service.adapter.grpc.keys import KeyServicer
from master_service.adapter.grpc.sandboxes import SandboxServicer
from master_service.adapter.host_paths import LocalPaths
from master_service.adapter.listeners import listen
from master_service.adapter.runtime.process.runtime import ProcessRuntime
from master_service.adapter.runtime.setup import host_setup
from master_service.domain.sandbox import Lifetimes
from master_service.domain.tokens import TokenMint
from master_service.repository.database import Database
from master_service.repository.keys import SqlKeyStore
from master_service.repository.ledger import SqlLedger
from master_service.repository.sandboxes import SqlSandboxStore
from master_service.usecase.admission import Admission
from master_service.usecase.approvals import Approvals
from master_service.usecase.keys import Keys
from master_service.usecase.leases import Leases
from master_service.usecase.lifecycle import Lifecycle
from master_service.usecase.ports import Clock
from master_service.usecase.reconciler import Reconciler
from master_service.usecase.sandboxes import Sandboxes
from master_service.usecase.witness import Witness
from sandward.master.v1 import approval_pb2, key_pb2, sandbox_pb2
from sandward.wire.home import ADDRESS_FILE
from sandward.wire.serving import build_server

_COLLECT_INTERVAL_SECONDS = 1
_STARTUP_RECONCILE_SECONDS = 5
_SHUTDOWN_GRACE_SECONDS = 2

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def running_master(
    home: Path, config_path: Path | None, clock: Clock = time.time
) -> AsyncIterator[list[str]]:
    """Serve while the body runs, giving it the addresses. Sandboxes go on afterwards."""
    config = load_config(config_path)
    # Each sandbox takes a few descriptors.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(state_folder.claim(home))
        secrets = state_folder.load_secrets(home)
        database = stack.enter_context(contextlib.closing(Database(home / "master.db")))
        installation = await database.open()
        store, key_store = SqlSandboxStore(database), SqlKeyStore(database)

        setup, tenants = host_setup(home, config_path, config), config.domain_tenants()
        runtimes = [ProcessRuntime(home, installation, setup)]
        mint = TokenMint(secrets.signing_key)
        agents = GrpcAgentLink(mint)
        stack.push_async_callback(agents.aclose)
        ledger = SqlLedger(database)
        approvals = Approvals(ledger, store, agents, clock)
        lifecycle = Lifecycle(
            store, runtimes, agents, Witness(ledger, agents, clock, config.ticket_ttl), mint, clock
        )
        stack.push_async_callback(lifecycle.close)
        leases = Leases(store, lifecycle, mint, Lifetimes(**config.leases.model_dump()), clock)
        admission = Admission(tenants, runtimes, LocalPaths(), setup.private_paths)
        sandboxes = Sandboxes(store, admission, lifecycle, leases, clock)
        reconciler = Reconciler(store, key_store, runtimes, lifecycle, clock)
        keys = Keys(key_store, tenants, reconciler, clock)
        await keys.install_first(secrets.api_token)

        server = await build_server(
            {
                sandbox_pb2.DESCRIPTOR.services_by_name["SandboxService"]: SandboxServicer(
                    keys, sandboxes, leases, reconciler, store, clock
                ),
                key_pb2.DESCRIPTOR.services_by_name["KeyService"]: KeyServicer(keys),
                approval_pb2.DESCRIPTOR.services_by_name["ApprovalService"]: ApprovalServicer(
                    keys, approvals, ledger
                ),
            }
        )
        addresses = listen(server, config, home)

        first_pass = asyncio.create_task(_logging_failure(reconciler.reconcile))
        for task in (
            first_pass,
            asyncio.create_task(_repeat(reconciler.reconcile, config.reconcile_interval)),
            asyncio.create_task(_repeat(reconciler.collect, _COLLECT_INTERVAL_SECONDS)),
            asyncio.create_task(_repeat(approvals.sweep, _COLLECT_INTERVAL_SECONDS)),
        ):
            stack.callback(task.cancel)
        # One hung sandbox must not keep the master from serving.
        await asyncio.wait([first_pass], timeout=_STARTUP_RECONCILE_SECONDS)

        await server.start()
        stack.push_async_callback(server.stop, _SHUTDOWN_GRACE_SECONDS)
        state_folder.write_private(home / ADDRESS_FILE, addresses[0])
        stack.callback((home / ADDRESS_FILE).unlink, missing_ok=True)
        yield addresses


async def _repeat(job: Callable[[], Awaitable[object]], interval: float) -> None:
    while True:
        await asyncio.sleep(interval)
        await _logging_failure(job)


async def _logging_failure(job: Callable[[], Awaitable[object]]) -> None:
    try:
        await job()
    except Exception:
        logger.exception("a background job failed, and will run again")
