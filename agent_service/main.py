"""Boots the agent: confines it, wires its parts and serves."""

import asyncio
import contextlib
import ctypes
import logging
import os
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import grpc

from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.dispatcher import Dispatcher
from agent_service.actions.freezer import Freezer
from agent_service.actions.gatekeeper import Gatekeeper
from agent_service.actions.workspace import workspace
from agent_service.approvals.outbox import Outbox
from agent_service.approvals.provenance import Provenance
from agent_service.confine import libc
from agent_service.confine.hidden import Hidden, open_for_image, open_store
from agent_service.confine.own_libraries import load_no_others
from agent_service.confine.passages import passages
from agent_service.confine.privileges import drop_privileges
from agent_service.confine.seccomp import RLIMIT_LOCKS, install_filter
from agent_service.files.paths import mount_points
from agent_service.network.namespace import open_low_ports
from agent_service.network.ports import Ports
from agent_service.processes.fork_spawn import ForkSpawn
from agent_service.processes.lineage import Lineage
from agent_service.processes.memory import MemoryGuard, memory_guard
from agent_service.processes.posix_spawn import PosixSpawn
from agent_service.processes.spawner import Spawner, open_child_signals
from agent_service.reports.reporter import Reporter
from agent_service.rpc.access import Access
from agent_service.rpc.commands import AgentServicer
from agent_service.rpc.control import ControlServicer
from agent_service.rpc.files import FileServicer
from agent_service.rpc.interpreter import InterpreterServicer
from agent_service.startup.pod import settle_in_pod
from agent_service.startup.profile import Profile, workload_environment
from agent_service.tools.catalog import Catalog
from agent_service.work.entrypoint import Entrypoint
from agent_service.work.proposals import Proposals
from sandward.agent.v1 import agent_pb2, control_pb2, file_pb2, interpreter_pb2
from sandward.wire.accounts import Account
from sandward.wire.boot import (
    AGENT_PORT,
    BOOT_VARIABLE,
    EGRESS_FOLDER,
    EGRESS_LIST_NAME,
    READY_LINE,
    SOCKET_FOLDER,
    SOCKET_NAME,
    TLS_FILE,
    WORKSPACE,
    Boot,
)
from sandward.wire.errors import Refusal
from sandward.wire.serving import build_server

if TYPE_CHECKING:
    from agent_service.confine.notifications import Notifications
    from agent_service.processes.users import Users

_WORKER_THREADS = 4
_OVERLAY_MAGIC = 0x794C7630


def main(inner_user_fd: int | None = None) -> None:
    """A forked agent may be given a user namespace, to enter once it has set up its network."""
    line = os.environ.get(BOOT_VARIABLE) or sys.stdin.buffer.readline()
    if not line:
        # The launcher died before it had recorded this sandbox, so nobody could ever find it.
        sys.exit("no boot line on stdin")
    try:
        boot = Boot.from_line(line)
    except Refusal as refusal:
        sys.exit(str(refusal))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if boot.in_container:
        load_no_others()
    workspace.path = boot.workspace
    _prepare_network(boot)
    hidden = open_for_image(boot)
    if inner_user_fd:
        libc.call("setns", inner_user_fd, 0)
    _close_inherited(
        keep={boot.socket_folder_fd, boot.tether_fd, boot.proc_fd, boot.memory_events_fd, *hidden}
    )
    os.umask(0o022)
    socket_folder = boot.socket_folder_fd or (None if boot.tcp else os.open(SOCKET_FOLDER, os.O_PATH))
    listener = Path(TLS_FILE).read_bytes() if socket_folder is None else socket_folder
    memory, hidden = memory_guard(boot), hidden._replace(store=open_store(boot))
    if boot.in_pod:
        boot = settle_in_pod(boot)

    filter_key = int.from_bytes(os.urandom(8))
    drop_privileges(boot)
    if boot.in_container and not os.access(WORKSPACE, os.W_OK | os.X_OK, effective_ids=True):
        sys.exit(f"user {os.geteuid()} can't write the workspace: give it an owner other than root")
    mark = resource.RLIMIT_RSS if boot.guest else RLIMIT_LOCKS
    renames = bool(boot.writable_root_time) or (_is_overlay(WORKSPACE) and not boot.in_pod)
    notifications, users = _for_renames() if renames else None, _users(boot, hidden, filter_key)
    calls = install_filter(filter_key, mark, may_notify=not boot.guest, renames=renames, users=bool(users))
    if boot.writable_root_time:
        passages.keep_open(mount_points())
    child_signals = open_child_signals()
    with asyncio.Runner() as runner:
        if calls is not None and notifications:
            threading.Thread(target=notifications(calls, filter_key).answer_all, daemon=True).start()
        elif calls is not None:
            runner.get_loop().add_reader(calls, _answer_calls, calls, filter_key)
        runner.run(_serve(boot, listener, Lineage(filter_key, mark), child_signals, memory, hidden, users))


