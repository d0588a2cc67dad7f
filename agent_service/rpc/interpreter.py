"""InterpreterService."""

from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from agent_service.actions.action import State
from agent_service.actions.dispatcher import Dispatcher
from agent_service.rpc.access import Access
from agent_service.rpc.follow import follow
from agent_service.work.proposals import Proposals
from sandward.agent.v1 import interpreter_pb2 as pb
from sandward.policy.v1.scope_pb2 import SCOPE_EXECUTE, SCOPE_PORTS
from sandward.wire import fields
from sandward.wire.serving import Context


@dataclass(frozen=True)
class InterpreterServicer:
    access: Access
    dispatcher: Dispatcher
    proposals: Proposals

    async def RunCode(self, request: pb.RunCodeRequest, context: Context) -> None:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE) as lease_id:
            action = self.dispatcher.submit(lambda: self.proposals.code(request), lease_id, request)
            await follow(action, 0, context, lossless=request.lossless)

    async def CreateContext(self, request: pb.CreateContextRequest, context: Context) -> pb.CodeContext:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE, SCOPE_PORTS):
            return self.proposals.contexts.create(request).record

    async def ListContexts(
        self, request: pb.ListContextsRequest, context: Context
    ) -> pb.ListContextsResponse:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE, SCOPE_PORTS):
            size, after = fields.page_size(request.page_size), fields.page_number(request.page_token)
            later = [each for each in self.proposals.contexts if each.number > after]
            return pb.ListContextsResponse(
                contexts=[each.record for each in later[:size]],
                next_page_token=fields.page_token(later[size - 1].number) if later[size:] else "",
            )

    async def RestartContext(self, request: pb.RestartContextRequest, context: Context) -> pb.CodeContext:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE, SCOPE_PORTS):
            found = self.proposals.contexts.get(request.context_id)
            await found.end_kernel("the context was restarted")
            return found.record

    async def DeleteContext(self, request: pb.DeleteContextRequest, context: Context) -> Empty:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE, SCOPE_PORTS):
            if found := self.proposals.contexts.remove(request.context_id, request.allow_missing):
                its_code = [each for each in self.dispatcher if each.work.context_id == request.context_id]
                await found.end_kernel("the context was deleted")
                for action in its_code:
                    if not action.ended and action.state != State.STATE_EXECUTING:
                        await self.dispatcher.withdraw(action)
            return Empty()
