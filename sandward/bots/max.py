"""MAX, through a thin client of its Bot API. Updates come by webhook, or by polling."""

import asyncio
import contextlib
import hmac
import logging
import re
import ssl
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from aiohttp import web

from sandward.bots.config import BotConfig, WebhookConfig, secret
from sandward.bots.http import POLL_SECONDS, TRANSFER_SECONDS, body_of, platform_errors
from sandward.bots.platform import LABELS, Accept, Attachment, Event, Outgoing, PlatformError
from sandward.bots.rates import Pace, Rate
from sandward.bots.workers import persist
from sandward.wire.errors import field_refusal

_API_URL = "https://platform-api2.max.ru"
_SECRET_VARIABLE = "SANDWARD_BOT_WEBHOOK_SECRET"
_UPDATE_TYPES = ["message_created", "message_callback", "bot_started"]
_FILE_NAMES = {"file": "file", "image": "image.jpg", "video": "video.mp4", "audio": "audio.mp3"}
_POLL_PAUSE_SECONDS = 0.5
# MAX drops a subscription after eight hours of failures.
_SUBSCRIPTION_SECONDS = 3600
_NOT_READY_PAUSES = (0.5, 1, 2, 4, 8, 16)

logger = logging.getLogger(__name__)


class Max:
    max_text = 4000
    max_download = max_upload = 4 * 10**9

    def __init__(self, config: BotConfig, token: str) -> None:
        self.pace = Pace(for_chat=lambda _: [Rate(2, 1)])
        self._calls = Pace([Rate(30, 1)])
        self._config = config
        self._url = (config.api_url or _API_URL).rstrip("/")
        self._token = token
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
        return str((await self._call("GET", "me"))["user_id"])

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
            accept(_events(page["updates"]), cursor)
            await asyncio.sleep(_POLL_PAUSE_SECONDS)

    async def send(self, message: Outgoing) -> str:
        body: dict[str, Any] = {"text": message.text}  # With no `format` it is plain.
        if message.content is not None:
            body = {"attachments": [await self._upload(message.text, message.content)]}
        elif message.buttons:
            row = [{"type": "callback", "text": label, "payload": choice} for choice, label in LABELS.items()]
            body["attachments"] = [{"type": "inline_keyboard", "payload": {"buttons": [row]}}]
        query, pauses = {"chat_id": message.chat, "disable_link_preview": "true"}, list(_NOT_READY_PAUSES)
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
            accept(_events([update]), "")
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

    async def _upload(self, name: str, content: bytes) -> dict[str, Any]:
        url = self._file_url((await self._call("POST", "uploads", {"type": "file"}))["url"])
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("data", content, filename=name)
        uploaded = await _json(self._session.post(url, data=form))
        if "token" not in uploaded:
            raise PlatformError("the upload was not accepted", 400)
        return {"type": "file", "payload": {"token": uploaded["token"]}}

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


def _events(updates: list[Any]) -> list[Event]:
    events = []
    for update in updates:
        try:
            events.append(_event(update))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            logger.warning("an update could not be read, and is skipped: %r", error)
    return [each for each in events if each]


def _event(update: dict[str, Any]) -> Event | None:
    sent, message = update["timestamp"] / 1000, update.get("message")
    if update["update_type"] == "bot_started":
        chat = str(update["chat_id"])
        return Event(
            f"start/{chat}/{update['timestamp']}", chat, str(update["user"]["user_id"]), sent, "/start"
        )
    if update["update_type"] not in _UPDATE_TYPES or not message:
        return None
    chat, body = str(message["recipient"]["chat_id"]), message["body"]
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
    parts = [body, link["message"]] if link.get("type") == "forward" else [body]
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
    return Event(body["mid"], chat, str(message["sender"]["user_id"]), sent, text, attachments, target)
