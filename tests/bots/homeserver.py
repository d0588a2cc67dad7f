"""A real Synapse on loopback, and people who use it."""

import asyncio
import base64
import contextlib
import json
import os
import subprocess
import urllib.request
import uuid
from urllib.parse import quote

import nio
from nio.crypto import decrypt_attachment, encrypt_attachment

from tests.bots.stand_ins import Post, free_port
from tests.support.masters import CHECKOUT
from tests.support.processes import eventually

PYTHON = CHECKOUT / ".tools/synapse/bin/python"
_FAST = {"per_second": 1000, "burst_count": 1000}
_CONFIG = {
    "server_name": "localhost",
    "report_stats": False,
    "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
    "media_store_path": "media",
    "trusted_key_servers": [],
    "federation_domain_whitelist": [],
    "send_federation": False,
    "enable_registration": True,
    "enable_registration_without_verification": True,
    "macaroon_secret_key": "test",
    "bcrypt_rounds": 4,
    "rc_message": _FAST,
    "rc_registration": _FAST,
    "rc_room_creation": _FAST,
    "rc_login": {"address": _FAST, "account": _FAST},
    "rc_joins": {"local": _FAST},
    "rc_invites": {"per_room": _FAST, "per_user": _FAST, "per_issuer": _FAST},
    "refreshable_access_token_lifetime": "3s",
}


class Homeserver:
    name = "matrix"

    def __init__(self, folder):
        port = free_port()
        listener = {
            "port": port,
            "bind_addresses": ["127.0.0.1"],
            "type": "http",
            "resources": [{"names": ["client"]}],
        }
        key = f"ed25519 a {base64.b64encode(os.urandom(32)).decode()}"
        (folder / "synapse.yaml").write_text(
            json.dumps({**_CONFIG, "listeners": [listener], "signing_key": key})
        )
        self.url, self._tokens = f"http://127.0.0.1:{port}", {}
        with (folder / "synapse.log").open("wb") as log:
            self._process = subprocess.Popen(
                [PYTHON, "-m", "synapse.app.homeserver", "-c", "synapse.yaml"],
                cwd=folder,
                stdout=log,
                stderr=log,
            )

    def ready(self):
        def answers():
            assert self._process.poll() is None
            with contextlib.suppress(OSError):
                return self.call(None, "GET", "client/versions")

        eventually(answers, 90)
        self.bot, self.user, self.operator, self.stranger = map(self._register, ("bot", "ann", "olga", "sam"))
        return self

    def afresh(self):
        """New rooms, and a new device for the bot: a test's bot starts with no keys."""
        for room in self.bots_rooms():
            self.call(self.bot, "POST", f"client/v3/rooms/{quote(room)}/leave", {})
        self.token = self.sign_in(self.bot)["access_token"]
        self.chat, self.operators_chat = self.room(self.user), self.room(self.operator)
        for room, owner, guest in (
            (self.chat, self.user, self.bot),
            (self.operators_chat, self.operator, self.bot),
        ):
            self.invite(room, owner, guest)
        self.call(self.stranger, "POST", f"client/v3/join/{quote(self.operators_chat)}", {})
        return self

    def close(self):
        self._process.kill()
        self._process.wait()

    def call(self, user, method, path, body=None):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {self._tokens[user]}"} if user else {}
        request = urllib.request.Request(f"{self.url}/_matrix/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=30
        ) as response:
            return response.read() if "download" in path else json.load(response)

    def _register(self, name):
        account = {"username": name, "password": "secret", "auth": {"type": "m.login.dummy"}}
        made = self.call(None, "POST", "client/v3/register", account)
        self._tokens[made["user_id"]] = made["access_token"]
        return made["user_id"]

    def sign_in(self, user, **more):
        who = {"type": "m.id.user", "user": user}
        login = {"type": "m.login.password", "identifier": who, "password": "secret", **more}
        return self.call(None, "POST", "client/v3/login", login)

    def events(self, chat):
        """As the homeserver has them."""
        reader = self.operator if chat == self.operators_chat else self.user
        return self.call(reader, "GET", f"client/v3/rooms/{quote(chat)}/messages?dir=f&limit=200")["chunk"]

    def room(self, owner):
        return self.call(owner, "POST", "client/v3/createRoom", {"preset": "public_chat"})["room_id"]

    def invite(self, room, owner, guest):
        self.call(owner, "POST", f"client/v3/rooms/{quote(room)}/invite", {"user_id": guest})

    def bots_rooms(self):
        return set(self.call(self.bot, "GET", "client/v3/joined_rooms")["joined_rooms"])

    def put(self, room, user, content, kind="m.room.message"):
        return self.call(user, "PUT", f"client/v3/rooms/{quote(room)}/send/{kind}/{uuid.uuid4()}", content)[
            "event_id"
        ]

    def say(self, chat, user, text, file=None, reply_to=None):
        if file:  # As most clients do, in a message of its own.
            url = self.call(user, "POST", "media/v3/upload", file[1])["content_uri"]
            self.put(chat, user, {"msgtype": "m.file", "body": file[0], "url": url})
        content = {"msgtype": "m.text", "body": text}
        if reply_to:
            content["body"] = f"> <{self.bot}> quoted\n> text\n\n{text}"
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to.id}}
        return self.put(chat, user, content)

    def press(self, chat, user, post, label):
        self.put(
            chat,
            user,
            {"m.relates_to": {"rel_type": "m.annotation", "event_id": post.id, "key": label}},
            "m.reaction",
        )

    def posts(self, chat):
        return [
            self.as_post(each)
            for each in self.events(chat)
            if (each["sender"], each["type"]) == (self.bot, "m.room.message")
        ]

    def as_post(self, event):
        content = event["content"]
        assert content["m.mentions"] == {}
        url = content.get("file", content).get("url")
        file = url and self.call(self.user, "GET", f"client/v1/media/download/{url[6:]}")
        return Post(
            event["event_id"],
            content["body"],
            file,
            html=content.get("formatted_body", ""),
            thread=content.get("m.relates_to", {}).get("event_id", ""),
            is_image=content["msgtype"] == "m.image",
        )


