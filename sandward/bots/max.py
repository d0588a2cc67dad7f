"""MAX, through a thin client of its Bot API. Updates come by webhook, or by polling."""

import asyncio
import contextlib
import hmac
import logging
import re
import ssl
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import aiohttp
from aiohttp import web

from sandward.bots.config import BotConfig, WebhookConfig, secret
from sandward.bots.http import POLL_SECONDS, TRANSFER_SECONDS, body_of, platform_errors
from sandward.bots.platform import LABELS, Accept, Attachment, Event, Outgoing, PlatformError
from sandward.bots.rates import Pace, Rate
from sandward.bots.text import without_mention
from sandward.bots.workers import persist
from sandward.wire.errors import field_refusal

_API_URL = "https://platform-api2.max.ru"
_SECRET_VARIABLE = "SANDWARD_BOT_WEBHOOK_SECRET"
_UPDATE_TYPES = ["message_created", "message_callback", "bot_started", "bot_added"]
_FILE_NAMES = {"file": "file", "image": "image.jpg", "video": "video.mp4", "audio": "audio.mp3"}
_POLL_PAUSE_SECONDS = 0.5
# MAX drops a subscription after eight hours of failures.
_SUBSCRIPTION_SECONDS = 3600
_NOT_READY_PAUSES = (0.5, 1, 2, 4, 8, 16)
_MAX_IMAGE_BYTES = 50 * 10**6
_ADMINS_ONLY = "In a group, MAX shows me messages only if I am an administrator."

logger = logging.getLogger(__name__)


