"""The audit log's hash chain, and what is left of a record when its chat is erased.

A record's hash covers all of it, so an erased record can't be checked against its hash. Each record
therefore has a `seal` among its details: a digest of the hashes of all records before it, and of what an
erasure would leave of them. A record that has words to lose also has a random `salt`, which goes with them,
so that its hash can't confirm a guess. Both are ordinary details, so a verifier that knows only the hashes
passes a log with no erasure.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sandward.master.v1.approval_pb2 import AuditRecord

ERASURE, SEAL, _SALT = "erasure", "seal", "salt"
# Part of the format: a seal covers just these.
_KEPT = frozenset(
    {"action", "class", "decision", "outcome", "exit_code"}
    | {"decider", "on_behalf_of", "key"}
    | {"ticket", "task_id", SEAL}
)


class Content(NamedTuple):
    """What a record's hash covers, beside the hash before it."""

    sequence: int
    microseconds: int
    kind: str
    chat_id: str
    sandbox_id: str
    action_id: str
    details: Mapping[str, str]


def kept_details(details: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in details.items() if name in _KEPT}


def sealed(details: Mapping[str, str], seal: str) -> dict[str, str]:
    salt = {} if details.keys() <= _KEPT else {_SALT: os.urandom(16).hex()}
    return {**details, **salt, SEAL: seal}


def record_hash(previous_hash: str, *content: Any) -> str:
    """From the fields of a `Content`. The first record's `previous_hash` is empty."""
    return _digest([previous_hash, *content[:-1], sorted(content[-1].items())])


def next_seal(seal: str, record: Content, its_hash: str) -> str:
    """From the seal of all before `record`, which is empty for the first, to that of all up to it."""
    return _digest([seal, its_hash, *record[:-1], sorted(kept_details(record.details).items())])


def _digest(content: list[object]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


class BrokenChainError(Exception):
    def __init__(self, first: int, last: int, why: str = "it was changed or removed") -> None:
        where = f"record {last}" if first == last else f"one of the records {first} to {last}"
        super().__init__(f"the chain is broken at {where}: {why}")


class Verifier:
    """Is given a tenant's records in order, and then finished. Both raise BrokenChainError."""

    def __init__(self) -> None:
        self.count = self.erased = 0
        self.head = self.seal = ""
        # The erased records that no seal has vouched for yet.
        self._unsealed: list[int] = []
        # By chat, the first erased record that no erasure has accounted for yet.
        self._unexplained: dict[str, int] = {}

    def add(self, record: Content, its_hash: str, *, erased: bool) -> None:
        self.count += 1
        if erased:
            intact = record.details.keys() <= _KEPT and record.kind != ERASURE
        else:
            intact = its_hash == record_hash(self.head, *record)
        if record.sequence != self.count or (record.kind == ERASURE and SEAL not in record.details):
            raise BrokenChainError(self.count, self.count)
        if not intact or record.details.get(SEAL, self.seal) != self.seal:
            suspects = [*self._unsealed, *[self.count] * (erased or not intact)] or [self.count]
            raise BrokenChainError(suspects[0], suspects[-1])
        if SEAL in record.details:
            self._unsealed.clear()
        if erased:
            self.erased += 1
            self._unsealed.append(self.count)
            self._unexplained.setdefault(record.chat_id, self.count)
        elif record.kind == ERASURE:
            self._unexplained.pop(record.chat_id, None)
        self.head, self.seal = its_hash, next_seal(self.seal, record, its_hash)

    def add_record(self, record: "AuditRecord") -> None:
        origin = (record.kind, record.chat_id, record.sandbox_id, record.action_id)
        content = Content(record.sequence, record.time.ToMicroseconds(), *origin, record.details)
        self.add(content, record.hash, erased=record.erased)

    def finish(self) -> None:
        if first := min(self._unexplained.values(), default=0):
            raise BrokenChainError(first, first, "it was emptied, and no erasure of its chat follows")
