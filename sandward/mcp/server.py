"""The MCP server. It passes tool calls to one sandbox, and has no other power."""

import asyncio
import contextlib
import importlib.metadata
import json
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from sandward.client import AsyncSandbox, SandwardError, ToolCall, exit_code_of
from sandward.wire.json_values import from_message

_INSTRUCTIONS = (
    "These tools work in a Linux sandbox, whose files are in /workspace. A destructive action waits until a "
    "person approves it elsewhere: tell the user its ticket, and call resume to wait for the decision."
)


class SandboxTools:
    def __init__(self, create: Callable[[], Awaitable[AsyncSandbox]]) -> None:
        self._create = create
        self._sandbox: AsyncSandbox | None = None
        self._replacing = asyncio.Lock()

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
            if self._sandbox:
                await self._sandbox.close()

    async def _list(self, *_: object) -> types.ListToolsResult:
        tools = await (await self._usable()).list_tools()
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
            report = await (await self._usable()).run(call)
        except SandwardError as error:
            return types.CallToolResult(content=[types.TextContent(text=f"Error: {error}")], is_error=True)
        # A command that goes on, such as a server, is no error. Its text and this code say so.
        code = exit_code_of(report.action)
        return types.CallToolResult(
            content=[types.TextContent(text=report.text)],
            is_error=code > 0,
            _meta={"sandward/exit_code": code},
        )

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