class Max:
    max_text = max_html = 4000
    max_download = max_upload = 4 * 10**9

    def __init__(self, config: BotConfig, token: str) -> None:
        self.pace = Pace(for_chat=lambda _: [Rate(2, 1)])
        self._calls = Pace([Rate(30, 1)])
        self._config = config
        self._url = (config.api_url or _API_URL).rstrip("/")
        self._token = token
        self._me: dict[str, Any] = {}
        self._secret = secret(_SECRET_VARIABLE) if config.webhook else ""
        if config.webhook and not re.fullmatch(r"[\w-]{16,256}", self._secret):
            raise field_refusal(_SECRET_VARIABLE, "must be 16 to 256 letters, digits, dashes or underscores")
        self._trusted = ssl.create_default_context()
        try:
            if config.ca_file:
                self._trusted.load_verify_locations(config.ca_file)
        except ssl.SSLError:
            raise field_refusal("ca_file", "holds no PEM certificate") from None

    def connected(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trusted), timeout=aiohttp.ClientTimeout(TRANSFER_SECONDS)
        )
        return self._session

    async def account(self) -> str:
        self._me = await self._call("GET", "me")
        operators = self._config.operators
        for chat in [*self._config.chats, *([operators.chat] if operators else [])]:
            with contextlib.suppress(PlatformError):  # It is a dialog, or the bot has yet to be added.
                if (await self._call("GET", f"chats/{chat}/members/me")).get("is_admin") is False:
                    logger.warning(
                        "the bot gets no messages from group %s until it is an administrator", chat
                    )
        return str(self._me["user_id"])

    async def listen(self, cursor: str, accept: Accept) -> None:
        if self._config.webhook:
            return await self._serve(self._config.webhook, accept)
        if (await self._call("GET", "subscriptions")).get("subscriptions"):
            raise field_refusal(
                "webhook", "MAX has one for this bot, so it can't poll; set it here, or remove it"
            )
        while True:
            # With no marker, MAX may give only the latest update: so get one at once.
            query = {"marker": cursor, "timeout": str(POLL_SECONDS)} if cursor else {"timeout": "0"}
            page = await self._call("GET", "updates", query | {"types": ",".join(_UPDATE_TYPES)})
            cursor = cursor if page.get("marker") is None else str(page["marker"])
            accept(self._events(page["updates"]), cursor)
            await asyncio.sleep(_POLL_PAUSE_SECONDS)

    async def send(self, message: Outgoing) -> str:
        if message.content is not None:
            if message.image_type and len(message.content) <= _MAX_IMAGE_BYTES:
                try:
                    return await self._send_file("image", message, message.content)
                except PlatformError as error:
                    if not error.final:
                        raise
            return await self._send_file("file", message, message.content)
        # With no `format` it is plain.
        body: dict[str, Any] = (
            {"text": message.html, "format": "html"} if message.html else {"text": message.text}
        )
        if message.replaces:
            await self._call("PUT", "messages", {"message_id": message.replaces}, body)
            return message.replaces
        if message.buttons:
            row = [{"type": "callback", "text": label, "payload": choice} for choice, label in LABELS.items()]
            body["attachments"] = [{"type": "inline_keyboard", "payload": {"buttons": [row]}}]
        return await self._post(message.chat, body)

    async def show_typing(self, chat: str, thread: str) -> None:
        await self._call("POST", f"chats/{chat}/actions", body={"action": "typing_on"})

    async def _post(self, chat: str, body: dict[str, Any]) -> str:
        query, pauses = {"chat_id": chat, "disable_link_preview": "true"}, list(_NOT_READY_PAUSES)
        while True:
            try:
                return str((await self._call("POST", "messages", query, body))["message"]["body"]["mid"])
            except PlatformError as error:
                # Here and not in the core, where each try would upload it again, and so never be ready.
                if "attachment.not.ready" not in str(error) or not pauses:
                    raise
                await asyncio.sleep(pauses.pop(0))

    async def acknowledge(self, press: Event) -> None:
        async with self.pace.turn(f"answers/{press.chat}"):
            query = {"callback_id": press.id.rpartition("/")[0]}
            await self._call("POST", "answers", query, {"notification": "Received"})

    async def download(self, attachment: Attachment) -> AsyncIterator[bytes]:
        with platform_errors():
            async for chunk in body_of(await self._session.get(self._file_url(attachment.source))):
                yield chunk

    async def _serve(self, webhook: WebhookConfig, accept: Accept) -> None:
        async def receive(request: web.BaseRequest) -> web.Response:
            given = request.headers.get("X-Max-Bot-Api-Secret", "")
            if not hmac.compare_digest(given.encode(errors="replace"), self._secret.encode()):
                return web.Response(status=403)
            try:
                update = await request.json()
            except ValueError:
                return web.Response(status=400)
            accept(self._events([update]), "")
            return web.Response()

        async with contextlib.AsyncExitStack() as stack:
            runner = web.ServerRunner(web.Server(receive, access_log=None), shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            host, _, port = webhook.listen.rpartition(":")
            try:
                await web.TCPSite(runner, host.strip("[]"), int(port)).start()
            except OSError as error:
                raise field_refusal("webhook.listen", str(error.strerror)) from None
            subscription = {"url": webhook.url, "update_types": _UPDATE_TYPES, "secret": self._secret}
            while True:
                await persist("subscribing", lambda: self._call("POST", "subscriptions", body=subscription))
                await asyncio.sleep(_SUBSCRIPTION_SECONDS)

    async def _send_file(self, kind: str, message: Outgoing, content: bytes) -> str:
        url = self._file_url((await self._call("POST", "uploads", {"type": kind}))["url"])
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("data", content, filename=message.text)
        uploaded = await _json(self._session.post(url, data=form))
        uploaded = next(iter((uploaded.get("photos") or {}).values()), uploaded)
        if "token" not in uploaded:
            raise PlatformError("the upload was not accepted", 400)
        attachment = {"type": kind, "payload": {"token": uploaded["token"]}}
        return await self._post(message.chat, {"attachments": [attachment]})

    def _events(self, updates: list[Any]) -> list[Event]:
        events = []
        for update in updates:
            try:
                if event := _event(update):
                    events.append(self._as_addressed(event, update.get("message")))
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                logger.warning("an update could not be read, and is skipped: %r", error)
        return events

    def _as_addressed(self, event: Event, message: dict[str, Any] | None) -> Event:
        if not (self._config.mentions_only and message and _is_group(message)):
            return event
        name = f"@{self._me.get('username') or self._me['user_id']}"
        marks = (message.get("body") or {}).get("markup") or ()
        named = re.search(rf"(?<!\w){re.escape(name)}\b", event.text, re.IGNORECASE) or any(
            each.get("type") == "user_mention" and each.get("user_id") == self._me["user_id"]
            for each in marks
        )
        names = [name, self._me.get("first_name") or name]
        return (
            replace(event, text=without_mention(event.text, *names))
            if named
            else replace(event, overheard=True)
        )

    def _file_url(self, url: str) -> str:
        """Files lie on other hosts, which never get the token."""
        if not url.startswith(("https://", f"{self._url}/")):
            raise PlatformError("its address is not an HTTPS one", 400)
        return url

    async def _call(
        self, method: str, path: str, query: dict[str, str] | None = None, body: object = None
    ) -> dict[str, Any]:
        options: dict[str, Any] = {"params": query, "json": body, "headers": {"Authorization": self._token}}
        options["timeout"] = aiohttp.ClientTimeout(2 * POLL_SECONDS)
        async with self._calls.turn(""):
            return await _json(self._session.request(method, f"{self._url}/{path}", **options))


async def _json(request: contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]) -> dict[str, Any]:
    with platform_errors():
        async with request as response:
            try:
                answer = await response.json(content_type=None)
            except ValueError:
                answer = None
    if response.ok and isinstance(answer, dict) and answer.get("success") is not False:
        return answer
    details = [answer.get("code"), answer.get("message")] if isinstance(answer, dict) else []
    after = response.headers.get("Retry-After", "")
    raise PlatformError(
        " ".join(map(str, filter(None, [response.status, *details]))),
        400 if response.ok and details else response.status,  # Some refusals come with a 200.
        int(after) if after.isdecimal() else 0,
    )


