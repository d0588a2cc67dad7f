"""Attachments into a chat's workspace, and the files that an answer names out of it."""

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.bots.config import BotConfig
from sandward.bots.outbox import Outbox
from sandward.bots.platform import Attachment, Event, Platform, PlatformError
from sandward.bots.workers import is_final, persist
from sandward.client import AsyncClient, AsyncSandbox, NotFoundError, SandwardError
from sandward.handlers.sandboxed import lease_for_task

_WORKSPACE = "/workspace/"
_NAMED = re.compile(r"""([`"'])(/workspace/[^\n]+?)\1|(?<![\w/.-])(/workspace/[^\s`"'<>()\[\]*,;]+)""")
_MAX_NAME_BYTES = 120
_MAX_PATHS, _MAX_FILES = 100, 10
_DOWNLOAD_TRIES = 6


class Unusable(Exception):
    """Why a file can't be passed on, for the user."""


def safe_name(name: str) -> str:
    """One path component, which a shell takes as one word, and not as an option. It keeps its extension."""
    name = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1]))
    return name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip(".-") or "file"


def named_paths(result: Mapping[str, Any]) -> dict[str, bool]:
    """Each path, and whether it is listed in `files` rather than only mentioned in `text`."""
    text, files = result.get("text"), result.get("files")
    paths = {each: True for each in files if isinstance(each, str)} if isinstance(files, list) else {}
    for match in _NAMED.finditer(text if isinstance(text, str) else ""):
        paths.setdefault(match[2] or match[3].rstrip(".:!?"), False)
    return dict(list(paths.items())[:_MAX_PATHS])


class Files:
    def __init__(self, config: BotConfig, client: AsyncClient, platform: Platform, outbox: Outbox) -> None:
        self._config = config
        self._client = client
        self._platform = platform
        self._outbox = outbox

    async def take(self, event: Event) -> list[str]:
        """Gives the attachments' paths. Each has a folder of its own, so that none replaces a file."""
        paths = []
        if event.attachments:
            async with await self._sandbox(event.chat) as sandbox:
                for number, attachment in enumerate(event.attachments):
                    folder = hashlib.sha256(f"{event.id}/{number}".encode()).hexdigest()[:10]
                    paths.append(f"{_WORKSPACE}attachments/{folder}/{safe_name(attachment.name)}")
                    try:
                        await sandbox.files.stat(paths[-1])  # Written before a restart.
                    except NotFoundError:
                        await sandbox.files.write(paths[-1], await self._download(attachment))
        return paths

    async def hand_over(self, chat: str, key: str, result: Mapping[str, Any]) -> None:
        if not (paths := named_paths(result)):
            return
        seen: set[str] = set()
        async with await self._sandbox(chat) as sandbox:
            for number, (path, listed) in enumerate(paths.items()):
                try:
                    info = await sandbox.files.stat(path)
                    if info.path not in seen and (listed or info.type == FileInfo.TYPE_FILE):
                        seen.add(info.path)
                        if len(seen) > _MAX_FILES:
                            self._outbox.say(
                                chat, f"{key}/more", f"I send only the first {_MAX_FILES} files."
                            )
                            return
                        name = safe_name(posixpath.basename(info.path))
                        self._outbox.send_file(chat, f"{key}/{number}", name, await self._read(sandbox, info))
                except (Unusable, SandwardError) as error:
                    if isinstance(error, SandwardError) and not is_final(error):
                        raise
                    # An answer may well mention a file that it has deleted.
                    if listed or isinstance(error, Unusable):
                        self._outbox.say(chat, f"{key}/{number}/unsent", f"I could not send {path}: {error}")

    async def _sandbox(self, chat: str) -> AsyncSandbox:
        config = self._config
        return await lease_for_task(self._client, config.qualified(chat), config.agent_id, config.profile, "")

    async def _read(self, sandbox: AsyncSandbox, info: FileInfo) -> bytes:
        limit = min(self._config.max_file_bytes, self._platform.max_upload)
        if info.type != FileInfo.TYPE_FILE or not info.path.startswith(_WORKSPACE):
            raise Unusable("it is not a file in the workspace")
        if not 0 < info.size <= limit:
            raise Unusable(f"it is larger than {limit} bytes" if info.size else "it is empty")
        return await sandbox.files.read(info.path, limit=info.size)

    async def _download(self, attachment: Attachment) -> bytes:
        limit = min(self._config.max_file_bytes, self._platform.max_download)
        name = safe_name(attachment.name)

        async def download() -> bytes | None:
            content = bytearray()
            async for chunk in self._platform.download(attachment):
                content += chunk
                if len(content) > limit:
                    return None
            return bytes(content)

        def give_up(error: Exception, failures: int) -> bool:
            return is_final(error) or failures >= _DOWNLOAD_TRIES

        try:
            if attachment.size > limit or (content := await persist("a download", download, give_up)) is None:
                raise Unusable(f"{name} is larger than {limit} bytes")
        except PlatformError as error:
            raise Unusable(f"{name} could not be fetched: {error}") from None
        return content
