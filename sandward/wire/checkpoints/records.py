"""A checkpoint's record: which tree it is, and how it came about."""

import dataclasses
import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

from sandward.wire import fields
from sandward.wire.checkpoints.objects import EMPTY, Blob
from sandward.wire.checkpoints.shelves import damaged
from sandward.wire.errors import Reason, Refusal, field_refusal

RECORD, HOLD = ".checkpoint", ".hold"
REQUEST, ACTION, FOUND, UNDO = CAUSES = ("request", "action", "found", "undo")
_MAGIC = b"sandward-checkpoint 1"
_ID = re.compile("[0-9a-f]{12}")
_IMAGE_KEY = re.compile("([0-9a-f]{16}-[0-9a-f]{64})?")
_WITH_NO_ROOT = {"image": "", "base": [0, EMPTY.digest.hex()]}
_MAX_RECORD_BYTES = 64 * 1024


@dataclass(frozen=True)
class Record:
    # Orders a chat's checkpoints.
    sequence: int
    time: float
    cause: str
    tree: Blob
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    name: str = ""
    request_id: str = ""
    # The caller's folder that was the workspace, or "" for the one that is kept for the chat.
    folder: str = ""
    # The checkpoint before it, and the tree just before its action: these may differ in folders' times.
    parent: str = ""
    before: Blob = EMPTY
    action_id: str = ""
    summary: str = ""
    # For an undo of one action: that action's checkpoint.
    undoes: str = ""
    added: int = 0
    modified: int = 0
    deleted: int = 0
    paths: tuple[str, ...] = ()
    omitted: int = 0
    # With a writable root: its image's key, and the root as that image has it. See layers.py.
    image: str = ""
    base: Blob = EMPTY

    @property
    def file_name(self) -> str:
        return f"{self.sequence:012}-{self.id}{RECORD}"

    def encoded(self) -> bytes:
        trees = {
            name: [blob.size, blob.digest.hex()]
            for name, blob in vars(self).items()
            if isinstance(blob, Blob)
        }
        body = json.dumps(vars(self) | trees).encode()
        return b"\n".join([_MAGIC, hashlib.sha256(body).hexdigest().encode(), body])

    @classmethod
    def decoded(cls, data: bytes, name: str = "a record") -> "Record":
        magic, digest, body, *_ = *data[:_MAX_RECORD_BYTES].split(b"\n", 2), b"", b""
        if hashlib.sha256(body).hexdigest().encode() != digest:
            raise damaged(f"{name} does not match its digest")
        if magic != _MAGIC:
            raise Refusal(Reason.WRONG_STATE, f"{name} is in the format of a newer version of Sandward")
        try:
            values = _WITH_NO_ROOT | json.loads(body)
            record = cls(
                **{each.name: _read(each.type, values[each.name]) for each in dataclasses.fields(cls)}
            )
            if not (_ID.fullmatch(record.id) and record.cause in CAUSES and 0 <= record.time < 2**33):
                raise ValueError
            if not _IMAGE_KEY.fullmatch(record.image):  # A folder is named after it.
                raise ValueError
        except (ValueError, TypeError, LookupError, RecursionError):
            raise damaged(f"{name} is malformed") from None
        return record


def checked_name(name: str) -> str:
    if _ID.fullmatch(fields.checkpoint("name", name, required=False)):
        raise field_refusal("name", "looks like an id, for which it would be taken")
    return name


def _read(kind: Any, value: Any) -> Any:
    if kind is Blob:
        if type(value[0]) is not int or not 0 <= value[0] < 2**63:
            raise ValueError
        return Blob(value[0], bytes.fromhex(value[1]))
    if kind == tuple[str, ...]:
        return tuple(_read(str, each) for each in value)
    if type(value) is not kind or (kind is int and not 0 <= value < 2**31):
        raise ValueError
    return value.encode().decode() if kind is str else value
