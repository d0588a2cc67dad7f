"""Ways to break the product on purpose, each of which one check must notice."""

from typing import NamedTuple

from tests.chaos import faults
from tests.chaos.schedule import Strike


class Sabotage(NamedTuple):
    check: str
    path: str
    text: str
    replacement: str
    # The faults without which it would not show.
    strikes: tuple = ()
    variables: tuple = ()


SABOTAGE = {
    "a deleted sandbox runs on": Sabotage(
        "one_live_sandbox",
        "master_service/usecase/supervision/supervisor.py",
        "if may_have_run:\n"
        "            await self._end_agent(sandbox, address, reason, keep_files=keep_files)\n"
        "        await self._parts.backends.remove(sandbox.placement.backend, sandbox.id)\n"
        "        await self._enter(sandbox, State.DELETED)",
        "await self._enter(sandbox, State.DELETED)",
        # Or it may be removed as an orphan before its chat has another.
        variables=(("SANDWARD_RECONCILE_INTERVAL", "1h"),),
    ),
    "a process is left": Sabotage(
        "no_orphan",
        "master_service/adapter/egress/proxies.py",
        'await handle.kill(self._root / sandbox_id / "process")',
        "pass",
    ),
    "a container is left": Sabotage(
        "no_orphan",
        "master_service/adapter/runtime/docker/runtime.py",
        "api.remove_container(_name(sandbox_id), v=True, force=True)",
        "(api.stop(_name(sandbox_id)), api.rename(_name(sandbox_id), __import__('os').urandom(8).hex()))",
    ),
    "a mount is left": Sabotage(
        "no_orphan",
        "master_service/adapter/runtime/docker/id_mapping.py",
        "        yield _mount(source_fd, target)",
        "        (kept := target.parents[4] / os.urandom(8).hex()).mkdir()\n"
        "        yield _mount(source_fd, kept) and _mount(source_fd, target)",
    ),
    "a renewal is not stored": Sabotage(
        "nothing_acknowledged_is_lost",
        "master_service/usecase/leases.py",
        "await supervisor.publish(sandbox)\n            require_live",
        "require_live",
    ),
    "a rejection approves": Sabotage(
        "nothing_held_runs_unapproved",
        "master_service/adapter/agents/link.py",
        "approved=ticket.state == TicketState.APPROVED",
        "approved=True",
    ),
    "a repeat runs again": Sabotage(
        "nothing_runs_twice",
        "agent_service/actions/dispatcher.py",
        "self._requests[request_id] = action",
        "pass",
    ),
    "an undo writes nothing": Sabotage(
        "no_checkpoint_is_lost_or_wrong",
        "agent_service/checkpoints/undoing.py",
        "problems, before = restoration.run(), history.tree",
        "problems, before = [], history.tree",
    ),
    "a method crashes": Sabotage(
        "every_error_names_its_cause",
        "master_service/usecase/leases.py",
        "return [lease for lease in sandbox.leases if lease.is_active(self.clock())]",
        "return 1 / 0",
    ),
    "all chats share one lock": Sabotage(
        "the_untouched_keep_working",
        "master_service/usecase/supervision/supervisor.py",
        "self._lock = asyncio.Lock()",
        "self._lock = globals().setdefault('shared_lock', asyncio.Lock())",
        (Strike((faults.pause_busy_agent,), seconds=2),),
    ),
}
