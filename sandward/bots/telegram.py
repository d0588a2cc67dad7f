"""Telegram, through aiogram, by long polling."""

import asyncio
import contextlib
import dataclasses
import re
import time
from collections.abc import AsyncIterator, Iterator

from aiogram import Bot, exceptions, types
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import PRODUCTION, TelegramAPIServer
from aiogram.utils.token import TokenValidationError

from sandward.bots.config import BotConfig
from sandward.bots.http import POLL_SECONDS, TRANSFER_SECONDS, platform_errors
from sandward.bots.platform import LABELS, Accept, Attachment, ChatMoved, Event, Outgoing, PlatformError
from sandward.bots.rates import Pace, Rate
from sandward.bots.text import without_mention
from sandward.wire.errors import field_refusal

_STATUSES = {
    exceptions.TelegramBadRequest: 400,
    exceptions.TelegramUnauthorizedError: 401,
    exceptions.TelegramForbiddenError: 403,
    exceptions.TelegramNotFound: 404,
    exceptions.TelegramEntityTooLarge: 413,
}
_FILE_NAMES = {
    "document": "file",
    "photo": "photo.jpg",
    "video": "video.mp4",
    "video_note": "video.mp4",
    "audio": "audio.mp3",
    "voice": "voice.ogg",
}
_ALBUM_SECONDS = 1
_PHOTO_TYPES, _MAX_PHOTO_BYTES = ("image/png", "image/jpeg", "image/webp"), 10**7


