"""`limits.disk` for a sandbox that has no master, and so no supervisor."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Iterator

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.host.handle import exit_of
from master_service.adapter.volumes.local import LocalVolumes
from master_service.domain.sandbox import Placement
from master_service.domain.tickets import Cursor
from master_service.domain.tokens import TokenMint
from master_service.usecase.background import TaskOwner
from master_service.usecase.supervision.backends import Backends
from master_service.usecase.supervision.disk_limit import DiskLimit
from sandward.wire.errors import Reason, Refusal


@contextlib.contextmanager
def held_to_disk_limit(
    backends: Backends, volumes: LocalVolumes, mint: TokenMint, placement: Placement, address: str
) -> Iterator[None]:
    """On a thread, as the caller's own waits for the command. A breach is raised when the body has ended."""
    breaches, (finished, finish) = [], os.pipe()

    async def enforce(link: GrpcAgentLink) -> None:
        try:
            breaches.append(await DiskLimit(volumes, link, placement, address).breach())
        except Exception as error:
            breaches.append(f"limits.disk can't be enforced: {error!r}")
        with contextlib.suppress(Refusal):
            await link.pull(placement.id, address, Cursor(), seal=True)
        await backends.runtime(placement.backend).stop(placement.id)

    async def watch() -> None:
        async with contextlib.aclosing(GrpcAgentLink(mint)) as link, TaskOwner() as tasks:
            tasks.start(volumes.room.tell_of_growth)
            tasks.start(lambda: enforce(link))
            await exit_of(finished)

    (thread := threading.Thread(target=asyncio.run, args=[watch()])).start()
    try:
        yield
    finally:
        os.close(finish)
        thread.join()
        for breach in breaches:
            raise Refusal(Reason.NO_SPACE, f"the sandbox was stopped: {breach.partition(';')[0]}")
