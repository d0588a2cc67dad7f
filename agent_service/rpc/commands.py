"""AgentService."""

import asyncio
import contextlib
import itertools
import signal
from collections.abc import AsyncIterator
from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from agent_service.actions.action import Action, State
from agent_service.actions.dispatcher import Dispatcher
from agent_service.files import paths
from agent_service.network.ports import Ports
from agent_service.processes.command import Command
from agent_service.processes.launch import MAX_INPUT_BYTES, terminal_size
from agent_service.processes.terminal import TerminalCommand
from agent_service.reports.reporter import Reporter, parse_cursor
from agent_service.rpc.access import Access
from agent_service.rpc.follow import completion, follow, position
from agent_service.rpc.forwarding import forward
from agent_service.startup.profile import Profile
from agent_service.tools.catalog import Catalog
from agent_service.work.proposals import Proposals
from sandward.agent.v1 import action_pb2
from sandward.agent.v1 import agent_pb2 as pb
from sandward.policy.v1.scope_pb2 import SCOPE_EXECUTE, SCOPE_PORTS, SCOPE_READ, SCOPE_WRITE
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.serving import Context

_DEFAULT_YIELD_SECONDS = 30
_BESIDE_A_TOOL = {"chat_id", "tool", "timeout", "request_id", "lossless"}


@dataclass
class _Step:
    """What a caller wants to hear about, from where, and how long it will wait."""

    action: Action
    since: tuple[int, int] = (0, 0)
    yield_after: float | None = None
    # Set for a look at earlier output.
    offset: int | None = None


