"""Goes through what an agent does first, on parts that are then thrown away.

A forked agent copies each page of its parent's that it first touches, and that is most of what a start and a
first command cost. A rehearsal has them copied before anyone waits. It starts no process or thread, and
writes no file.
"""

import asyncio
from types import SimpleNamespace
from typing import Any

from agent_service.actions.action import Action, Kind, Work
from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.dispatcher import Dispatcher
from agent_service.actions.freezer import Freezer
from agent_service.actions.gatekeeper import Gatekeeper
from agent_service.approvals.outbox import Outbox
from agent_service.approvals.provenance import Provenance
from agent_service.confine.hidden import Hidden
from agent_service.gate.bash.scope import fresh_scope
from agent_service.gate.judge import Judge
from agent_service.processes.launch import launch_for
from agent_service.rpc.access import Access
from agent_service.rpc.follow import follow
from sandward.agent.v1.action_pb2 import Result
from sandward.agent.v1.agent_pb2 import ExecuteRequest, Output
from sandward.agent.v1.control_pb2 import PullEventsRequest, SyncRequest
from sandward.policy.v1.scope_pb2 import SCOPE_EXECUTE
from sandward.wire.boot import BASE_ENVIRONMENT, Boot
from sandward.wire.tokens import token_hash

_TOKEN = "rehearsal"
_YEAR_3000 = 32_503_680_000


class _Pretence(Work):
    """Is judged as a command is, and does nothing."""

    kind, summary = Kind.KIND_COMMAND, "echo a; ls"

    def submit_to(self, judge: Judge) -> None:
        judge.script(self.summary, fresh_scope(BASE_ENVIRONMENT), "")

    async def perform(self, action: Action) -> Result:
        action.output.append(Output.STREAM_STDOUT, b"a")
        return Result(outcome=Result.OUTCOME_EXITED)


def rehearse() -> None:
    # Not asyncio.run, which changes the handler of SIGINT.
    loop = asyncio.new_event_loop()
    loop.run_until_complete(_take_a_command(Boot.from_line(Boot("").to_line())))
    loop.close()


async def _take_a_command(boot: Boot) -> None:
    async def write(event: object) -> None:
        pass

    context: Any = SimpleNamespace(
        invocation_metadata=lambda: [("authorization", f"Bearer {_TOKEN}")], write=write
    )
    access, outbox = Access(), Outbox(boot.settings.audit_buffer_bytes)
    checkpointer = Checkpointer(Hidden(), list)
    gatekeeper = Gatekeeper(outbox, Provenance(None), checkpointer, 0)
    dispatcher = Dispatcher(boot.settings, gatekeeper, outbox, checkpointer, Freezer())
    leases = SyncRequest().leases
    leases.add(token_hash=token_hash(_TOKEN), scopes=[SCOPE_EXECUTE]).expire_time.FromSeconds(_YEAR_3000)
    access.replace("", "", leases)
    request = ExecuteRequest(script=_Pretence.summary)
    async with access.hold(context, "", SCOPE_EXECUTE) as lease_id:
        launch_for(request, BASE_ENVIRONMENT, None)
        await follow(dispatcher.submit(_Pretence, lease_id, request), 0, context)
    (await outbox.pull(PullEventsRequest())).SerializeToString()
