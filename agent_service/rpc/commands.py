"""AgentService."""

import itertools
import shlex
import signal
from collections.abc import Mapping

from google.protobuf.empty_pb2 import Empty

from agent_service.access import Access
from agent_service.actions import Action
from agent_service.dispatcher import Dispatcher
from agent_service.processes.command import Command
from agent_service.processes.launch import MAX_INPUT_BYTES, launch_for
from agent_service.processes.spawner import Spawner
from agent_service.rpc.follow import follow
from sandward.agent.v1 import action_pb2
from sandward.agent.v1 import agent_pb2 as pb
from sandward.policy.v1.scope_pb2 import SCOPE_EXECUTE, SCOPE_READ
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.serving import Context


class AgentServicer:
    def __init__(
        self, access: Access, dispatcher: Dispatcher, spawner: Spawner, environment: Mapping[str, str]
    ) -> None:
        self._access = access
        self._dispatcher = dispatcher
        self._spawner = spawner
        self._environment = environment

    async def Execute(self, request: pb.ExecuteRequest, context: Context) -> None:
        async with self._access.hold(context, request.chat_id, SCOPE_EXECUTE) as lease_id:
            launch = launch_for(request, self._environment)
            command = Command(launch, request.script or shlex.join(request.argv), self._spawner)
            await follow(self._dispatcher.submit(command, lease_id, request), 0, context)

    async def Attach(self, request: pb.AttachRequest, context: Context) -> None:
        async with self._access.hold(context, request.chat_id, SCOPE_READ, SCOPE_EXECUTE):
            action = self._dispatcher.get(request.action_id)
            offset = fields.whole_number("cursor", request.cursor) if request.cursor else request.offset
            if fields.not_negative("offset", offset) > action.output.end:
                problem = f"{offset} is past the end of the output, which is {action.output.end}"
                raise field_refusal("offset", problem, Reason.OFFSET_PAST_END)
            await follow(action, offset, context, snapshot=request.snapshot)

    async def WriteInput(self, request: pb.WriteInputRequest, context: Context) -> Empty:
        async with self._access.hold(context, request.chat_id, SCOPE_EXECUTE):
            fields.check_size("data", len(request.data), MAX_INPUT_BYTES)
            action, command = self._command(request.action_id)
            request_id = fields.request_id(request.request_id)
            await command.write(action, request.data, close=request.close, request_id=request_id)
            return Empty()

    async def Signal(self, request: pb.SignalRequest, context: Context) -> action_pb2.Action:
        async with self._access.hold(context, request.chat_id, SCOPE_EXECUTE):
            name = "SIG" + (request.signal or "KILL").upper().removeprefix("SIG")
            if name not in signal.Signals.__members__:
                raise field_refusal("signal", f"{request.signal!r} is not a signal's name, such as TERM")
            action, command = self._command(request.action_id)
            if name == "SIGKILL":
                await command.cancel(action)
            else:
                command.send_signal(signal.Signals[name])
            return action.message()

    async def ListActions(self, request: pb.ListActionsRequest, context: Context) -> pb.ListActionsResponse:
        async with self._access.hold(context, request.chat_id, SCOPE_READ, SCOPE_EXECUTE):
            size, after = fields.page_size(request.page_size), fields.page_number(request.page_token)
            matching = (
                action
                for action in self._dispatcher
                if action.number > after and not (request.live_only and action.ended)
            )
            # 500 of the longest summaries still fit in one message.
            page = list(itertools.islice(matching, min(size, 500)))
            return pb.ListActionsResponse(
                actions=[action.message() for action in page],
                next_page_token=fields.page_token(page[-1].number) if next(matching, None) else "",
            )

    def _command(self, action_id: str) -> tuple[Action, Command]:
        action = self._dispatcher.get(action_id)
        if not isinstance(action.work, Command):
            raise Refusal(Reason.WRONG_STATE, f"action {action_id} is not a command")
        return action, action.work
