"""`sandward mcp`, with the official client."""

import asyncio
import contextlib
import re

from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.support.masters import SANDWARD
from tests.support.processes import eventually


@contextlib.asynccontextmanager
async def connected(master, *options):
    server = StdioServerParameters(command=SANDWARD[0], args=[*SANDWARD[1:], "mcp", *options], env=master.env)
    with (master.folder / "mcp.log").open("w") as log:
        async with stdio_client(server, log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session


async def call(session, tool, **arguments):
    result = await session.call_tool(tool, arguments)
    return result.is_error, result.content[0].text


async def test_tools_are_listed_and_called_behind_the_gate(new_master, scratch):
    (scratch / "precious").write_text("keep me")
    master = new_master({"tenants": {"default": {"workspace_roots": [str(scratch)]}}}, gated=True)
    async with connected(master, "--workspace", str(scratch)) as session:
        tools = {tool.name: tool for tool in (await session.list_tools()).tools}
        assert "command" in tools["shell"].input_schema["properties"]
        assert not [name for name in tools if re.search("approve|ticket|decide", name)]

        assert "keep me" in (await call(session, "read", path="precious"))[1]
        failed, text = await call(session, "shell", command="seq 1000000")
        assert not failed and "1000000" in text and len(text) < 40_000
        assert (await call(session, "shell", command="exit 3"))[0]
        assert (await call(session, "shell", wrong=1))[0] and (await call(session, "approve"))[0]

        unfinished = await session.call_tool("shell", {"command": "sleep 300", "yield_after": 0})
        assert unfinished.meta["sandward/exit_code"] == -1 and "exit code" not in unfinished.content[0].text

        held = (await call(session, "shell", command="rm precious"))[1]
        with master.client() as operator:
            [ticket] = await asyncio.to_thread(eventually, operator.list_tickets)
            assert ticket.ticket_id in held and (scratch / "precious").exists()
            operator.approve(ticket.ticket_id)
            assert not (await call(session, "resume", action_id=ticket.action.action_id))[0]
            assert not (scratch / "precious").exists()

            operator.delete(ticket.chat_id)
            assert "again" in (await call(session, "shell", command="echo again"))[1]
    with master.client() as operator:
        assert operator.list_sandboxes() == []


def test_even_the_first_key_has_service_rights_only(master, scratch):
    done = master.cli("mcp", "--workspace", scratch)
    assert done.returncode == 1 and b"workspace_roots" in done.stderr and not done.stdout
