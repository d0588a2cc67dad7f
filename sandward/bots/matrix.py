"""Matrix, through matrix-nio. Operators choose by reaction. Encrypted rooms are not supported."""

import asyncio
import contextlib
import hashlib
import io
import logging
import mimetypes
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable
from typing import Any

import nio

from sandward.bots.config import BotConfig
from sandward.bots.http import POLL_SECONDS, TRANSFER_SECONDS, body_of, platform_errors
from sandward.bots.platform import APPROVE, REJECT, Accept, Attachment, Event, Outgoing, PlatformError
from sandward.bots.rates import Pace

_CHOICES = {"✅": APPROVE, "❌": REJECT}
_FILE_TYPES = ("m.file", "m.image", "m.audio", "m.video")
_EVENTS = {"types": ["m.room.message", "m.room.encrypted", "m.reaction", "m.room.member"], "limit": 50}
_NOTHING = {"not_types": ["*"]}
_FILTER = {
    "account_data": _NOTHING,
    "room": {"timeline": _EVENTS, "state": _NOTHING, "ephemeral": _NOTHING, "account_data": _NOTHING},
}
_QUOTE = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")

logger = logging.getLogger(__name__)


class Matrix:
    # An event holds 65,536 bytes of JSON, in which a character can take six.
    max_text = 10_000
    # The homeserver has limits of its own, and says when to slow down.
    max_download = max_upload = 2**40

    def __init__(self, config: BotConfig, token: str) -> None:
        self.pace = Pace()
        self._config = config
        # The core does the retrying.
        settings = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0)
        self._client = nio.AsyncClient(str(config.api_url).rstrip("/"), config=settings)
        self._client.access_token = token
        logging.getLogger("nio").setLevel(logging.ERROR)  # Its warnings quote people's messages.

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._client.close()

    async def account(self) -> str:
        self._client.user_id = (await _checked(self._client.whoami())).user_id
        return str(self._client.user_id)

    async def listen(self, cursor: str, accept: Accept) -> None:
        # A sync from nowhere has every open invitation. What was said before the first start is not for us.
        self._client.next_batch = ""
        # Synapse answers a repeated request from a cache, so each run's filter is one of its own.
        wanted = {**_FILTER, "presence": {"not_types": ["*", uuid.uuid4().hex]}}
        now = await _checked(self._client.sync(0, wanted))
        invitations = self._invitations(now)
        if not cursor:
            accept([], cursor := now.next_batch)
        backlog = True
        while True:
            invitations = {room for room in invitations if not await self._join(room)}
            sync = await _checked(self._client.sync(1 if backlog else POLL_SECONDS * 1000, wanted, cursor))
            invitations |= self._invitations(sync)
            events = []
            for room, joined in sync.rooms.join.items():
                for source in await self._since(cursor, room, joined.timeline):
                    # The sender's server picks the timestamp, so the rate limit trusts it only for a backlog.
                    sent = min(time.time(), source["origin_server_ts"] / 1000) if backlog else time.time()
                    if source["sender"] != self._client.user_id and (event := _event(room, source, sent)):
                        events.append(event)
            accept(events, cursor := sync.next_batch)
            backlog = False

    async def send(self, message: Outgoing) -> str:
        # With no `format` the body is plain, and with empty mentions "@room" in it rings nobody.
        content: dict[str, Any] = {"msgtype": "m.text", "body": message.text, "m.mentions": {}}
        if message.content is not None:
            kind = mimetypes.guess_type(message.text)[0] or "application/octet-stream"
            size = len(message.content)
            upload = self._client.upload(io.BytesIO(message.content), kind, message.text, filesize=size)
            url = (await _checked(upload)).content_uri
            content |= {"msgtype": "m.file", "url": url, "info": {"mimetype": kind, "size": size}}
        event_id = await self._put(message.chat, "m.room.message", content, message.key)
        for key in _CHOICES if message.buttons else ():
            reaction = {"m.relates_to": {"rel_type": "m.annotation", "event_id": event_id, "key": key}}
            with contextlib.suppress(PlatformError):  # They only save the operator a search.
                await self._put(message.chat, "m.reaction", reaction, f"{message.key}/{key}")
        return event_id

    async def acknowledge(self, press: Event) -> None:
        """A reaction has no spinner."""

    async def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        if not (match := re.fullmatch(r"mxc://([\w\[][\w.:\]-]*)/([\w-]+)", attachment.source)):
            raise PlatformError("it is encrypted, or has no address", 400)
        # nio's own download would read all of it, however large.
        method, path = nio.Api.download(match[1], match[2])
        headers = {"Authorization": f"Bearer {self._client.access_token}"}
        with platform_errors():
            path = path.partition("?")[0]
            response = await self._client.send(method, path, headers=headers, timeout=TRANSFER_SECONDS)
            async for chunk in body_of(response):
                yield chunk

    async def _put(self, room: str, kind: str, content: dict[str, Any], key: str) -> str:
        """The homeserver takes a transaction id once, so a repeat after a crash is not shown twice."""
        transaction = hashlib.sha256(key.encode()).hexdigest()
        return str((await _checked(self._client.room_send(room, kind, content, transaction))).event_id)

    def _invitations(self, sync: Any) -> set[str]:
        return {
            room
            for room, invited in sync.rooms.invite.items()
            for event in invited.invite_state
            if isinstance(event, nio.InviteMemberEvent)
            and (event.state_key, event.membership) == (self._client.user_id, "invite")
            and (self._config.admits(event.sender, room) or self._config.is_operators_chat(room))
        }

    async def _join(self, room: str) -> bool:
        """Whether the invitation is dealt with."""
        try:
            await _checked(self._client.join(room))
        except PlatformError as error:
            logger.warning("room %s could not be joined: %s", room, error)
            return error.final
        return True

    async def _since(self, cursor: str, room: str, timeline: Any) -> list[dict[str, Any]]:
        """A sync has only a room's latest events, and for a new room some from before the invitation."""
        events = [each.source for each in timeline.events]
        start = timeline.prev_batch if timeline.limited else None
        while start and not any(map(self._lets_in, events)):
            # What was said between the invitation and the join may lie before the cursor.
            end = None if any(self._change(each) == ("invite", "join") for each in events) else cursor
            try:
                page = await _checked(
                    self._client.room_messages(room, start, end, limit=100, message_filter=_EVENTS)
                )
            except PlatformError as error:
                if not error.final:
                    raise
                break  # The bot has been put out of the room.
            events, start = [each.source for each in reversed(page.chunk)] + events, page.chunk and page.end
        first = max((index for index, each in enumerate(events) if self._lets_in(each)), default=0)
        return events[first:]

    def _lets_in(self, source: dict[str, Any]) -> bool:
        before, after = self._change(source)
        return after == "invite" or (after == "join" and before not in ("invite", "join"))

    def _change(self, source: dict[str, Any]) -> tuple[str, str]:
        """The bot's membership before and after an event that is about it."""
        if (source.get("type"), source.get("state_key")) != ("m.room.member", self._client.user_id):
            return "", ""
        return _text(source, "unsigned", "prev_content", "membership"), _text(source, "content", "membership")


