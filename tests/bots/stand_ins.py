"""MAX's and Telegram's Bot APIs on loopback, with their documented limits. A call past one is a `fault`."""

import asyncio
import collections
import contextlib
import html
import itertools
import json
import re
import socket
import threading
import time
import urllib.request
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Post:
    id: str
    text: str
    content: bytes | None = None
    # By label.
    buttons: dict | None = None
    html: str = ""
    thread: str = ""
    is_image: bool = False


PNG = b"\x89PNG\r\n\x1a\n and the rest"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class StandIn:
    user, operator, stranger = "11", "22", "33"
    chat, operators_chat = "11", "-500"

    def __init__(self):
        self.updates, self.faults, self.files, self.answered = [], [], {}, []
        # Statuses with which to refuse the next messages.
        self.refusals = []
        # The chats that were shown typing, and those that refuse everything for now.
        self.typing, self.away = [], set()
        self.confirmed = self._quiet_until = 0
        self._posts, self._calls = collections.defaultdict(list), collections.defaultdict(list)
        self._numbers = itertools.count(1)
        self._loop = asyncio.new_event_loop()
        self._runner = self._loop.run_until_complete(self._start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self.handle)
        runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert self.faults == []

    def posts(self, chat):
        return list(self._posts[chat])

    def require(self, holds, problem, status=400):
        if not holds:
            self.faults.append(problem)
            raise self.error(status, problem)

    def limit(self, what, calls, seconds):
        now = time.monotonic()
        self.require(
            sum(each > now - seconds for each in self._calls[what]) < calls, f"{what}: too fast", 429
        )
        self._calls[what].append(now)

    def post(self, chat, text, content=None, buttons=None, **more):
        if chat in self.away:
            raise self.error(503, "away")
        if more.get("html"):
            self.require(set(re.findall("</?([^>]*)>", text)) <= {"b", "i", "s", "code", "pre"}, "a tag")
            text = html.unescape(re.sub("<[^>]*>", "", text))
        self.require(time.monotonic() >= self._quiet_until, "retry_after was not obeyed", 429)
        if self.refusals:
            self._quiet_until = time.monotonic() + (self.refusals[0] == 429)
            raise self.error(self.refusals.pop(0), "scripted")
        self._posts[chat].append(Post(str(next(self._numbers)), text, content, buttons, **more))
        return self._posts[chat][-1].id

    def edit(self, message_id, text):
        [post] = [each for posts in self._posts.values() for each in posts if each.id == message_id]
        post.text = text

    def keep(self, content):
        self.files[name := f"f{next(self._numbers)}"] = content
        return name

    async def pending(self, confirmed, seconds):
        self.confirmed = max(self.confirmed, confirmed)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.updates[self.confirmed :]:
                    await asyncio.sleep(0.01)
        return self.updates[self.confirmed :][:100]

    def error(self, status, problem):
        error = web.HTTPBadRequest(
            text=json.dumps(self.error_body(status, problem)), content_type="application/json"
        )
        error.set_status(status)
        return error


