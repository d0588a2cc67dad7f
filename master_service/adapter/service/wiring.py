"""Puts the master together, and serves it beside escalation. This is where each port meets its adapter."""

import asyncio
import contextlib
import functools
import gc
import resource
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from google.protobuf.descriptor import ServiceDescriptor

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.egress.proxies import Proxies
from master_service.adapter.grpc.activity import ActivityServicer
from master_service.adapter.grpc.approvals import ApprovalServicer
from master_service.adapter.grpc.artifacts import ArtifactServicer
from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.chats import ChatServicer
from master_service.adapter.grpc.checkpoints import CheckpointServicer
from master_service.adapter.grpc.images import ImageServicer
from master_service.adapter.grpc.keys import KeyServicer
from master_service.adapter.grpc.policies import PolicyServicer
from master_service.adapter.grpc.sandboxes import SandboxServicer
from master_service.adapter.grpc.sessions import SessionServicer
from master_service.adapter.grpc.workspaces import WorkspaceServicer
from master_service.adapter.host import state_folder
from master_service.adapter.host.paths import LocalPaths
from master_service.adapter.host.sockets import socket_address
from master_service.adapter.runtime.backends import build_runtimes, local_among
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from master_service.adapter.runtime.setup import HostSetup
from master_service.adapter.service import health
from master_service.adapter.service.common import MASTER_SOCKET, Common
from master_service.adapter.service.escalation import BuiltIns, build_escalation
from master_service.adapter.service.jobs import Jobs
from master_service.adapter.service.listeners import listen
from master_service.adapter.service.upkeep import Upkeep
from master_service.adapter.settings.config import Config, host_setup, load_config
from master_service.adapter.telemetry.interceptors import tracing_interceptors
from master_service.adapter.telemetry.measured import measured_runtime
from master_service.adapter.telemetry.recorder import Recorder
from master_service.adapter.volumes.history.remote import open_bucket
from master_service.adapter.volumes.images.folders import FOLDER as IMAGES_FOLDER
from master_service.adapter.volumes.images.store import StoredImages
from master_service.adapter.volumes.local import LocalVolumes
from master_service.adapter.volumes.reserve import Reserve
from master_service.domain.sandbox import Lifetimes
from master_service.domain.tokens import TokenMint
from master_service.repository.activity import SqlActivityStore
from master_service.repository.artifacts import SqlArtifactStore
from master_service.repository.census import Census
from master_service.repository.chat_directory import SqlChatDirectory
from master_service.repository.chats import SqlChatStore
from master_service.repository.database import Database
from master_service.repository.erasures import SqlErasureStore
from master_service.repository.keys import SqlKeyStore
from master_service.repository.ledger import SqlLedger
from master_service.repository.replicas import Alone, PostgresReplicas
from master_service.repository.sandboxes import SqlSandboxStore
from master_service.repository.spares import SqlSpareStore
from master_service.usecase.admission import Admission
from master_service.usecase.approvals import Approvals
from master_service.usecase.artifacts import Artifacts
from master_service.usecase.authentication import Authenticator
from master_service.usecase.background import TaskOwner
from master_service.usecase.changes import Changes
from master_service.usecase.checkpoints import Checkpoints
from master_service.usecase.erasing import Erasing
from master_service.usecase.escalation.tasks import Tasks
from master_service.usecase.forks import Forks
from master_service.usecase.images import Images
from master_service.usecase.inspection import Inspection
from master_service.usecase.keyless import Keyless
from master_service.usecase.keys import Keys
from master_service.usecase.leases import Leases
from master_service.usecase.pools import Pools
from master_service.usecase.ports.runtime import Runtime
from master_service.usecase.ports.stores import Replicas
from master_service.usecase.reconciler import Reconciler
from master_service.usecase.sandboxes import Sandboxes
from master_service.usecase.sessions import Sessions
from master_service.usecase.supervision.backends import Backends
from master_service.usecase.supervision.events import EventCollector
from master_service.usecase.supervision.parts import Parts
from master_service.usecase.supervision.supervisor import Supervisors
from master_service.usecase.workspaces import Workspaces
from sandward.agent.v1.control_pb2 import Retention
from sandward.escalation.v1 import escalation_pb2
from sandward.master.v1 import (
    activity_pb2,
    approval_pb2,
    artifact_pb2,
    backend_pb2,
    chat_pb2,
    checkpoint_pb2,
    image_pb2,
    key_pb2,
    sandbox_pb2,
    session_pb2,
    workspace_pb2,
)
from sandward.wire.errors import Reason, Refusal
from sandward.wire.home import ADDRESS_FILE, ESCALATION_ADDRESS_FILE
from sandward.wire.serving import build_server
from sandward.wire.telemetry import Providers, providers

_SHUTDOWN_GRACE_SECONDS = 2
_YOUNG_OBJECTS = 20_000


