"""What the core needs from a chat platform."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from sandward.bots.rates import Pace

APPROVE, REJECT = "approve", "reject"
LABELS = {APPROVE: "✅ Approve", REJECT: "❌ Reject"}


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


# Stores events durably, together with the cursor that follows them.
Accept = Callable[[Sequence[Event], str], None]


class Platform(Protocol):
    # In UTF-16 code units.
    max_text: int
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

    async def acknowledge(self, press: Event) -> None:
        """Stop the button's spinner."""

    def download(self, attachment: Attachment) -> AsyncIterator[bytes]: ...
