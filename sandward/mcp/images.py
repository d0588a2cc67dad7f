"""Shows a model the image in a file of which the read tool could only say that it is binary."""

import base64
import re

from mcp import types
from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.agent_pb2 import Report
from sandward.client import AsyncSandbox

# In base64 this is 5 MB, the most that common model APIs take.
_MAX_BYTES = 3_750_000
# By content: those APIs refuse an image whose type is misnamed.
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


async def image_read_by(
    report: Report, sandbox: AsyncSandbox
) -> list[types.ImageContent | types.TextContent]:
    """Empty unless the tool has run, so the policy and the gate decide as they do for any file."""
    verb, _, path = report.action.summary.partition(" ")
    if (report.action.kind, verb) != (Action.KIND_TOOL, "read") or not report.output.startswith(
        "[binary file"
    ):
        return []
    data = await sandbox.files.read(path, limit=_MAX_BYTES + 1)
    if not (signature := _SIGNATURE.match(data)):
        return []
    if len(data) > _MAX_BYTES:
        return [types.TextContent(text=f"An image is shown up to {_MAX_BYTES} bytes: make a smaller copy.")]
    return [
        types.ImageContent(data=base64.b64encode(data).decode(), mime_type=f"image/{signature.lastgroup}")
    ]