class EncryptedRooms:
    """The same homeserver, with both rooms encrypted, and a device each for the user and the operator."""

    def __init__(self, server):
        self._server, self._loop = server, asyncio.new_event_loop()
        self._devices = {}
        for room, owner in ((server.chat, server.user), (server.operators_chat, server.operator)):
            state = f"client/v3/rooms/{quote(room)}/state/m.room.encryption/"
            server.call(owner, "PUT", state, {"algorithm": "m.megolm.v1.aes-sha2"})
            self.new_device(owner)

    def __getattr__(self, name):
        return getattr(self._server, name)

    def new_device(self, user):
        if user in self._devices:
            self._run(self._devices[user].close())
        login = self.sign_in(user)
        settings = nio.AsyncClientConfig(store=nio.store.SqliteMemoryStore)
        device = self._devices[user] = nio.AsyncClient(self.url, config=settings)
        device.restore_login(user, login["device_id"], login["access_token"])
        self._run(device.keys_upload())

    def close(self):
        for device in self._devices.values():
            self._run(device.close())
        self._loop.close()

    def say(self, chat, user, text, file=None, reply_to=None):
        device, content = self._synced(user), {"msgtype": "m.text", "body": text}
        if file:
            sealed, keys = encrypt_attachment(file[1])
            keys["url"] = self.call(user, "POST", "media/v3/upload", sealed)["content_uri"]
            content = {"msgtype": "m.file", "body": text or file[0], "filename": file[0], "file": keys}
        if reply_to:
            content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to.id}}
        return self._run(device.room_send(chat, "m.room.message", content, None, True)).event_id

    def say_before_the_key(self, chat, user, *payloads):
        """Gives a function that sends the key."""
        olm = self._synced(user).olm
        olm.outbound_group_sessions.pop(chat, None)
        [(_, key)] = olm.share_group_session_parallel(chat, [self.bot], ignore_unverified_devices=True)
        olm.outbound_group_sessions[chat].shared = True
        for payload in payloads:
            self.put(chat, user, olm.group_encrypt(chat, payload), "m.room.encrypted")
        return lambda: self.call(user, "PUT", f"client/v3/sendToDevice/m.room.encrypted/{uuid.uuid4()}", key)

    def posts(self, chat):
        """Those that the reader's device can decrypt. The bot may send nothing in the clear."""
        events, posts = self.events(chat), []
        device = self._synced(self.operator if chat == self.operators_chat else self.user)
        for source in events:
            assert source["type"] != "m.room.message"
            if (source["sender"], source["type"]) == (self.bot, "m.room.encrypted"):
                with contextlib.suppress(nio.EncryptionError):
                    plain = device.decrypt_event(nio.Event.parse_event(source)).source
                    posts.append(post := self.as_post(plain))
                    if post.content:
                        file = plain["content"]["file"]
                        secrets = (file["key"]["k"], file["hashes"]["sha256"], file["iv"])
                        post.content = decrypt_attachment(post.content, *secrets)
        return posts

    def _synced(self, user):
        device = self._devices[user]
        self._run(device.sync(0, {"presence": {"not_types": ["*", uuid.uuid4().hex]}}))
        if device.should_query_keys:
            self._run(device.keys_query())
        return device

    def _run(self, call):
        return self._loop.run_until_complete(call)