def _is_group(message: dict[str, Any]) -> bool:
    return message["recipient"].get("chat_type") in ("chat", "channel")


def _event(update: dict[str, Any]) -> Event | None:
    sent, message = update["timestamp"] / 1000, update.get("message")
    if update["update_type"] == "bot_started":
        chat = str(update["chat_id"])
        return Event(
            f"start/{chat}/{update['timestamp']}", chat, str(update["user"]["user_id"]), sent, "/start"
        )
    if update["update_type"] == "bot_added":
        chat, user = str(update["chat_id"]), str(update["user"]["user_id"])
        return Event(f"added/{chat}/{update['timestamp']}", chat, user, sent, notice=_ADMINS_ONLY)
    if update["update_type"] not in _UPDATE_TYPES or not message:
        return None
    chat, body = str(message["recipient"]["chat_id"]), message.get("body") or {}
    if callback := update.get("callback"):
        # Its id may be the keyboard's, the same for every press. The message's sender is the bot.
        user = str(callback["user"]["user_id"])
        press = (f"{callback['callback_id']}/{user}.{callback['timestamp']}", chat, user, sent)
        return (
            Event(*press, target=body["mid"], choice=callback["payload"])
            if callback["payload"] in LABELS
            else None
        )
    if not message.get("sender") or message["sender"].get("is_bot"):
        return None
    link = message.get("link") or {}
    parts = [body, link.get("message") or {}] if link.get("type") == "forward" else [body]
    attachments = tuple(
        Attachment(
            each.get("filename") or _FILE_NAMES[each["type"]], each["payload"]["url"], each.get("size") or 0
        )
        for part in parts
        for each in part.get("attachments") or ()
        if each["type"] in _FILE_NAMES
    )
    text = "\n".join(part["text"] for part in parts if part.get("text"))
    target = link["message"]["mid"] if link.get("type") == "reply" else ""
    if not (text or attachments) and _is_group(message):
        return None  # Such as a sticker.
    user = str(message["sender"]["user_id"])
    # A bare forward has no body, and so no id of its own.
    own_id = body.get("mid") or f"bare/{chat}/{user}/{update['timestamp']}/{parts[-1].get('mid', '')}"
    return Event(own_id, chat, user, sent, text, attachments, target)
