"""Receives by sync, and sends. Operators choose by reaction."""

import contextlib
import functools
import hashlib
import io
import json
import logging
import mimetypes
import os
import re
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import nio
from nio.crypto import decrypt_attachment

from sandward.bots.config import BotConfig, secret
from sandward.bots.http import POLL_SECONDS, body_of, platform_errors
from sandward.bots.matrix.encryption import Encryption
from sandward.bots.matrix.events import CHOICES, EVENT_FIELDS, mentions, read_event, text_at
from sandward.bots.matrix.session import Session
from sandward.bots.platform import Accept, Attachment, Event, Outgoing, PlatformError
from sandward.bots.rates import Pace
from sandward.bots.text import split, without_mention
from sandward.wire.home import sandward_home

_REFRESH_TOKEN = "SANDWARD_BOT_REFRESH_TOKEN"
_EVENTS = {"types": ["m.room.message", "m.room.encrypted", "m.reaction", "m.room.member"], "limit": 50}
_NOTHING = {"not_types": ["*"]}
_FILTER = {
    "account_data": _NOTHING,
    "room": {"timeline": _EVENTS, "state": _NOTHING, "ephemeral": _NOTHING, "account_data": _NOTHING},
}
# A message's key travels apart from it, and can come later.
_KEY_WAIT_SECONDS, _KEY_POLL_SECONDS, _MAX_WAITING = 60, 5, 100
# Base64 makes an encrypted event a third larger.
_MAX_ENCRYPTED_BYTES, _MAX_ENCRYPTED_TEXT = 45_000, 7_000
_TYPING_MILLISECONDS = 6000

logger = logging.getLogger(__name__)


