"""What a bot must not forget: the events that it has taken, and the messages that it owes."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pydantic import TypeAdapter

from sandward.bots.platform import Event, Outgoing
from sandward.wire.errors import Reason, Refusal

_VERSION = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE inbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, queue TEXT, chat TEXT NOT NULL,
        user TEXT NOT NULL, time REAL NOT NULL, event TEXT, input TEXT, task_id TEXT NOT NULL DEFAULT '',
        cancelled INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX inbox_by_queue ON inbox (queue, chat);
    CREATE INDEX inbox_by_user ON inbox (user, time);
    CREATE TABLE outbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, chat TEXT NOT NULL,
        time REAL NOT NULL, subject TEXT NOT NULL, buttons INTEGER NOT NULL, message_id TEXT,
        text TEXT NOT NULL, content BLOB
    );
    CREATE INDEX outbox_by_message ON outbox (message_id, chat);
    CREATE TABLE open_subjects (subject TEXT PRIMARY KEY);
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""
# Far longer than any platform goes on delivering an event again.
_KEPT_SECONDS = 30 * 86400
_EVENT = TypeAdapter(Event)


class Queue(StrEnum):
    REQUESTS = "requests"
    # These don't wait behind a task.
    COMMANDS = "commands"
    OPERATORS = "operators"
    # Files that came with no text, and go with the chat's next request.
    SAVED = "saved"


@dataclass
class Entry:
    position: int
    event: Event
    # The text for Sandward. It is stored before it is first sent, so that a repeat is the same request.
    input: str | None
    # The task that it started, or that it was offered to as a follow-up.
    task_id: str
    cancelled: bool


class Store:
    """Each change is on disk when its method, or the `atomic` block around it, ends."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        self._path = path
        self._connection = sqlite3.connect(path, isolation_level=None, timeout=1)
        self._execute = self._connection.execute
        try:
            for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = FULL"):
                self._execute(f"PRAGMA {pragma}")
            if not (version := self._execute("PRAGMA user_version").fetchone()[0]):
                self._connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            problem = "another bot is using it" if error.sqlite_errorname == "SQLITE_BUSY" else error
            raise Refusal(Reason.WRONG_STATE, f"{path}: {problem}") from None
        if version > _VERSION:
            raise Refusal(Reason.WRONG_STATE, f"{path}: a newer Sandward wrote it")

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def atomic(self) -> Iterator[None]:
        """Never await inside: every task shares the one connection."""
        if self._connection.in_transaction:
            yield
        else:
            with self._connection:
                self._execute("BEGIN")
                yield

    def bind(self, account: str) -> None:
        """Cursors and message ids mean nothing to another account."""
        if (known := self.setting("account")) not in ("", account):
            raise Refusal(
                Reason.WRONG_STATE, f"{self._path} belongs to bot {known}; give this one another name"
            )
        self.set("account", account)

    def setting(self, name: str) -> str:
        return "".join(self._column("SELECT value FROM settings WHERE name = ?", name))

    def set(self, name: str, value: str) -> None:
        self._execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def has_seen(self, event: Event) -> bool:
        return bool(self._column("SELECT id FROM inbox WHERE id = ?", event.id))

    def count_recent(self, event: Event, seconds: float) -> int:
        query = "SELECT id FROM inbox WHERE user = ? AND time > ?"
        return len(self._column(query, event.user, event.time - seconds))

    def add(self, queue: Queue, event: Event) -> None:
        self._execute(
            "INSERT INTO inbox (id, queue, chat, user, time, event) VALUES (?, ?, ?, ?, ?, ?)",
            (event.id, queue, event.chat, event.user, event.time, _EVENT.dump_json(event).decode()),
        )

    def chats(self, queue: Queue) -> list[str]:
        return self._column("SELECT DISTINCT chat FROM inbox WHERE queue = ?", queue)

    def entries(self, queue: Queue, chat: str, limit: int = -1) -> list[Entry]:
        rows = self._execute(
            "SELECT position, event, input, task_id, cancelled FROM inbox WHERE queue = ? AND chat = ? "
            "ORDER BY position LIMIT ?",
            (queue, chat, limit),
        )
        return [Entry(position, _EVENT.validate_json(event), *rest) for position, event, *rest in rows]

    def save(self, entry: Entry, queue: Queue = Queue.REQUESTS) -> None:
        self._execute(
            "UPDATE inbox SET queue = ?, input = ?, task_id = ? WHERE position = ?",
            (queue, entry.input, entry.task_id, entry.position),
        )

    def cancel_before(self, command: Entry) -> int:
        return self._execute(
            "UPDATE inbox SET cancelled = 1 WHERE queue = ? AND chat = ? AND position < ?",
            (Queue.REQUESTS, command.event.chat, command.position),
        ).rowcount

    def finish(self, entry: Entry) -> None:
        query = "UPDATE inbox SET queue = NULL, event = NULL, input = NULL WHERE position = ?"
        self._execute(query, (entry.position,))

    def owe(self, message: Outgoing, subject: str) -> None:
        """Changes nothing if its key is known."""
        self._execute(
            "INSERT OR IGNORE INTO outbox (key, chat, time, subject, buttons, text, content) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (message.key, message.chat, time.time(), subject, message.buttons, message.text, message.content),
        )

    def knows(self, key: str) -> bool:
        return bool(self._column("SELECT key FROM outbox WHERE key = ?", key))

    def owed_chats(self) -> list[str]:
        return self._column("SELECT DISTINCT chat FROM outbox WHERE message_id IS NULL")

    def next_owed(self, chat: str) -> Outgoing | None:
        row = self._execute(
            "SELECT key, chat, text, content, buttons FROM outbox WHERE message_id IS NULL AND chat = ? "
            "ORDER BY position LIMIT 1",
            (chat,),
        ).fetchone()
        return Outgoing(*row) if row else None

    def sent(self, message: Outgoing, message_id: str) -> None:
        query = "UPDATE outbox SET message_id = ?, text = '', content = NULL WHERE key = ?"
        self._execute(query, (message_id, message.key))

    def post(self, chat: str, message_id: str) -> tuple[str, bool] | None:
        """What a message of the bot's is about, and whether it has buttons."""
        query = "SELECT subject, buttons FROM outbox WHERE message_id = ? AND chat = ?"
        row: tuple[str, bool] | None = self._execute(query, (message_id, chat)).fetchone()
        return row

    def open_subjects(self) -> list[str]:
        """The tickets and tasks that the operators were shown, and whose end they have not been told."""
        return self._column("SELECT subject FROM open_subjects")

    def open_subject(self, subject: str) -> None:
        self._execute("INSERT OR IGNORE INTO open_subjects VALUES (?)", (subject,))

    def close_subject(self, subject: str) -> bool:
        return bool(self._execute("DELETE FROM open_subjects WHERE subject = ?", (subject,)).rowcount)

    def prune(self, now: float) -> None:
        self._execute("DELETE FROM inbox WHERE queue IS NULL AND time < ?", (now - _KEPT_SECONDS,))
        self._execute(
            "DELETE FROM outbox WHERE message_id IS NOT NULL AND time < ? AND subject NOT IN open_subjects "
            "AND chat NOT IN (SELECT chat FROM inbox WHERE queue = ?)",
            (now - _KEPT_SECONDS, Queue.REQUESTS),
        )

    def _column(self, query: str, *values: object) -> list[str]:
        return [row[0] for row in self._execute(query, values)]