class MaxStandIn(StandIn):
    name, token = "max", "max-token-0123456789"

    def __init__(self):
        super().__init__()
        self.subscription, self.polled, self._unready = None, False, set()

    def error_body(self, status, problem):
        return {"code": problem if "." in problem else None, "message": problem}

    def error(self, status, problem):
        error = super().error(status, problem)
        error.headers.update({"Retry-After": "1"} if status == 429 else {})
        return error

    async def handle(self, request):
        path, query = request.match_info["path"], request.query
        if path.startswith("files/"):
            self.require("Authorization" not in request.headers, "a file host got the token")
            if request.method == "GET":
                return web.Response(
                    body=self.files.get(path[6:]), status=200 if path[6:] in self.files else 404
                )
            part = (await request.post())["data"]
            self._unready.add(token := self.keep((part.filename, part.file.read())))
            answer = {"token": token}
            return web.json_response({"photos": {"p": answer}} if path.endswith("image") else answer)
        if request.headers.get("Authorization") != self.token:
            raise self.error(401, "verify.token")
        self.limit("all", 30, 1)
        body = await request.json() if request.can_read_body else {}
        if path.startswith("chats/"):
            _, chat, path = path.replace("members/me", "membership").split("/")
            query = {"chat_id": chat}
        return web.json_response(await getattr(self, f"{request.method.lower()}_{path}")(query, body))

    async def get_me(self, query, body):
        return {"user_id": 1, "is_bot": True, "username": "Test_bot"}

    async def get_membership(self, query, body):
        return {"is_admin": query["chat_id"] == self.operators_chat}

    async def post_actions(self, query, body):
        self.require(body == {"action": "typing_on"}, "action")
        self.typing.append(query["chat_id"])
        return {"success": True}

    async def put_messages(self, query, body):
        self.edit(query["message_id"], body["text"])
        return {"success": True}

    async def get_updates(self, query, body):
        self.require(not self.subscription, "polling beside a webhook", 405)
        self.require(0 <= int(query["timeout"]) <= 90, "timeout")
        self.limit("polling", 1, 0.3)
        # With no marker, it gives only the latest.
        updates = await self.pending(int(query.get("marker", len(self.updates) - 1)), int(query["timeout"]))
        self.polled = True
        return {"updates": updates, "marker": self.confirmed + len(updates)}

    async def get_subscriptions(self, query, body):
        return {"subscriptions": [{"url": self.subscription["url"]}] if self.subscription else []}

    async def post_subscriptions(self, query, body):
        self.subscription = body
        threading.Thread(target=self.deliver).start()
        return {"success": True}

    async def post_uploads(self, query, body):
        self.require(query["type"] in ("file", "image"), "type")
        return {"url": f"{self.url}/files/upload-{query['type']}"}

    async def post_answers(self, query, body):
        self.limit("answers", 2, 1)
        self.require(body.get("notification") or body.get("message"), "an empty answer")
        self.answered.append(query["callback_id"])
        return {"success": True}

    async def post_messages(self, query, body):
        text, attached = (
            body.get("text", ""),
            {each["type"]: each["payload"] for each in body.get("attachments", [])},
        )
        self.require(len(text) <= 4000 and (text.strip() or attached), "the text's length")
        self.require(body.get("format", "html") == "html", "text was sent as Markdown")
        content = buttons = None
        if file := attached.get("file") or attached.get("image"):
            if (token := file["token"]) in self._unready:
                self._unready.remove(token)
                raise self.error(400, "attachment.not.ready")
            text, content = self.files[token]
        if "inline_keyboard" in attached:
            (row,) = attached["inline_keyboard"]["buttons"]
            buttons = {each["text"][0]: each["payload"] for each in row}
            self.require(
                all(len(each["text"]) <= 128 and len(each["payload"]) <= 1024 for each in row), "a button"
            )
        more = {"html": text * ("format" in body), "is_image": "image" in attached}
        return {"message": {"body": {"mid": self.post(query["chat_id"], text, content, buttons, **more)}}}

    def push(self, update, secret=None):
        headers = {"X-Max-Bot-Api-Secret": secret or self.subscription["secret"]}
        request = urllib.request.Request(self.subscription["url"], json.dumps(update).encode(), headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()

    def deliver(self, lock=threading.Lock()):  # noqa: B008
        """What the webhook doesn't take waits for the next try."""
        with lock, contextlib.suppress(OSError):
            while self.subscription and self.updates[self.confirmed :]:
                self.push(self.updates[self.confirmed])
                self.confirmed += 1

    def add(self, kind, **update):
        self.updates.append({"update_type": kind, "timestamp": int(time.time() * 1000), **update})
        self.deliver()

    def say(self, chat, user, text, file=None, reply_to=None):
        body = {"mid": f"mid.{next(self._numbers)}", "text": text}
        if file:
            payload = {"url": f"{self.url}/files/{self.keep(file[1]) if file[1] else 'gone'}"}
            body["attachments"] = [{"type": "file", "filename": file[0], "payload": payload}]
        recipient = {"chat_id": int(chat), "chat_type": "chat" if chat.startswith("-") else "dialog"}
        message = {"sender": {"user_id": int(user)}, "recipient": recipient, "body": body}
        link = reply_to and {"type": "reply", "message": {"mid": reply_to.id}}
        self.add("message_created", message={**message, "link": link})

    def press(self, chat, user, post, label):
        message = {
            "sender": {"user_id": 1, "is_bot": True},
            "recipient": {"chat_id": int(chat)},
            "body": {"mid": post.id},
        }
        callback = {
            "callback_id": f"c{post.id}",
            "timestamp": next(self._numbers),
            "payload": post.buttons[label],
        }
        self.add("message_callback", message=message, callback={**callback, "user": {"user_id": int(user)}})


class TelegramStandIn(StandIn):
    name, token = "telegram", "1:telegram-token-0123456789"

    def __init__(self):
        super().__init__()
        # The groups that have become supergroups, with their new ids.
        self.moved, self.deleted_topics = {}, set()

    def error_body(self, status, problem):
        parameters = {"retry_after": 1} if status == 429 else {}
        if problem in self.moved.values():
            parameters = {"migrate_to_chat_id": int(problem)}
        return {"ok": False, "error_code": status, "description": problem, "parameters": parameters}

    async def handle(self, request):
        prefix, _, name = request.match_info["path"].rpartition("/")
        if prefix == f"file/bot{self.token}":
            return web.Response(body=self.files[name])
        if prefix != f"bot{self.token}":
            raise self.error(401, "Unauthorized")
        return web.json_response({"ok": True, "result": await getattr(self, name)(await request.post())})

    async def getMe(self, form):
        return {"id": 1, "is_bot": True, "first_name": "Bot", "username": "Test_bot"}

    async def getUpdates(self, form):
        self.require("callback_query" in form["allowed_updates"], "allowed_updates")
        return await self.pending(int(form.get("offset", 0)), int(form.get("timeout", 0)))

    async def getFile(self, form):
        self.require(len(self.files[form["file_id"]]) <= 20 * 2**20, "file is too big")
        return {"file_id": form["file_id"], "file_unique_id": "u", "file_path": form["file_id"]}

    async def answerCallbackQuery(self, form):
        self.require(len(form.get("text", "")) <= 200, "the answer's length")
        self.answered.append(form["callback_query_id"])
        return True

    async def sendMessage(self, form):
        self.require(
            form["text"].strip() and len(form["text"].encode("utf-16-le")) <= 2 * 4096, "the text's length"
        )
        buttons = None
        if "reply_markup" in form:
            (row,) = json.loads(form["reply_markup"])["inline_keyboard"]
            buttons = {each["text"][0]: each["callback_data"] for each in row}
            self.require(
                all(1 <= len(each.encode()) <= 64 for each in buttons.values()), "BUTTON_DATA_INVALID"
            )
        return self._sent(form, form["text"], None, buttons)

    async def sendDocument(self, form):
        part = form[form["document"].removeprefix("attach://")]
        self.require(0 < len(content := part.file.read()) <= 50 * 10**6, "the file's size", 413)
        return self._sent(form, part.filename, content)

    async def sendPhoto(self, form):
        part = form[form["photo"].removeprefix("attach://")]
        return self._sent(form, part.filename, part.file.read(), is_image=True)

    async def sendChatAction(self, form):
        self.require(form["action"] == "typing", "action")
        self.typing.append(form["chat_id"])
        return True

    async def editMessageText(self, form):
        self.edit(form["message_id"], form["text"])
        return self._message(form["chat_id"], form["message_id"])

    def _sent(self, form, *post, **more):
        chat, topic = form["chat_id"], form.get("message_thread_id", "")
        if chat in self.moved:
            raise self.error(400, self.moved[chat])
        if topic in self.deleted_topics:
            raise self.error(400, "Bad Request: message thread not found")
        self.require(form.get("parse_mode", "HTML") == "HTML", "text was sent as Markdown")
        more |= {"thread": topic, "html": form["text"] if "parse_mode" in form else ""}
        self.limit("all", 30, 1)
        self.limit(chat, 1, 1)
        if chat.startswith("-"):
            self.limit(f"group {chat}", 20, 60)
        return self._message(chat, self.post(chat, *post, **more))

    def _message(self, chat, message_id):
        kind = "supergroup" if chat.startswith("-") else "private"
        return {
            "message_id": int(message_id),
            "date": int(time.time()),
            "chat": {"id": int(chat), "type": kind},
        }

    def _from(self, user):
        return {"from": {"id": int(user), "is_bot": False, "first_name": self.operator}}

    def say(self, chat, user, text, file=None, reply_to=None, **more):
        message = self._message(chat, next(self._numbers)) | self._from(user) | more
        message["caption" if file else "text"] = text
        if file:
            message["document"] = {"file_id": self.keep(file[1]), "file_unique_id": "u", "file_name": file[0]}
        if reply_to:
            message["reply_to_message"] = self._message(chat, reply_to.id)
        self.updates.append({"update_id": len(self.updates), "message": message})

    def press(self, chat, user, post, label):
        press = {"id": f"c{next(self._numbers)}", "chat_instance": "i", "data": post.buttons[label]}
        press |= {"message": self._message(chat, post.id), **self._from(user)}
        self.updates.append({"update_id": len(self.updates), "callback_query": press})
