"""Boots the agent: confines it, wires its parts and serves."""

import asyncio
import contextlib
import logging
import os
import sys

from agent_service.access import Access
from agent_service.confine.privileges import drop_privileges
from agent_service.confine.seccomp import install_filter
from agent_service.dispatcher import Dispatcher
from agent_service.entrypoint import Entrypoint
from agent_service.gatekeeper import Gatekeeper
from agent_service.outbox import Outbox
from agent_service.ports import Ports
from agent_service.processes.lineage import Lineage
from agent_service.processes.spawner import Spawner, open_child_signals
from agent_service.profile import Profile
from agent_service.proposals import Proposals
from agent_service.reports.reporter import Reporter
from agent_service.rpc.commands import AgentServicer
from agent_service.rpc.control import ControlServicer
from agent_service.rpc.files import FileServicer
from agent_service.tools.catalog import Catalog
from sandward.agent.v1 import agent_pb2, control_pb2, file_pb2
from sandward.wire.boot import READY_LINE, SOCKET_NAME, Boot
from sandward.wire.serving import build_server


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line:
        # The launcher died before it had recorded this sandbox, so nobody could ever find it.
        sys.exit("no boot line on stdin")
    boot = Boot.from_line(line)
    _close_inherited(keep={boot.socket_folder_fd, boot.tether_fd})
    os.umask(0o022)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

    limit_key = int.from_bytes(os.urandom(8))
    drop_privileges(boot.owner)
    install_filter(limit_key)
    asyncio.run(_serve(boot, Lineage(limit_key), open_child_signals()))


def _close_inherited(keep: set[int | None]) -> None:
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd in keep:
            os.set_inheritable(fd, False)
        elif fd > 2:
            with contextlib.suppress(OSError):  # One is the listing's own, and already closed.
                os.close(fd)


async def _serve(boot: Boot, lineage: Lineage, child_signals: int) -> None:
    access = Access()
    outbox = Outbox(boot.settings.audit_buffer_bytes)
    gatekeeper = Gatekeeper(outbox)
    dispatcher = Dispatcher(boot.settings, gatekeeper, outbox)
    spawner = Spawner(lineage, child_signals)
    profile = Profile()
    ports = Ports(profile)
    catalog = Catalog(profile)
    reporter = Reporter(boot.settings)
    commands = AgentServicer(
        access, dispatcher, Proposals(spawner, profile, boot.settings), catalog, reporter, ports
    )
    files = FileServicer(access, dispatcher, spawner)
    entrypoint = Entrypoint(profile, dispatcher, spawner, ports)
    control = ControlServicer(boot.control_token_hash, access, profile, entrypoint, gatekeeper, outbox)
    server = await build_server(
        {
            agent_pb2.DESCRIPTOR.services_by_name["AgentService"]: commands,
            file_pb2.DESCRIPTOR.services_by_name["FileService"]: files,
            control_pb2.DESCRIPTOR.services_by_name["ControlService"]: control,
        }
    )
    # Bound through the descriptor, the socket is in no mount that the workload can see.
    server.add_insecure_port(f"unix:/proc/self/fd/{boot.socket_folder_fd}/{SOCKET_NAME}")
    await server.start()
    os.close(boot.socket_folder_fd)
    if boot.tether_fd is not None:
        asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 0)
    os.write(sys.stdout.fileno(), READY_LINE)
    await asyncio.Event().wait()