@contextlib.asynccontextmanager
async def running_service(
    home: Path,
    config_path: Path | None,
    built_ins: Callable[[Providers], BuiltIns],
    *,
    only_escalation: bool = False,
) -> AsyncIterator[tuple[list[str], Providers]]:
    """Serve while the body runs, giving it the addresses and the telemetry. Sandboxes go on afterwards."""
    config = load_config(config_path)
    # Each sandbox takes a few descriptors.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))

    async with contextlib.AsyncExitStack() as stack:
        # Of several escalation workers on one home, the first has the socket.
        role = "escalation" if only_escalation else "master"
        is_first = stack.enter_context(state_folder.claim(home, role))
        if not is_first and not only_escalation:
            raise Refusal(Reason.WRONG_STATE, f"another master is serving {home}")
        reserve = Reserve(home)
        if not only_escalation:
            reserve.ready_for_a_start()
        secrets = state_folder.load_secrets(home)
        url = config.database_url and config.database_url.get_secret_value()
        database = stack.enter_context(contextlib.closing(Database(url or home / "master.db", reserve)))
        installation, mint = await reserve.insist(database.open), TokenMint(secrets.signing_key)
        # Before the first key is installed, which would revoke the one that the other masters have.
        replicas = Alone() if only_escalation else await _join(database, config, mint, stack)
        authenticator = Authenticator(SqlKeyStore(database), config.domain_tenants(), time.time)
        await reserve.insist(lambda: authenticator.install_first(secrets.api_token))
        # Closed in a thread: its last export reads the gauges, on this loop.
        exporting = contextlib.ExitStack()
        stack.push_async_callback(asyncio.to_thread, exporting.close)
        telemetry = exporting.enter_context(providers(f"sandward-{role}", config.metrics_listen))
        common = Common(home, config, database, mint, authenticator, Recorder(telemetry), stack, Jobs(stack))

        escalation = await build_escalation(common, built_ins(telemetry))
        servicers: dict[ServiceDescriptor, object] = {
            escalation_pb2.DESCRIPTOR.services_by_name["EscalationService"]: escalation
        }
        if not only_escalation:
            servicers |= await _master(common, installation, config_path, replicas, escalation.tasks)
        status = health.Health(database, common.jobs, (each.full_name for each in servicers))
        server = await build_server(servicers, tracing_interceptors(telemetry.tracers), status.servicer)
        await common.jobs.repeat("health", status.look, health.INTERVAL_SECONDS)
        socket = home / ("escalation.sock" if only_escalation else MASTER_SOCKET)
        addresses = listen(
            server, config, socket_address(home, socket) if is_first else None, only_escalation
        )
        await server.start()
        stack.push_async_callback(server.stop, _SHUTDOWN_GRACE_SECONDS)
        # Started last and so stopped first: the built-in agents call this server.
        await common.jobs.start("tasks", escalation.tasks.worker.run)
        if is_first:
            address_file = home / (ESCALATION_ADDRESS_FILE if only_escalation else ADDRESS_FILE)
            await reserve.insist(
                lambda: asyncio.to_thread(state_folder.write_private, address_file, addresses[0])
            )
            stack.callback(address_file.unlink, missing_ok=True)
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.freeze()  # Else every full collection would walk all that was imported.
        yield addresses, telemetry