async def _checked(call: Awaitable[Any]) -> Any:
    """nio returns its errors."""
    with platform_errors():
        async with asyncio.timeout(TRANSFER_SECONDS):
            response = await call
    response = response[0] if isinstance(response, tuple) else response
    if isinstance(response, nio.ErrorResponse):
        status = response.transport_response.status if response.transport_response else 0
        raise PlatformError(f"{status} {response.message}", status, (response.retry_after_ms or 0) / 1000)
    return response


def _text(data: Any, *keys: str) -> str:
    """An event's content is whatever its sender liked."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, str) else ""


def _event(room: str, source: dict[str, Any], sent: float) -> Event | None:
    origin, content = (source["event_id"], room, source["sender"], sent), source.get("content")
    relation, kind = _text(content, "m.relates_to", "rel_type"), _text(content, "msgtype")
    if source["type"] == "m.reaction":
        choice = _CHOICES.get(_text(content, "m.relates_to", "key").rstrip("\ufe0f"))
        return (
            Event(*origin, target=_text(content, "m.relates_to", "event_id"), choice=choice)
            if choice
            else None
        )
    if source["type"] == "m.room.encrypted":
        return Event(*origin)
    # A notice is another bot's, and an edit would start its request again.
    if source["type"] != "m.room.message" or kind in ("", "m.notice") or relation == "m.replace":
        return None
    body, target = _text(content, "body"), _text(content, "m.relates_to", "m.in_reply_to", "event_id")
    body = _QUOTE.sub("", body) if target else body
    # Every message of a thread claims to reply to the one before; operators may talk there.
    target = "" if relation == "m.thread" else target
    if kind not in _FILE_TYPES:
        return Event(*origin, body, target=target)
    name = _text(content, "filename") or body
    return Event(*origin, "" if body == name else body, (Attachment(name, _text(content, "url")),), target)
