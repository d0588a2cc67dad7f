"""Shows a model the images that code has displayed, or that the read tool could only call binary."""

import base64

from mcp import types
from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.agent_pb2 import Report
from sandward.client import AsyncSandbox
from sandward.client.pictures import picture_type, pictures_shown

# In base64 this is 5 MB, the most that common model APIs take.
_MAX_BYTES = 3_750_000


async def images_of(report: Report, sandbox: AsyncSandbox) -> list[types.ImageContent | types.TextContent]:
    """Empty unless the tool has run, so the policy and the gate decide as they do for any file."""
    if report.action.kind == Action.KIND_CODE:
        return [
            types.ImageContent(data=data, mime_type=kind)
            for kind, data in await pictures_shown(report, sandbox)
        ]
    verb, _, path = report.action.summary.partition(" ")
    if (report.action.kind, verb) != (Action.KIND_TOOL, "read") or not report.output.startswith(
        "[binary file"
    ):
        return []
    data = await sandbox.files.read(path, limit=_MAX_BYTES + 1)
    if not (kind := picture_type(data)):
        return []
    if len(data) > _MAX_BYTES:
        return [types.TextContent(text=f"An image is shown up to {_MAX_BYTES} bytes: make a smaller copy.")]
    return [types.ImageContent(data=base64.b64encode(data).decode(), mime_type=kind)]
