"""A chat as its users see it, and its erasure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Chat:
    id: str
    title: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    create_time: float | None = None
    reset_time: float | None = None
    erasing: bool = False
    task_count: int = 0
    sandbox_id: str = ""


@dataclass(frozen=True)
class Erasure:
    """It is stored as an intent, gets its `sequence` and `time` from the audit log, and is kept for good."""

    id: str
    tenant: str
    chat_id: str
    # The name of the key that asked for it.
    key: str
    task_ids: Sequence[str] = ()
    ticket_ids: Sequence[str] = ()
    sequence: int | None = None
    time: float | None = None
    finished: bool = False
