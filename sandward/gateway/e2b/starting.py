"""A template's start command. E2B keeps its process in a snapshot; here it runs in each new sandbox."""

import asyncio

from sandward.agent.v1.agent_pb2 import CompleteRequest, ListActionsRequest
from sandward.client.connection import duration
from sandward.client.errors import FailedPreconditionError
from sandward.gateway.e2b.inside import Inside

_READY_SECONDS, _PAUSE_SECONDS = 55, 0.1


async def start_template(inside: Inside) -> None:
    """Returns once its ready command has succeeded."""
    settings, action_id = inside.settings, ""
    if settings.start_command:
        async with inside.calls.stream("Execute", inside.command(script=settings.start_command)) as events:
            action_id = (await events.next()).action.action_id
    if not settings.ready_command:
        return
    check = inside.command(script=settings.ready_command, timeout=duration(_READY_SECONDS))
    try:
        async with asyncio.timeout(_READY_SECONDS):
            request = CompleteRequest(chat_id=inside.chat_id, command=check)
            while (await inside.calls.ask("Complete", request)).action.result.exit_code:
                await _require_no_failure(inside, action_id)
                await asyncio.sleep(_PAUSE_SECONDS)
    except TimeoutError:
        raise FailedPreconditionError(
            f"the template's ready command did not succeed in {_READY_SECONDS} s"
        ) from None


async def _require_no_failure(inside: Inside, action_id: str) -> None:
    page = await inside.calls.ask("ListActions", ListActionsRequest(chat_id=inside.chat_id))
    for result in (
        each.result for each in page.actions if each.action_id == action_id and each.result.exit_code
    ):
        raise FailedPreconditionError(
            f"the template's start command failed: {result.message or f'exit status {result.exit_code}'}"
        )
