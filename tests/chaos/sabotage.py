"""Ways to break the product on purpose, each of which one check must notice.

Each patch is given a function of the product, and gives its broken replacement: see `patched_source`.
tests/unit/test_sabotage.py fails as soon as a name that one of them uses has gone.
"""

from collections.abc import Callable
from typing import NamedTuple

from tests.chaos import faults
from tests.chaos.schedule import Strike


class Sabotage(NamedTuple):
    check: str
    name: str
    patch: Callable
    # The faults without which it would not show.
    strikes: tuple = ()
    variables: tuple = ()


def only_recording_it(_):
    from master_service.domain.sandbox import State

    async def delete(self, sandbox, reason, **options):
        if sandbox.state not in (State.DELETING, State.FAILED):
            await self._enter(sandbox, State.DELETING, reason)
        await self._enter(sandbox, State.DELETED)

    return delete


def doing_nothing(_):
    async def nothing(*arguments):
        pass

    return nothing


def renaming_it_first(original):
    import contextlib
    import os

    from master_service.adapter.runtime.docker.runtime import Rejected, _name

    async def stop(self, sandbox_id):
        name = _name(sandbox_id)
        with contextlib.suppress(Rejected):
            await self._engine.call(lambda api: (api.stop(name), api.rename(name, os.urandom(8).hex())))
        await original(self, sandbox_id)

    return stop


def mounting_twice(original):
    import os
    from pathlib import Path

    def mount(source_fd, target):
        (kept := Path(target).parents[4] / os.urandom(8).hex()).mkdir()
        return original(source_fd, kept) and original(source_fd, target)

    return mount


def only_answering(original):
    import dataclasses

    async def renew(self, caller, chat_id, lease_id, ttl):
        for lease in await self.active(caller, chat_id):
            if lease.id == lease_id:
                return dataclasses.replace(lease, expire_time=self.clock() + (ttl or lease.ttl))
        return await original(self, caller, chat_id, lease_id, ttl)

    return renew


def always_approving(original):
    import dataclasses

    from master_service.domain.tickets import TicketState

    def signed(self, ticket):
        return original(self, dataclasses.replace(ticket, state=TicketState.APPROVED))

    return signed


def forgetting_requests(original):
    def submit(self, *arguments, **options):
        self._requests.clear()
        return original(self, *arguments, **options)

    return submit


def restoring_nothing(original):
    def carry_out(history, restoration, intent):
        restoration.run = list
        return original(history, restoration, intent)

    return carry_out


def crashing(_):
    async def crash(*arguments):
        raise ZeroDivisionError

    return crash


def sharing_a_lock(original):
    import asyncio

    shared = asyncio.Lock()

    def initialize(self, *arguments):
        original(self, *arguments)
        self._lock = shared

    return initialize


SABOTAGE = {
    "a deleted sandbox runs on": Sabotage(
        "one_live_sandbox",
        "master_service.usecase.supervision.supervisor:Supervisor.delete",
        only_recording_it,
        # Or it may be removed as an orphan before its chat has another.
        variables=(("SANDWARD_RECONCILE_INTERVAL", "1h"),),
    ),
    "a process is left": Sabotage(
        "no_orphan", "master_service.adapter.egress.proxies:Proxies.stop", doing_nothing
    ),
    "a container is left": Sabotage(
        "no_orphan", "master_service.adapter.runtime.docker.runtime:DockerRuntime.stop", renaming_it_first
    ),
    "a mount is left": Sabotage(
        "no_orphan", "master_service.adapter.runtime.docker.id_mapping:_mount", mounting_twice
    ),
    "a renewal is not stored": Sabotage(
        "nothing_acknowledged_is_lost", "master_service.usecase.leases:Leases.renew", only_answering
    ),
    "a rejection approves": Sabotage(
        "nothing_held_runs_unapproved",
        "master_service.adapter.agents.link:GrpcAgentLink.signed",
        always_approving,
    ),
    "a repeat runs again": Sabotage(
        "nothing_runs_twice", "agent_service.actions.dispatcher:Dispatcher.submit", forgetting_requests
    ),
    "an undo writes nothing": Sabotage(
        "no_checkpoint_is_lost_or_wrong", "agent_service.checkpoints.undoing:_carry_out", restoring_nothing
    ),
    "a method crashes": Sabotage(
        "every_error_names_its_cause", "master_service.usecase.leases:Leases.active", crashing
    ),
    "all chats share one lock": Sabotage(
        "the_untouched_keep_working",
        "master_service.usecase.supervision.supervisor:Supervisor.__init__",
        sharing_a_lock,
        (Strike((faults.pause_busy_agent,), seconds=2),),
    ),
}
