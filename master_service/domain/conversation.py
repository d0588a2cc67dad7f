"""What a task's requester and its operators say to each other, and the files that they send."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from sandward.wire import fields
from sandward.wire.errors import Reason, field_refusal

MAX_FILE_BYTES = 25 * 2**20
_MAX_FILES, _MAX_FILES_BYTES = 100, 100 * 2**20
_MAX_FILES_IN_A_MESSAGE = 10
_MAX_NAME_BYTES = 255
# For each side, so that neither can use up the other's.
_MAX_MESSAGES, _MAX_TEXT_BYTES = 100, 256 * 1024


class MessageKind(IntEnum):
    FOLLOW_UP = 1
    REPLY = 2
    HAND_BACK = 3


@dataclass(frozen=True)
class File:
    id: str
    name: str
    size: int
    sha256: str

    @classmethod
    def of(cls, name: str, data: bytes) -> Self:
        """Its id follows from its name and bytes, so an upload is safe to repeat."""
        fields.label("name", name, _MAX_NAME_BYTES)
        if name in (".", "..") or "/" in name or "\\" in name:
            raise field_refusal("name", "must be a file's own name, with no folder")
        digest = hashlib.sha256(data).hexdigest()
        return cls(hashlib.sha256(f"{digest}{name}".encode()).hexdigest()[:32], name, len(data), digest)


@dataclass(frozen=True)
class Message:
    text: str
    create_time: float = 0
    request_id: str = ""
    kind: MessageKind = MessageKind.FOLLOW_UP
    file_ids: tuple[str, ...] = ()
    # The name of its key, and the person for whom that acted.
    sender: str = ""
    on_behalf_of: str = ""

    @property
    def is_operators(self) -> bool:
        return self.kind != MessageKind.FOLLOW_UP

    def repeats_one_of(self, messages: list["Message"]) -> bool:
        for earlier in messages if self.request_id else ():
            if (earlier.kind, earlier.request_id) == (self.kind, self.request_id):
                if (earlier.text, earlier.file_ids) != (self.text, self.file_ids):
                    raise field_refusal("request_id", "was used for another text", Reason.REQUEST_ID_REUSED)
                return True
        return False


def check_message(message: Message, earlier: list[Message], files: list[File]) -> None:
    if len(message.file_ids) > _MAX_FILES_IN_A_MESSAGE:
        raise field_refusal("file_ids", f"a message takes up to {_MAX_FILES_IN_A_MESSAGE} files")
    names = {each.id: each.name for each in files}
    for missing in set(message.file_ids) - names.keys():
        raise field_refusal("file_ids", f"no file {missing[:64]!r} was uploaded to this task")
    if len({names[each] for each in message.file_ids}) < len(message.file_ids):
        raise field_refusal("file_ids", "two of the files have the same name")
    texts = [each.text for each in (*earlier, message) if each.is_operators == message.is_operators]
    # A hand-back with no instruction is always possible.
    counts = message.text or message.file_ids
    if counts and (len(texts) > _MAX_MESSAGES or len("".join(texts).encode()) > _MAX_TEXT_BYTES):
        what = "messages from operators" if message.is_operators else "follow-ups"
        raise field_refusal(
            "instruction" if message.kind == MessageKind.HAND_BACK else "text",
            f"a task takes up to {_MAX_MESSAGES} {what}, of {_MAX_TEXT_BYTES} bytes in all",
        )


def check_file(file: File, earlier: list[File]) -> None:
    if len(earlier) >= _MAX_FILES or sum(each.size for each in (*earlier, file)) > _MAX_FILES_BYTES:
        raise field_refusal(
            "data", f"a task takes up to {_MAX_FILES} files, of {_MAX_FILES_BYTES} bytes in all"
        )