class Matrix:
    # An event holds 65,536 bytes of JSON, in which a character can take six.
    max_text, max_html = 10_000, 3_500
    # The homeserver has limits of its own, and says when to slow down.
    max_download = max_upload = 2**40

    def __init__(self, config: BotConfig, token: str) -> None:
        self.pace = Pace()
        self._config = config
        refresh_token = secret(_REFRESH_TOKEN) if os.environ.get(_REFRESH_TOKEN, "").strip() else ""
        folder = sandward_home() / "bots" / f"{config.name}.matrix"
        self._session = Session(str(config.api_url), token, refresh_token, folder)
        self._client, self._call = self._session.client, self._session.call
        self._encryption = Encryption(self._session)
        self._names: list[str] = []

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._client.close()

    async def account(self) -> str:
        me = await self._call(self._client.whoami)
        self._client.user_id, self._names = me.user_id, [me.user_id]
        await self._encryption.start(me.device_id)
        if self._config.mentions_only:
            with contextlib.suppress(PlatformError):  # A client writes this in place of a mention.
                self._names += filter(None, [(await self._call(self._client.get_displayname)).displayname])
        return str(me.user_id)

    async def listen(self, cursor: str, accept: Accept) -> None:
        """The cursor is a sync token and, on a second line, the events that wait for their keys."""
        since, _, held = cursor.partition("\n")
        waiting: list[tuple[str, dict[str, Any], float, float]] = json.loads(held or "[]")
        # A sync from nowhere has every open invitation. What was said before the first start is not for us.
        self._client.next_batch = ""
        # Synapse answers a repeated request from a cache, so each run's filter is one of its own.
        wanted = {**_FILTER, "presence": {"not_types": ["*", uuid.uuid4().hex]}}
        now = await self._call(lambda: self._client.sync(0, wanted))
        invitations = self._invitations(now)
        if not since:
            accept([], since := now.next_batch)
        backlog = True
        while True:
            invitations = {room for room in invitations if not await self._join(room)}
            wait = 1 if backlog else 1000 * (_KEY_POLL_SECONDS if waiting else POLL_SECONDS)
            sync = await self._call(functools.partial(self._client.sync, wait, wanted, since))
            invitations |= self._invitations(sync)
            arrived, waiting, events = waiting, [], []
            for room, joined in sync.rooms.join.items():
                for source in await self._since(since, room, joined.timeline):
                    # The sender's server picks the timestamp, so the rate limit trusts it only for a backlog.
                    sent = min(time.time(), source["origin_server_ts"] / 1000) if backlog else time.time()
                    if source["sender"] != self._client.user_id:
                        arrived.append((room, source, sent, time.time() + _KEY_WAIT_SECONDS))
            for room, source, sent, deadline in arrived:
                plain = self._encryption.decrypt(room, source)
                if plain is None and (backlog or time.time() < deadline) and len(waiting) < _MAX_WAITING:
                    waiting.append((room, source, sent, deadline))
                elif event := await self._read(room, plain or source, sent):
                    events.append(event)
            since, backlog = sync.next_batch, False
            accept(events, f"{since}\n{json.dumps(waiting)}" if waiting else since)
            await self._encryption.keep_up(sync)

    async def send(self, message: Outgoing) -> str:
        room, encrypted = message.chat, await self._encryption.covers(message.chat)
        # With no `format` the body is plain, and with empty mentions "@room" in it rings nobody.
        content: dict[str, Any] = {"msgtype": "m.text", "body": message.text, "m.mentions": {}}
        if message.content is not None:
            content |= await self._upload(message, message.content, encrypted)
        elif message.html:
            content |= {"format": "org.matrix.custom.html", "formatted_body": _with_breaks(message.html)}
        if message.replaces:
            relation = {"rel_type": "m.replace", "event_id": message.replaces}
            content = {**content, "m.new_content": content, "m.relates_to": relation}
        elif message.thread:
            reply = {"is_falling_back": True, "m.in_reply_to": {"event_id": message.thread}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": message.thread, **reply}
        if encrypted and len(json.dumps(content)) > _MAX_ENCRYPTED_BYTES:
            *first, content["body"] = split(message.text, _MAX_ENCRYPTED_TEXT)
            for number, part in enumerate(first):
                await self._put(
                    room, "m.room.message", {**content, "body": part}, f"{message.key}/{number}", True
                )
        event_id = await self._put(room, "m.room.message", content, message.key, encrypted)
        for key in CHOICES if message.buttons else ():
            reaction = {"m.relates_to": {"rel_type": "m.annotation", "event_id": event_id, "key": key}}
            with contextlib.suppress(PlatformError):  # They only save the operator a search.
                await self._put(room, "m.reaction", reaction, f"{message.key}/{key}", False)
        return event_id

    async def show_typing(self, chat: str, thread: str) -> None:
        await self._call(lambda: self._client.room_typing(chat, timeout=_TYPING_MILLISECONDS))

    async def acknowledge(self, press: Event) -> None:
        """A reaction has no spinner."""

    async def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        url, *secrets = [attachment.source]
        with contextlib.suppress(ValueError):
            url, *secrets = map(str, json.loads(url)) if url.startswith("[") else [url]
        if not (match := re.fullmatch(r"mxc://([\w\[][\w.:\]-]*)/([\w-]+)", url)):
            raise PlatformError("it has no address", 400)
        # nio's own download would read all of it, however large.
        path = nio.Api.download(match[1], match[2])[1].partition("?")[0]
        sealed = bytearray()
        with platform_errors():
            async for chunk in body_of(await self._session.get(path)):
                if not secrets:
                    yield chunk
                    continue
                sealed += chunk
                if len(sealed) > self._config.max_file_bytes:
                    raise PlatformError(f"it is larger than {self._config.max_file_bytes} bytes", 413)
        if secrets:
            try:
                yield decrypt_attachment(bytes(sealed), *secrets)
            except (nio.EncryptionError, ValueError, TypeError):
                raise PlatformError("it could not be decrypted", 400) from None

    async def _read(self, room: str, source: dict[str, Any], sent: float) -> Event | None:
        event = read_event(room, source, sent)
        if not event or not self._config.mentions_only or self._config.is_operators_chat(room):
            return event
        if mentions(source.get("content"), self._client.user_id):
            return replace(event, text=without_mention(event.text, *self._names))
        try:
            members = (await self._call(lambda: self._client.joined_members(room))).members
        except PlatformError as error:
            if not error.final:
                raise
            return None  # The bot has been put out of the room.
        return replace(event, overheard=len(members) > 2)

    async def _upload(self, message: Outgoing, data: bytes, encrypted: bool) -> dict[str, Any]:
        kind = message.image_type or mimetypes.guess_type(message.text)[0] or "application/octet-stream"
        # The homeserver learns neither the name nor the type of an encrypted file.
        name = None if encrypted else message.text
        uploaded, keys = await self._call(
            lambda: self._client.upload(io.BytesIO(data), kind, name, encrypt=encrypted, filesize=len(data))
        )
        place = {"url": uploaded.content_uri}
        return {
            "msgtype": "m.image" if message.image_type else "m.file",
            "info": {"mimetype": kind, "size": len(data)},
            **({"file": keys | place} if encrypted else place),
        }

    async def _put(self, room: str, kind: str, content: dict[str, Any], key: str, encrypted: bool) -> str:
        """The homeserver takes a transaction id once, so a repeat after a crash is not shown twice."""
        if encrypted:
            kind, content = await self._encryption.encrypt(room, kind, content)
        return await self._session.send_event(room, kind, content, hashlib.sha256(key.encode()).hexdigest())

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
            await self._call(lambda: self._client.join(room))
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
                page = await self._call(
                    functools.partial(
                        self._client.room_messages, room, start, end, limit=100, message_filter=_EVENTS
                    )
                )
            except PlatformError as error:
                if not error.final:
                    raise
                break  # The bot has been put out of the room.
            events, start = [each.source for each in reversed(page.chunk)] + events, page.chunk and page.end
        first = max((index for index, each in enumerate(events) if self._lets_in(each)), default=0)
        # What a sender has encrypted may turn out to be no event at all.
        return [each for each in events[first:] if each.keys() >= EVENT_FIELDS]

    def _lets_in(self, source: dict[str, Any]) -> bool:
        before, after = self._change(source)
        return after == "invite" or (after == "join" and before not in ("invite", "join"))

    def _change(self, source: dict[str, Any]) -> tuple[str, str]:
        """The bot's membership before and after an event that is about it."""
        if (source.get("type"), source.get("state_key")) != ("m.room.member", self._client.user_id):
            return "", ""
        return text_at(source, "unsigned", "prev_content", "membership"), text_at(
            source, "content", "membership"
        )


def _with_breaks(html: str) -> str:
    """Here, unlike on the other platforms, a line break in HTML is only a space."""
    pieces = re.split(r"(<pre>.*?</pre>)", html, flags=re.DOTALL)
    return "".join(each if each.startswith("<pre>") else each.replace("\n", "<br>") for each in pieces)