async def _master(
    common: Common, installation: str, config_path: Path | None, replicas: Replicas, tasks: Tasks
) -> dict[ServiceDescriptor, object]:
    config, mint, clock = common.config, common.mint, time.time
    callers, keys = Callers(common.authenticator), common.authenticator.store
    store, ledger = (
        SqlSandboxStore(common.database),
        SqlLedger(common.database, common.recorder.ticket_closed),
    )
    setup, tenants = host_setup(common.home, config_path, config), config.domain_tenants()
    storage = config.storage
    retention = Retention(
        count=storage.checkpoint_count, bytes=storage.checkpoint_bytes, min_free_bytes=storage.min_free_bytes
    )
    agents = await common.stack.enter_async_context(contextlib.aclosing(GrpcAgentLink(mint, retention)))
    recorder, (backends, volumes) = common.recorder, await _backends(common, installation, setup, agents)
    runtimes = [measured_runtime(each, recorder) for each in backends]
    proxies = Proxies(common.home, setup.parent_proxy, agents)
    parts = Parts(
        store,
        Backends(runtimes, volumes, proxies, agents, mint),
        volumes,
        agents,
        EventCollector(ledger, agents, proxies, clock, config.ticket_ttl, recorder),
        mint,
        clock,
        recorder,
        replicas,
        await common.stack.enter_async_context(TaskOwner()),
        has_remote_store=bool(storage.remote),
    )
    supervisors, chats = Supervisors(parts), SqlChatStore(common.database)
    leases = Leases(store, supervisors, mint, Lifetimes(**config.leases.model_dump()), clock)
    (common.home / IMAGES_FOLDER).mkdir(exist_ok=True)  # So that one command backs up any state folder.
    images = StoredImages(common.home, storage.min_free_bytes, setup.parent_proxy, volumes.history)
    admission = Admission(tenants, runtimes, LocalPaths(), setup.private_paths, images.find)
    changes = Changes(chats, volumes.stages, ledger, supervisors, leases, clock, config.ticket_ttl)
    spares = SqlSpareStore(common.database, replicas)
    pools = Pools(spares, admission, parts)
    sandboxes = Sandboxes(store, admission, changes, pools, supervisors, leases, clock, volumes, recorder)
    workspaces = Workspaces(chats, volumes, supervisors, clock, config.storage.idle_ttl)
    checkpoints = Checkpoints(chats, ledger, supervisors, leases)
    forks = Forks(checkpoints, sandboxes, workspaces)
    artifacts = Artifacts(SqlArtifactStore(common.database), keys, checkpoints, leases, parts)
    reconciler = Reconciler(supervisors, spares, keys)
    approvals = Approvals(ledger, store, agents, proxies, changes, supervisors, clock, tenants)
    directory, erasures = SqlChatDirectory(common.database), SqlErasureStore(common.database)
    of_tasks = (tasks.erase_chat, functools.partial(tasks.erase_logged, ()))
    erasing = Erasing(erasures, directory, ledger, supervisors, workspaces, artifacts, *of_tasks)
    census = Census(common.database, tenants)
    recorder.gauge("sandward.sandboxes.active", "", census.live_sandboxes)
    recorder.gauge("sandward.ticket.oldest_age", "s", lambda: census.oldest_ticket_age(clock()))

    upkeep = Upkeep(
        supervisors,
        reconciler,
        pools,
        workspaces,
        erasing,
        approvals,
        artifacts,
        images,
        chats,
        volumes,
        agents,
    )
    await upkeep.start(common)
    return {
        sandbox_pb2.DESCRIPTOR.services_by_name["SandboxService"]: SandboxServicer(
            callers,
            sandboxes,
            forks,
            leases,
            Keyless(leases, keys),
            Inspection(tasks.get, sandboxes, checkpoints),
            reconciler,
            store,
            agents.tls_of,
            clock,
        ),
        workspace_pb2.DESCRIPTOR.services_by_name["WorkspaceService"]: WorkspaceServicer(
            callers, workspaces, changes
        ),
        checkpoint_pb2.DESCRIPTOR.services_by_name["CheckpointService"]: CheckpointServicer(
            callers, checkpoints
        ),
        chat_pb2.DESCRIPTOR.services_by_name["ChatService"]: ChatServicer(callers, directory, erasing, clock),
        artifact_pb2.DESCRIPTOR.services_by_name["ArtifactService"]: ArtifactServicer(callers, artifacts),
        image_pb2.DESCRIPTOR.services_by_name["ImageService"]: ImageServicer(
            callers, Images(images, admission, checkpoints)
        ),
        backend_pb2.DESCRIPTOR.services_by_name["PolicyService"]: PolicyServicer(callers, admission),
        key_pb2.DESCRIPTOR.services_by_name["KeyService"]: KeyServicer(
            callers, Keys(keys, tenants, reconciler, clock)
        ),
        session_pb2.DESCRIPTOR.services_by_name["SessionService"]: SessionServicer(
            Sessions(common.authenticator)
        ),
        activity_pb2.DESCRIPTOR.services_by_name["ActivityService"]: ActivityServicer(
            callers, SqlActivityStore(common.database), clock
        ),
        approval_pb2.DESCRIPTOR.services_by_name["ApprovalService"]: ApprovalServicer(
            callers, approvals, ledger
        ),
    }


async def _join(
    database: Database, config: Config, mint: TokenMint, stack: contextlib.AsyncExitStack
) -> Replicas:
    if not database.can_be_shared:
        return Alone()
    local = local_among(config.backends or ["process"])
    replicas = stack.enter_context(
        contextlib.closing(PostgresReplicas(database, mint.fingerprint, list(local)))
    )
    await replicas.look()
    return replicas


async def _backends(
    common: Common, installation: str, setup: HostSetup, agents: GrpcAgentLink
) -> tuple[list[Runtime], LocalVolumes]:
    runtimes, config = build_runtimes(common.home, installation, setup), common.config
    bucket = open_bucket(config.storage.remote) if config.storage.remote else None
    local = (common.home, config.storage.min_free_bytes, agents, bucket)
    if "kubernetes" not in (config.backends or ()):
        return runtimes, LocalVolumes(*local)
    # Its package is an extra.
    from master_service.adapter.runtime.kubernetes.cluster import Cluster
    from master_service.adapter.runtime.kubernetes.runtime import KubernetesRuntime
    from master_service.adapter.volumes.claims import ClusterVolumes

    settings = config.kubernetes or KubernetesConfig()
    cluster = await common.stack.enter_async_context(Cluster.connected(settings))
    runtime = KubernetesRuntime(cluster, installation, settings, setup)
    await common.jobs.start("pods", runtime.pods.run)
    return [*runtimes, runtime], ClusterVolumes(
        *local, cluster, installation, settings, config.storage.checkpoint_bytes
    )
