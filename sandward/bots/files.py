"""Files between the platform and Sandward: a chat's workspace, and a task's conversation."""

import contextlib
import hashlib
import itertools
import posixpath
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.bots.config import BotConfig
from sandward.bots.outbox import Outbox, To
from sandward.bots.platform import Attachment, Event, Platform, PlatformError
from sandward.bots.store import Store
from sandward.bots.workers import is_final, persist
from sandward.client import (
    AsyncClient,
    AsyncSandbox,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    SandwardError,
)
from sandward.client.tasks import MAX_FILE_BYTES
from sandward.escalation.v1.task_pb2 import TaskMessage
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


def _paths(event: Event) -> list[str]:
    folders = (hashlib.sha256(f"{event.id}/{each}".encode()).hexdigest()[:10] for each in itertools.count())
    return [f"{_WORKSPACE}attachments/{next(folders)}/{safe_name(each.name)}" for each in event.attachments]


class Files:
    def __init__(
        self, config: BotConfig, client: AsyncClient, platform: Platform, store: Store, outbox: Outbox
    ) -> None:
        self._config = config
        self._client = client
        self._platform = platform
        self._store = store
        self._outbox = outbox

    async def take(self, event: Event) -> list[str]:
        """Gives the attachments' paths. Each has a folder of its own, so that none replaces a file."""
        paths = _paths(event)
        if paths:
            async with await self._sandbox(event) as sandbox:
                for path, attachment in zip(paths, event.attachments, strict=True):
                    try:
                        await sandbox.files.stat(path)  # Written before a restart.
                    except NotFoundError:
                        await sandbox.files.write(path, await self._download(attachment), callers_file=True)
        return paths

    async def share(self, task_id: str, event: Event) -> list[str]:
        """After `take`: gives the ids of the attachments' copies in the task's conversation.

        One for which the task has no room is left out. The operators can still fetch it by its path.
        """
        file_ids = []
        if paths := _paths(event):
            async with await self._sandbox(event) as sandbox:
                for path in paths:
                    with contextlib.suppress(InvalidArgumentError, NotFoundError, ResourceExhaustedError):
                        content = await sandbox.files.read(path, limit=MAX_FILE_BYTES + 1)
                        file = await self._client.upload_task_file(task_id, posixpath.basename(path), content)
                        file_ids.append(file.file_id)
        return file_ids

    async def upload(self, operator: AsyncClient, task_id: str, event: Event) -> list[str]:
        """Gives the ids of an operator's attachments in the task's conversation."""
        return [
            (
                await operator.upload_task_file(task_id, safe_name(each.name), await self._download(each))
            ).file_id
            for each in event.attachments
        ]

    async def relay(self, to: To, key: str, task_id: str, message: TaskMessage) -> None:
        """Send a chat the files of a task's message."""
        for number, file in enumerate(message.files):
            if self._store.knows(own_key := f"{key}/file/{number}"):
                continue
            try:
                self._check_size(file.size)
                parts = [each async for each in self._client.read_task_file(task_id, file.file_id)]
                self._outbox.send_file(to, own_key, safe_name(file.name), b"".join(parts))
            except (Unusable, NotFoundError) as error:
                self._outbox.say(to, f"{own_key}/unsent", f"I could not send {safe_name(file.name)}: {error}")

    async def hand_over(self, request: Event, to: To, key: str, result: Mapping[str, Any]) -> None:
        """Send a chat the files that an answer names."""
        if not (paths := named_paths(result)):
            return
        seen: set[str] = set()
        async with await self._sandbox(request) as sandbox:
            for number, (path, listed) in enumerate(paths.items()):
                try:
                    info = await sandbox.files.stat(path)
                    if info.path not in seen and (listed or info.type == FileInfo.TYPE_FILE):
                        seen.add(info.path)
                        if len(seen) > _MAX_FILES:
                            self._outbox.say(to, f"{key}/more", f"I send only the first {_MAX_FILES} files.")
                            return
                        if info.type != FileInfo.TYPE_FILE or not info.path.startswith(_WORKSPACE):
                            raise Unusable("it is not a file in the workspace")
                        await self.send_from(sandbox, info, to, f"{key}/{number}")
                except (Unusable, SandwardError) as error:
                    if isinstance(error, SandwardError) and not is_final(error):
                        raise
                    # An answer may well mention a file that it has deleted.
                    if listed or isinstance(error, Unusable):
                        self._outbox.say(to, f"{key}/{number}/unsent", f"I could not send {path}: {error}")

    async def send_from(self, sandbox: AsyncSandbox, info: FileInfo, to: To, key: str) -> None:
        self._check_size(info.size)
        content = await sandbox.files.read(info.path, limit=info.size)
        self._outbox.send_file(to, key, safe_name(posixpath.basename(info.path)), content)

    async def _sandbox(self, event: Event) -> AsyncSandbox:
        config = self._config
        chat_id, requester = config.qualified(event.chat), config.qualified(event.user)
        return await lease_for_task(
            self._client, chat_id, config.agent_id, config.profile, "", requester=requester
        )

    def _check_size(self, size: int) -> None:
        if not 0 < size <= (limit := min(self._config.max_file_bytes, self._platform.max_upload)):
            raise Unusable(f"it is larger than {limit} bytes" if size else "it is empty")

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