class Telegram:
    max_text = max_html = 4096
    max_download, max_upload = 20 * 2**20, 50 * 10**6

    def __init__(self, config: BotConfig, token: str) -> None:
        self.pace = Pace([Rate(30, 1)], lambda chat: [Rate(1, 1), *[Rate(20, 60)] * chat.startswith("-")])
        server = TelegramAPIServer.from_base(config.api_url) if config.api_url else PRODUCTION
        try:
            self._bot = Bot(token, AiohttpSession(api=server))  # With no parse mode, text is plain.
        except TokenValidationError:
            raise field_refusal("SANDWARD_BOT_TOKEN", "is not a Telegram bot's token") from None
        self._username = ""
        self._mentions_only = config.mentions_only

    def connected(self) -> contextlib.AbstractAsyncContextManager[object]:
        return self._bot.session

    async def account(self) -> str:
        with _errors():
            me = await self._bot.get_me()
        self._username = (me.username or "").lower()
        return str(me.id)

    async def listen(self, cursor: str, accept: Accept) -> None:
        # An offset serves only to confirm. One that was kept could hide updates, as after a quiet week their
        # numbers begin anew.
        offset = None
        while True:
            updates = await self._poll(offset)
            if updates and updates[-1].message and updates[-1].message.media_group_id:
                await asyncio.sleep(_ALBUM_SECONDS)  # Its other files are on their way.
                updates = await self._poll(offset)
            accept(self._events(updates), "")
            offset = updates[-1].update_id + 1 if updates else None

    async def send(self, message: Outgoing) -> str:
        with _errors():
            try:
                return await self._send(int(message.chat), message)
            except exceptions.TelegramBadRequest as error:
                if not (message.thread and re.search("thread|topic", error.message, re.IGNORECASE)):
                    raise
        return await self.send(dataclasses.replace(message, thread=""))  # Its topic is closed or deleted.

    async def show_typing(self, chat: str, thread: str) -> None:
        with _errors():
            await self._bot.send_chat_action(
                int(chat), "typing", message_thread_id=int(thread) if thread else None
            )

    async def acknowledge(self, press: Event) -> None:
        with _errors():
            await self._bot.answer_callback_query(press.id)

    async def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        session = self._bot.session
        with _errors():
            url = session.api.file_url(
                self._bot.token, (await self._bot.get_file(attachment.source)).file_path or ""
            )
            async for chunk in session.stream_content(url, timeout=TRANSFER_SECONDS):
                yield chunk

    async def _poll(self, offset: int | None) -> list[types.Update]:
        with _errors():
            return await self._bot.get_updates(
                offset,
                timeout=POLL_SECONDS,
                allowed_updates=["message", "callback_query"],
                request_timeout=2 * POLL_SECONDS,
            )

    async def _send(self, chat: int, message: Outgoing) -> str:
        topic = int(message.thread) if message.thread else None
        no_preview = types.LinkPreviewOptions(is_disabled=True)
        if message.replaces:
            await self._bot.edit_message_text(
                text=message.text,
                chat_id=chat,
                message_id=int(message.replaces),
                link_preview_options=no_preview,
            )
            return message.replaces
        if message.content is not None:
            file = types.BufferedInputFile(message.content, message.text)
            if message.image_type in _PHOTO_TYPES and len(message.content) <= _MAX_PHOTO_BYTES:
                with contextlib.suppress(exceptions.TelegramBadRequest):  # Such as one that is too narrow.
                    sent = await self._bot.send_photo(
                        chat, file, message_thread_id=topic, request_timeout=TRANSFER_SECONDS
                    )
                    return str(sent.message_id)
            sent = await self._bot.send_document(
                chat, file, message_thread_id=topic, request_timeout=TRANSFER_SECONDS
            )
            return str(sent.message_id)
        row = [
            types.InlineKeyboardButton(text=label, callback_data=choice) for choice, label in LABELS.items()
        ]
        sent = await self._bot.send_message(
            chat,
            message.html or message.text,
            parse_mode="HTML" if message.html else None,
            message_thread_id=topic,
            link_preview_options=no_preview,
            reply_markup=types.InlineKeyboardMarkup(inline_keyboard=[row]) if message.buttons else None,
        )
        return str(sent.message_id)

    def _events(self, updates: list[types.Update]) -> list[Event]:
        """An album comes as a message for each file, and is one request."""
        events: list[tuple[str | None, Event]] = []
        for update in updates:
            if (press := update.callback_query) and press.message and press.data in LABELS:
                origin = (press.id, str(press.message.chat.id), str(press.from_user.id), time.time())
                thread = _topic(press.message) if isinstance(press.message, types.Message) else ""
                events.append(
                    (
                        None,
                        Event(
                            *origin, target=str(press.message.message_id), choice=press.data, thread=thread
                        ),
                    )
                )
            elif update.message and (event := self._event(update.message)):
                album = update.message.media_group_id
                index = next((i for i, (each, _) in enumerate(events) if album and each == album), None)
                if index is None:
                    events.append((album, event))
                else:
                    events[index] = (album, _merged(events[index][1], event))
        return [event for _, event in events]

    def _event(self, message: types.Message) -> Event | None:
        if message.migrate_to_chat_id or message.migrate_from_chat_id:
            old, new = (
                each or message.chat.id for each in (message.migrate_from_chat_id, message.migrate_to_chat_id)
            )
            return Event(f"moved/{old}", str(old), "", message.date.timestamp(), moved_to=str(new))
        if not message.from_user or message.from_user.is_bot or message.sender_chat:
            return None
        text = message.text or message.caption or ""
        if addressed := re.match(r"(/\w+)@(\w+)", text):
            if addressed[2].lower() != self._username:
                return None
            text = addressed[1] + text[addressed.end() :]
        overheard = False
        if self._mentions_only and message.chat.type != "private":
            overheard = not (addressed or re.search(rf"(?<!\w)@{self._username}\b", text, re.IGNORECASE))
            text = without_mention(text, f"@{self._username}")
        attachments = []
        for kind, default in _FILE_NAMES.items():
            if file := getattr(message, kind):
                file = file[-1] if kind == "photo" else file  # Its largest size.
                name = getattr(file, "file_name", None) or default
                attachments.append(Attachment(name, file.file_id, file.file_size or 0))
        if not (text or attachments) and message.chat.type != "private":
            return None  # Such as the news that someone has joined.
        chat, thread = message.chat.id, _topic(message)
        target = str(message.reply_to_message.message_id) if message.reply_to_message else ""
        origin = (
            f"{chat}/{message.message_id}",
            str(chat),
            str(message.from_user.id),
            message.date.timestamp(),
        )
        # In a topic, a message that replies to nothing claims to reply to the topic's first.
        target = "" if target == thread else target
        return Event(*origin, text, tuple(attachments), target, thread=thread, overheard=overheard)


def _topic(message: types.Message) -> str:
    """Outside a forum a chain of replies has a thread's id too, but nothing can be sent to that."""
    return str(message.message_thread_id or "") if message.is_topic_message else ""


def _merged(first: Event, later: Event) -> Event:
    text = f"{first.text}\n{later.text}".strip()
    attachments, overheard = first.attachments + later.attachments, first.overheard and later.overheard
    return dataclasses.replace(first, text=text, attachments=attachments, overheard=overheard)


@contextlib.contextmanager
def _errors() -> Iterator[None]:
    try:
        with platform_errors():
            yield
    except exceptions.TelegramRetryAfter as error:
        raise PlatformError("too many requests", 429, error.retry_after) from None
    except exceptions.TelegramMigrateToChat as error:
        raise ChatMoved(str(error.migrate_to_chat_id)) from None
    except exceptions.AiogramError as error:
        if (
            isinstance(error, exceptions.TelegramAPIError)
            and type(error) is not exceptions.TelegramNetworkError
        ):
            raise PlatformError(error.message, _STATUSES.get(type(error), 0)) from None
        # Its text may quote the URL, which holds the token.
        raise PlatformError(f"the connection failed ({type(error).__name__})") from None
