"""What the core needs from a chat platform."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from sandward.bots.rates import Pace

APPROVE, REJECT = "approve", "reject"
LABELS = {APPROVE: "✅ Approve", REJECT: "❌ Reject"}
_IMAGES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


@dataclass(frozen=True)
class Attachment:
    name: str
    # What the platform downloads it by.
    source: str
    # As the sender claims; 0 if unknown.
    size: int = 0


@dataclass(frozen=True)
class Event:
    """A person's message, or their press of a button."""

    # The same each time that the platform delivers it.
    id: str
    chat: str
    # The platform's own id, never a name that the person chooses.
    user: str
    time: float
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    # The message that it replies to, or whose button it presses.
    target: str = ""
    # APPROVE or REJECT.
    choice: str = ""
    # The thread or the forum's topic, where its answer belongs.
    thread: str = ""
    # With `mentions_only`: said in a group, without the bot's name.
    overheard: bool = False
    # It is encrypted, and its key did not come.
    undecrypted: bool = False
    # In place of a message: the chat has this id from now on.
    moved_to: str = ""
    # In place of a message: what the platform's rules oblige the bot to tell the chat.
    notice: str = ""


@dataclass(frozen=True)
class Outgoing:
    # The same at each try.
    key: str
    chat: str
    # Plain text; with `content`, the file's name.
    text: str
    content: bytes | None = None
    # Whether it offers APPROVE and REJECT.
    buttons: bool = False
    thread: str = ""
    # The same text with the tags b, i, s, code and pre, if it has a formatted form.
    html: str = ""
    # The id of a message of the bot's, whose text this takes the place of.
    replaces: str = ""

    @property
    def image_type(self) -> str:
        """The media type of a file that is a picture, by what it holds."""
        content = self.content or b""
        return next((kind for kind, start in _IMAGES.items() if re.match(start, content, re.DOTALL)), "")


class PlatformError(Exception):
    """Its text may be shown in a chat, so it holds no URL."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def final(self) -> bool:
        """A bad token is the administrator's to mend, and no reason to drop a message."""
        return 400 <= self.status < 500 and self.status not in (401, 408, 429)


class ChatMoved(PlatformError):
    def __init__(self, new_id: str) -> None:
        super().__init__("the chat has a new id")
        self.new_id = new_id


# Stores events durably, together with the cursor that follows them.
Accept = Callable[[Sequence[Event], str], None]


class Platform(Protocol):
    # In UTF-16 code units.
    max_text: int
    max_html: int
    max_download: int
    max_upload: int
    pace: Pace

    def connected(self) -> AbstractAsyncContextManager[object]: ...

    async def account(self) -> str:
        """The bot's own id. Called before anything below."""

    async def listen(self, cursor: str, accept: Accept) -> None:
        """Until it fails. It confirms nothing to the platform that `accept` has not taken."""

    async def send(self, message: Outgoing) -> str:
        """Gives the id of what was sent."""

    async def show_typing(self, chat: str, thread: str) -> None:
        """For five seconds or so."""

    async def acknowledge(self, press: Event) -> None:
        """Stop the button's spinner."""

    def download(self, attachment: Attachment) -> AsyncIterator[bytes]: ...
