"""Reads a room's events. Their content is whatever the sender liked."""

import json
import re
from dataclasses import replace
from typing import Any

from sandward.bots.platform import APPROVE, REJECT, Attachment, Event
from sandward.bots.text import parse_command

CHOICES = {"✅": APPROVE, "❌": REJECT}
EVENT_FIELDS = {"event_id", "sender", "type", "origin_server_ts"}
_FILE_TYPES = ("m.file", "m.image", "m.audio", "m.video")
_QUOTE = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")


def value_at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def text_at(data: Any, *keys: str) -> str:
    return value if isinstance(value := value_at(data, *keys), str) else ""


def read_event(room: str, source: dict[str, Any], sent: float) -> Event | None:
    event, content = Event(source["event_id"], room, source["sender"], sent), source.get("content")
    relation = value_at(content, "m.relates_to")
    how, related, kind = (
        text_at(relation, "rel_type"),
        text_at(relation, "event_id"),
        text_at(content, "msgtype"),
    )
    if source["type"] == "m.reaction":
        choice = CHOICES.get(text_at(relation, "key").rstrip("\ufe0f"))
        return replace(event, target=related, choice=choice) if choice else None
    if how == "m.replace":  # An edit would start its request again.
        return None
    event = replace(event, thread=related if how == "m.thread" else "")
    target = text_at(relation, "m.in_reply_to", "event_id")
    if source["type"] == "m.room.encrypted":
        return replace(event, target="" if event.thread else target, undecrypted=True)
    # A notice is another bot's.
    if source["type"] != "m.room.message" or kind in ("", "m.notice"):
        return None
    body = _QUOTE.sub("", text_at(content, "body")) if target else text_at(content, "body")
    if event.thread:
        # Every message of a thread claims to reply to the one before; operators may talk there.
        target = event.thread if parse_command(body)[0] else ""
    if kind not in _FILE_TYPES:
        return replace(event, text=body, target=target)
    name = text_at(content, "filename") or body
    attachment = Attachment(name, _file_source(content))
    return replace(event, text="" if body == name else body, attachments=(attachment,), target=target)


def mentions(content: Any, user: str) -> bool:
    """An older client lists no mentions, and only puts the user's id, or a link to it, in the text."""
    if isinstance(listed := value_at(content, "m.mentions", "user_ids"), list) and user in listed:
        return True
    texts = f"{_QUOTE.sub('', text_at(content, 'body'))} {text_at(content, 'formatted_body')}"
    return bool(re.search(rf"{re.escape(user)}(?![\w-]|\.\w)", texts.replace("%40", "@").replace("%3A", ":")))


def _file_source(content: Any) -> str:
    """Its address, or for an encrypted file a JSON list of that and what decrypts it."""
    if not isinstance(file := value_at(content, "file"), dict):
        return text_at(content, "url")
    fields = [("url",), ("key", "k"), ("hashes", "sha256"), ("iv",)]
    return json.dumps([text_at(file, *each) for each in fields])