@dataclass(frozen=True)
class AgentServicer:
    access: Access
    dispatcher: Dispatcher
    proposals: Proposals
    catalog: Catalog
    reporter: Reporter
    ports: Ports
    profile: Profile

    async def Execute(self, request: pb.ExecuteRequest, context: Context) -> None:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE) as lease_id:
            if request.cursor:
                action_id, offset, shown = position(request.cursor)
                action = self.dispatcher.get(action_id)
            else:
                step = await self._begin(request, lease_id, None)
                action, offset = step.action, step.since[0] if step.offset is None else step.offset
                shown = 0
            await follow(action, offset, context, shown=shown, lossless=request.lossless)

    async def Complete(self, request: pb.CompleteRequest, context: Context) -> pb.Completion:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE) as lease_id:
            if request.command.cursor:
                raise field_refusal("cursor", "is for Execute")
            return await completion((await self._begin(request.command, lease_id, None)).action)

    async def GetUsage(self, request: pb.GetUsageRequest, context: Context) -> pb.Usage:
        async with self.access.hold(context, request.chat_id, SCOPE_READ, SCOPE_EXECUTE):
            from agent_service.rpc.usage import usage_now

            with paths.explained("the sandbox's files"):
                return await asyncio.to_thread(usage_now, self.profile.policy.limits)

    async def Attach(self, request: pb.AttachRequest, context: Context) -> None:
        async with self.access.hold(
            context, request.chat_id, SCOPE_READ, SCOPE_EXECUTE, SCOPE_WRITE, for_one_file=True
        ) as lease_id:
            action = self.dispatcher.get(request.action_id)
            if action.record.lease_id != lease_id:
                self.access.require(context, SCOPE_READ, SCOPE_EXECUTE)
            action_id, offset, shown = (
                position(request.cursor) if request.cursor else (action.id, request.offset, 0)
            )
            if action_id != action.id:
                raise field_refusal("cursor", "is that of another action")
            await follow(action, offset, context, shown=shown, snapshot=request.snapshot)

    async def Run(self, request: pb.RunRequest, context: Context) -> pb.Report:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE) as lease_id:
            self.access.check_chat(request.command.chat_id)
            if request.command.cursor:
                raise field_refusal("command.cursor", "is for Execute; go on with Resume")
            quiet = fields.seconds("yield_after_quiet", request.yield_after_quiet)
            return await self._report(
                await self._begin(request.command, lease_id, _yield_after(request)), quiet
            )

    async def Resume(self, request: pb.ResumeRequest, context: Context) -> pb.Report:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE):
            quiet = fields.seconds("yield_after_quiet", request.yield_after_quiet)
            return await self._report(await self._resume(request), quiet)

    async def WriteInput(self, request: pb.WriteInputRequest, context: Context) -> Empty:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE):
            await _write(
                self.dispatcher.get(request.action_id), request.data, request.close, request.request_id
            )
            return Empty()

    async def Resize(self, request: pb.ResizeRequest, context: Context) -> Empty:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE):
            work = self.dispatcher.get(request.action_id).work
            if not isinstance(work, TerminalCommand):
                raise Refusal(Reason.WRONG_STATE, f"action {request.action_id} has no terminal")
            work.resize(terminal_size(request.terminal))
            return Empty()

    async def Signal(self, request: pb.SignalRequest, context: Context) -> action_pb2.Action:
        async with self.access.hold(context, request.chat_id, SCOPE_EXECUTE, SCOPE_WRITE) as lease_id:
            own = any(
                each.id == request.action_id and each.record.lease_id == lease_id for each in self.dispatcher
            )
            if not own:
                self.access.require(context, SCOPE_EXECUTE)
            name = "SIG" + (request.signal or "KILL").upper().removeprefix("SIG")
            if name not in signal.Signals.__members__:
                raise field_refusal("signal", f"{request.signal!r} is not a signal's name, such as TERM")
            action = self.dispatcher.get(request.action_id)
            await self._signal(action, signal.Signals[name])
            return action.message()

    async def ListActions(self, request: pb.ListActionsRequest, context: Context) -> pb.ListActionsResponse:
        async with self.access.hold(context, request.chat_id, SCOPE_READ, SCOPE_EXECUTE):
            size, after = fields.page_size(request.page_size), fields.page_number(request.page_token)
            matching = (
                action
                for action in self.dispatcher
                if action.number > after and not (request.live_only and action.ended)
            )
            # This many of the longest still fit in one message.
            page = list(itertools.islice(matching, min(size, 250)))
            return pb.ListActionsResponse(
                actions=[action.message() for action in page],
                next_page_token=fields.page_token(page[-1].number) if next(matching, None) else "",
            )

    async def ListTools(self, request: pb.ListToolsRequest, context: Context) -> pb.ListToolsResponse:
        async with self.access.hold(context, request.chat_id, SCOPE_READ, SCOPE_EXECUTE):
            return self.catalog.page(
                fields.page_size(request.page_size),
                fields.page_number(request.page_token),
                interpreter=request.interpreter,
            )

    async def ForwardPort(self, requests: AsyncIterator[pb.ForwardPortRequest], context: Context) -> None:
        async with self.access.hold(context, "", SCOPE_EXECUTE, SCOPE_PORTS, for_one_file=True):
            first = await anext(requests, pb.ForwardPortRequest())
            self.access.check_chat(first.chat_id)
            await forward(
                self.ports, first, requests, context, for_outsider=not self.access.has(context, SCOPE_EXECUTE)
            )

    async def _begin(self, request: pb.ExecuteRequest, lease_id: str, yield_after: float | None) -> _Step:
        if not request.HasField("tool"):
            action = self.dispatcher.submit(lambda: self.proposals.command(request), lease_id, request)
            return _Step(action, yield_after=yield_after)
        for field, _ in request.ListFields():
            if field.name not in _BESIDE_A_TOOL:
                raise field_refusal(field.name, "can't be given with a tool")
        tool, arguments = self.catalog.resolve(request.tool)
        if not tool.command:
            yield_after = arguments.pop("yield_after", yield_after)
        if tool.name != "resume":
            action = self.dispatcher.submit(
                lambda: self.proposals.tool_call(tool, arguments, request), lease_id, request
            )
            return _Step(action, yield_after=yield_after)
        if arguments.pop("kill", False):
            await self._signal(self.dispatcher.get(arguments["action_id"]), signal.SIGKILL)
        if "offset" in arguments:
            arguments["offset"] = int(arguments["offset"])  # To JSON Schema, 1.0 is an integer.
        resume = pb.ResumeRequest(**arguments, request_id=request.request_id)
        if yield_after is not None:
            resume.yield_after.FromNanoseconds(round(yield_after * 1e9))
        return await self._resume(resume)

    async def _resume(self, request: pb.ResumeRequest) -> _Step:
        action = self.dispatcher.get(request.action_id)
        since = parse_cursor(request.cursor) if request.cursor else action.reported
        step = _Step(
            action, since, _yield_after(request), request.offset if request.HasField("offset") else None
        )
        if request.input or request.close_input:
            if not action.record.HasField("start_time"):
                raise Refusal(Reason.WRONG_STATE, f"action {action.id} has not started, so it takes no input")
            await _write(action, request.input.encode(), request.close_input, request.request_id)
        return step

    async def _report(self, step: _Step, quiet_seconds: float | None) -> pb.Report:
        if step.offset is not None:
            return self.reporter.excerpt(step.action, step.offset)
        action, was_held = step.action, step.action.state == State.STATE_PENDING_APPROVAL
        seconds = _DEFAULT_YIELD_SECONDS if step.yield_after is None else step.yield_after
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await action.until(
                    lambda: (
                        action.ended
                        or (action.state == State.STATE_PENDING_APPROVAL and not was_held)
                        or (action.state == State.STATE_EXECUTING and quiet_seconds is not None)
                    )
                )
                while action.state == State.STATE_EXECUTING:
                    await _news(action, quiet_seconds)
        return self.reporter.step(step.action, step.since)

    async def _signal(self, action: Action, number: signal.Signals) -> None:
        if action.state != State.STATE_EXECUTING and not action.ended:
            if number not in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                raise Refusal(Reason.WRONG_STATE, f"action {action.id} has not started")
            await self.dispatcher.withdraw(action)
        elif number == signal.SIGTERM and not isinstance(action.work, Command):
            return  # A change to a file that has begun can't be called back.
        elif number == signal.SIGKILL:
            await _command(action).cancel(action)
        else:
            await _command(action).send_signal(action, number)


async def _news(action: Action, seconds: float | None) -> None:
    """Wait for more output, or the end. Raises TimeoutError if neither comes in time."""
    seen = action.output.end
    async with asyncio.timeout(seconds):
        await action.until(lambda: action.ended or action.output.end > seen)


def _command(action: Action) -> Command:
    if not isinstance(action.work, Command):
        raise Refusal(Reason.WRONG_STATE, f"action {action.id} is not a command")
    return action.work


async def _write(action: Action, data: bytes, close: bool, request_id: str) -> None:
    fields.check_size("data", len(data), MAX_INPUT_BYTES)
    await _command(action).write(action, data, close=close, request_id=fields.request_id(request_id))


def _yield_after(request: pb.RunRequest | pb.ResumeRequest) -> float | None:
    if not request.HasField("yield_after"):
        return None
    return fields.seconds("yield_after", request.yield_after) or 0
