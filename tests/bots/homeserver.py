"""A real Synapse on loopback, and people who use it."""

import base64
import contextlib
import json
import os
import subprocess
import urllib.request
import uuid
from urllib.parse import quote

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
        self.token = self._tokens[self.bot]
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
        reader = self.operator if chat == self.operators_chat else self.user
        posts = []
        for event in self.call(reader, "GET", f"client/v3/rooms/{quote(chat)}/messages?dir=f&limit=200")[
            "chunk"
        ]:
            if (event["sender"], event["type"]) == (self.bot, "m.room.message"):
                content = event["content"]
                assert "format" not in content and content["m.mentions"] == {}
                file = "url" in content and self.call(
                    reader, "GET", f"client/v1/media/download/{content['url'][6:]}"
                )
                posts.append(Post(event["event_id"], content["body"], file or None))
        return posts
