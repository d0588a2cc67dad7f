"""Run and Resume: calls that wait for a report, and go on waiting after a gateway's restart."""

import os
import time
from collections.abc import Awaitable, Callable

from sandward.agent.v1 import agent_pb2 as pb
from sandward.client import outages
from sandward.client.connection import Connection
from sandward.client.errors import UnavailableError
from sandward.wire.endpoint import INTERRUPTED

_DEFAULT_YIELD_SECONDS = 30
# A tool's own `yield_after` starts afresh with each repeat, so a proxy's timeout could cause them for ever.
_OVERDUE_SECONDS = 3600


async def run(agent: Connection, request: pb.RunRequest) -> pb.Report:
    command, patience = request.command, outages.with_agent(agent, request.chat_id)
    if agent.reconnect_timeout and not command.request_id:
        command.request_id = os.urandom(16).hex()

    async def is_known() -> bool:
        listing = pb.ListActionsRequest(chat_id=request.chat_id)
        pages = agent.pages("ListActions", listing, pb.ListActionsResponse)
        return command.request_id in [action.request_id async for page in pages for action in page.actions]

    # A sandbox that was restarted meanwhile has forgotten the request id, and would run the command twice.
    starts_nothing = command.tool.name == "resume"
    return await _report(agent, "Run", request, None if starts_nothing else lambda: patience.call(is_known))


async def resume(agent: Connection, request: pb.ResumeRequest) -> pb.Report:
    if agent.reconnect_timeout and not request.request_id:
        request.request_id = os.urandom(16).hex()
    return await _report(agent, "Resume", request)


async def _report(
    agent: Connection,
    method: str,
    request: pb.RunRequest | pb.ResumeRequest,
    may_repeat: Callable[[], Awaitable[bool]] | None = None,
) -> pb.Report:
    """If the call may have reached the sandbox agent, it is made again only if `may_repeat` says so."""
    given = request.HasField("yield_after")
    due = time.monotonic() + (request.yield_after.ToNanoseconds() / 1e9 if given else _DEFAULT_YIELD_SECONDS)
    may_have_arrived = False
    while True:
        try:
            return await agent.call(method, request, pb.Report)
        except UnavailableError as error:
            if time.monotonic() > due + _OVERDUE_SECONDS:
                raise
            await outages.with_agent(agent, request.chat_id).outlast(error)
            # With a reason, it is the gateway that could not look the sandbox agent up.
            may_have_arrived |= INTERRUPTED in error.metadata and not error.reason
            if may_have_arrived and may_repeat and not await may_repeat():
                raise
        request.yield_after.FromNanoseconds(round(max(0, due - time.monotonic()) * 1e9))
