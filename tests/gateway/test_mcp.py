"""`sandward mcp`, with the official client."""

import asyncio
import base64
import contextlib
import re

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.support.calls import workload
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


@pytest.mark.long
def test_even_the_first_key_has_service_rights_only(master, scratch):
    done = master.cli("mcp", "--workspace", scratch)
    assert done.returncode == 1 and b"workspace_roots" in done.stderr and not done.stdout


@pytest.mark.long
async def test_a_cancelled_call_ends_alone(master, chat):
    async def cancel(calling, once):
        task = asyncio.create_task(calling)
        await asyncio.to_thread(eventually, once)
        task.cancel()  # The client sends notifications/cancelled.
        await asyncio.wait([task])

    async with connected(master, "--chat", chat) as session:
        with master.client() as client, client.connect(chat) as sandbox:
            started = await call(session, "shell", command="exec tail -f /dev/null", yield_after=0)
            sleeping = call(session, "shell", command="x=kept; sleep 300", shell="s")
            await cancel(sleeping, lambda: "sleep" in workload(sandbox))
            assert (await call(session, "shell", command="echo $x", shell="s"))[1].startswith("kept\n")

            action_id = re.search(r"action (\w+)", started[1])[1]
            await cancel(call(session, "resume", action_id=action_id), lambda: workload(sandbox))
            assert not (await call(session, "list"))[0]
            assert workload(sandbox) == ["bash", "tail"]


@pytest.mark.long
async def test_reading_an_image_gives_an_image(master, chat):
    images = {
        "image/png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "image/jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF\0",
        "image/gif": b"GIF89a\1\0\1\0",
        "image/webp": b"RIFF\n\0\0\0WEBPVP8 ",
    }
    async with connected(master, "--chat", chat) as session:
        with master.client() as client, client.connect(chat) as sandbox:
            for kind, data in images.items():
                sandbox.files.write("a picture", data)
                _, image = (await session.call_tool("read", {"path": "a picture"})).content
                assert (image.type, image.mime_type, base64.b64decode(image.data)) == ("image", kind, data)
            for data, said in (
                (b"\0 no image", "[binary file"),
                (b"GIF89a is a format\n", "1\tGIF89a"),
                (images["image/png"] + bytes(4_000_000), "make a smaller copy"),
            ):
                sandbox.files.write("a.png", data)
                content = (await session.call_tool("read", {"path": "a.png"})).content
                assert said in "".join(each.text for each in content)
