"""Images in the form that models take them."""

import base64
import contextlib
import re

from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.agent_pb2 import Display, Report
from sandward.client.sandbox import AsyncSandbox

_MAX_PICTURES = 8
# By content: models' APIs refuse an image whose type is misnamed.
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


def picture_type(data: bytes) -> str | None:
    signature = _SIGNATURE.match(data)
    return f"image/{signature.lastgroup}" if signature else None


async def pictures_shown(report: Report, sandbox: AsyncSandbox) -> list[tuple[str, str]]:
    """The last few that code showed during a report's step: each one's MIME type, and its bytes in base64."""
    if report.action.kind != Action.KIND_CODE or not report.step.size:
        return []
    start, pictures = report.step.offset, []
    execution = await sandbox.interpreter.attach(report.action.action_id, offset=start, snapshot=True)
    async with contextlib.aclosing(execution.events()) as events:
        async for event in events:
            if isinstance(event, Display) and event.offset < start + report.step.size:
                forms = ((picture_type(data), data) for _, data in sorted(event.data.items(), reverse=True))
                pictures += [(kind, base64.b64encode(data).decode()) for kind, data in forms if kind][:1]
    return pictures[-_MAX_PICTURES:]
