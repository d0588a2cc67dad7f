"""The MCP server. It passes tool calls to one sandbox, and has no other power.

Each request's work is a task apart from its handler. gRPC answers a cancellation with a new one, which the
MCP library would take for a failure of the whole server.
"""

import asyncio
import contextlib
import importlib.metadata
import json
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from sandward.agent.v1.agent_pb2 import Report
from sandward.client import AsyncSandbox, SandwardError, ToolCall, exit_code_of
from sandward.mcp.images import images_of
from sandward.wire.json_values import from_message

T = TypeVar("T")

_ARRIVAL_SECONDS = 0.1
_INSTRUCTIONS = (
    "These tools work in a Linux sandbox, whose files are in /workspace. A destructive action waits until a "
    "person approves it elsewhere: tell the user its ticket, and call resume to wait for the decision. "
    "The read tool also shows PNG, JPEG, GIF and WebP images."
)


class SandboxTools:
    def __init__(self, create: Callable[[], Awaitable[AsyncSandbox]], *, interpreter: bool = False) -> None:
        self._create, self._interpreter = create, interpreter
        self._sandbox: AsyncSandbox | None = None
        self._replacing = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def serve(self) -> None:
        """Until the client closes stdin. A sandbox that can't be made is an error before anything is said."""
        await self._usable()
        server: Server[Any] = Server(
            "sandward",
            version=importlib.metadata.version("sandward"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        try:
            async with stdio_server() as (reader, writer):
                await server.run(reader, writer, server.create_initialization_options())
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if self._sandbox:
                await self._sandbox.close()

    async def _list(self, *_: object) -> types.ListToolsResult:
        sandbox = await asyncio.shield(self._start(self._usable()))
        tools = await asyncio.shield(self._start(sandbox.list_tools(interpreter=self._interpreter)))
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=each.name, description=each.description, input_schema=from_message(each.parameters)
                )
                for each in tools.available
            ]
        )

    async def _call(self, _: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            call = ToolCall(name=request.name, arguments=json.dumps(request.arguments or {}))
            sandbox = await asyncio.shield(self._start(self._usable()))
            report = await self._run(sandbox, call)
            image = await asyncio.shield(self._start(images_of(report, sandbox)))
        except SandwardError as error:
            return types.CallToolResult(content=[types.TextContent(text=f"Error: {error}")], is_error=True)
        # A command that goes on, such as a server, is no error. Its text and this code say so.
        code = exit_code_of(report.action)
        return types.CallToolResult(
            content=[types.TextContent(text=report.text), *image],
            is_error=code > 0,
            _meta={"sandward/exit_code": code},
        )

    async def _run(self, sandbox: AsyncSandbox, call: ToolCall) -> Report:
        request_id = os.urandom(16).hex()
        running = self._start(sandbox.run(call, request_id=request_id))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            if call.name == "resume":  # It only waits, for a command that another call started.
                running.cancel()
            else:
                self._start(_withdraw(sandbox, request_id, running))
            raise

    def _start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _usable(self) -> AsyncSandbox:
        """A client may stay open for longer than any sandbox lives."""
        async with self._replacing:
            if self._sandbox:
                with contextlib.suppress(SandwardError):
                    await self._sandbox.ping()
                    return self._sandbox
            old, self._sandbox = self._sandbox, await (await self._create()).__aenter__()
            if old:
                await old.close()
            return self._sandbox


async def _withdraw(sandbox: AsyncSandbox, request_id: str, running: "asyncio.Task[Report]") -> None:
    """End the action of a cancelled call: the model never learns its id, so it couldn't."""
    with contextlib.suppress(SandwardError):
        while True:
            answered = running.done()  # Until then, the call may still be on its way.
            for action in await sandbox.list_actions(live_only=True):
                if action.request_id == request_id:
                    process = await sandbox.attach(action.action_id, snapshot=True)
                    await process.detach()
                    await process.kill()
                    return
            if answered:
                return
            await asyncio.wait([running], timeout=_ARRIVAL_SECONDS)