def _is_overlay(folder: str) -> bool:
    libc.call("statfs", folder.encode(), file_system := (ctypes.c_long * 32)())
    return bool(file_system[0] == _OVERLAY_MAGIC)


def _for_renames() -> "type[Notifications]":
    from agent_service.confine.notifications import Notifications

    return Notifications


def _users(boot: Boot, hidden: Hidden, filter_key: int) -> "Users | None":
    if not (boot.user and hidden.proc):
        return None
    from agent_service.processes.users import Users

    return Users(hidden.proc, filter_key, Account(*boot.user))


def _answer_calls(calls: int, filter_key: int) -> None:
    loop = asyncio.get_running_loop()
    try:
        from agent_service.confine.notifications import Notifications  # Few programs make such a call.
    except ImportError:  # The installation is gone, and no copy was kept. Callers now get ENOSYS.
        loop.remove_reader(calls)
        os.close(calls)
    else:
        loop.add_reader(calls, Notifications(calls, filter_key).serve)


def _prepare_network(boot: Boot) -> None:
    if boot.sysctl_fd:
        open_low_ports(boot.sysctl_fd)
    # gVisor has no nftables.
    if not boot.guest and os.path.exists(f"{EGRESS_FOLDER}/{EGRESS_LIST_NAME}"):
        from agent_service.network.redirection import redirect_listed  # Other sandboxes don't need it.

        redirect_listed()


def _close_inherited(keep: set[int | None]) -> None:
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd in keep:
            os.set_inheritable(fd, False)
        elif fd > 2:
            with contextlib.suppress(OSError):  # One is the listing's own, and already closed.
                os.close(fd)


def _reserve_threads() -> None:
    """A workload can take every process id that the limit leaves."""
    workers, all_started = ThreadPoolExecutor(_WORKER_THREADS), threading.Barrier(_WORKER_THREADS)
    for _ in range(_WORKER_THREADS):
        workers.submit(all_started.wait)
    asyncio.get_running_loop().set_default_executor(workers)


async def _serve(
    boot: Boot,
    listener: int | bytes,
    lineage: Lineage,
    child_signals: int,
    memory: MemoryGuard,
    hidden: Hidden,
    users: "Users | None",
) -> None:
    """`listener` is the folder for its socket, or else its key and certificate."""
    if boot.processes:
        _reserve_threads()
    memory.start()
    access = Access()
    outbox = Outbox(boot.settings.audit_buffer_bytes)
    checkpointer, freezer = Checkpointer(hidden, mount_points), Freezer()
    provenance = Provenance(hidden.store, guest=boot.guest)
    gatekeeper = Gatekeeper(outbox, provenance, checkpointer, boot.writable_root_time)
    dispatcher = Dispatcher(boot.settings, gatekeeper, outbox, checkpointer, freezer)
    start = (
        ForkSpawn(boot.processes) if boot.guest else PosixSpawn(lineage.newest, [*filter(None, hidden[1:])])
    )
    profile = Profile(workload_environment(boot))
    spawner = Spawner(start, lineage, child_signals, memory, profile.policy, freezer, users)
    ports = Ports(profile)
    catalog = Catalog(profile)
    reporter = Reporter(boot.settings)
    proposals = Proposals(spawner, profile, boot.settings, provenance, checkpointer)
    commands = AgentServicer(access, dispatcher, proposals, catalog, reporter, ports, profile)
    interpreter = InterpreterServicer(access, dispatcher, proposals)
    files = FileServicer(access, dispatcher, spawner, provenance)
    entrypoint = Entrypoint(profile, dispatcher, spawner, ports)
    control = ControlServicer(
        checkpointer,
        dispatcher,
        provenance,
        freezer,
        boot.control_token_hash,
        access,
        profile,
        entrypoint,
        gatekeeper,
        outbox,
        lineage,
    )
    server = await build_server(
        {
            agent_pb2.DESCRIPTOR.services_by_name["AgentService"]: commands,
            file_pb2.DESCRIPTOR.services_by_name["FileService"]: files,
            interpreter_pb2.DESCRIPTOR.services_by_name["InterpreterService"]: interpreter,
            control_pb2.DESCRIPTOR.services_by_name["ControlService"]: control,
        }
    )
    if isinstance(listener, bytes):
        server.add_secure_port(f"[::]:{AGENT_PORT}", grpc.ssl_server_credentials([(listener, listener)]))
    else:
        # Bound through the descriptor, the socket is in no place that the workload can reach.
        server.add_insecure_port(f"unix:/proc/self/fd/{listener}/{SOCKET_NAME}")
        os.close(listener)
    await server.start()
    if boot.tether_fd is not None:
        asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 0)
    os.write(sys.stdout.fileno(), READY_LINE)
    if hidden.sudo and users:
        from agent_service.processes.sudo_server import serve_sudo

        await serve_sudo(hidden.sudo, spawner, users)
    await asyncio.Event().wait()
