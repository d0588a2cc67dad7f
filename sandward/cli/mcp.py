"""mcp."""

import asyncio
import os
from argparse import Namespace

from sandward.cli.sandboxes import requested_policy
from sandward.client import AsyncClient
from sandward.client.discovery import find_master, find_token
from sandward.mcp.server import SandboxTools
from sandward.wire.tokens import AS_SERVICE


def mcp(arguments: Namespace) -> None:
    asyncio.run(_serve(arguments))


async def _serve(arguments: Namespace) -> None:
    policy = requested_policy(arguments)
    workspace = arguments.workspace and os.path.abspath(os.path.expanduser(arguments.workspace))
    chat = arguments.chat or f"mcp:{workspace}".removesuffix(":")
    token = AS_SERVICE + find_token(find_master().address).removeprefix(AS_SERVICE)
    async with AsyncClient(token=token) as client:
        await SandboxTools(
            lambda: client.create(chat, workspace=workspace, policy=policy), interpreter=arguments.interpreter
        ).serve()
