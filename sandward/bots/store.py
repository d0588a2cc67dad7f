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

# Each takes the store from one version to the next. Never edit a released one.
_MIGRATIONS = (
    """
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
    """,
    """
    ALTER TABLE outbox ADD COLUMN thread TEXT NOT NULL DEFAULT '';
    ALTER TABLE outbox ADD COLUMN html TEXT NOT NULL DEFAULT '';
    ALTER TABLE outbox ADD COLUMN quotes TEXT NOT NULL DEFAULT '';
    UPDATE outbox SET quotes = subject;
    CREATE TABLE moves (first TEXT PRIMARY KEY, current TEXT NOT NULL);
    CREATE TABLE erased (name TEXT PRIMARY KEY, time REAL NOT NULL);
    """,
)
_FORGET_EVENT = "UPDATE inbox SET queue = NULL, event = NULL, input = NULL"
_FORGET_MESSAGE = "UPDATE outbox SET message_id = ?, text = '', html = '', content = NULL"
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
            for pragma in (
                "locking_mode = EXCLUSIVE",
                "journal_mode = WAL",
                "synchronous = FULL",
                "secure_delete = ON",
            ):
                self._execute(f"PRAGMA {pragma}")
            version = self._execute("PRAGMA user_version").fetchone()[0]
            for number, script in enumerate(_MIGRATIONS[version:], version + 1):
                self._connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
        except sqlite3.DatabaseError as error:
            problem = "another bot is using it" if error.sqlite_errorname == "SQLITE_BUSY" else error
            raise Refusal(Reason.WRONG_STATE, f"{path}: {problem}") from None
        if version > len(_MIGRATIONS):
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

    def recover(self, event: Event, input: str, task_id: str) -> None:
        """A request that already has its task. It goes before the others, in the order of its time."""
        self._execute(
            "INSERT OR REPLACE INTO inbox (position, id, queue, chat, user, time, event, input, task_id) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(
                    round(event.time * 1e6) - 2**62,
                    event.id,
                    Queue.REQUESTS,
                    event.chat,
                    event.user,
                    event.time,
                ),
                *(_EVENT.dump_json(event).decode(), input, task_id),
            ),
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
            "UPDATE inbox SET queue = ?, input = ?, task_id = ? WHERE position = ? AND queue IS NOT NULL",
            (queue, entry.input, entry.task_id, entry.position),
        )

    def cancel_before(self, command: Entry) -> int:
        return self._execute(
            "UPDATE inbox SET cancelled = 1 WHERE queue = ? AND chat = ? AND position < ?",
            (Queue.REQUESTS, command.event.chat, command.position),
        ).rowcount

    def finish(self, entry: Entry) -> None:
        self._execute(f"{_FORGET_EVENT} WHERE position = ?", (entry.position,))

    def owe(self, message: Outgoing, subject: str, quotes: str) -> None:
        """Changes nothing if its key is known, or if what it quotes has been erased."""
        self._execute(
            "INSERT OR IGNORE INTO outbox "
            "(key, chat, time, subject, quotes, buttons, text, content, thread, html) "
            "SELECT :key, :chat, :time, :subject, :quotes, :buttons, :text, :content, :thread, :html "
            "WHERE :quotes NOT IN (SELECT name FROM erased)",
            {**vars(message), "time": time.time(), "subject": subject, "quotes": quotes},
        )

    def knows(self, key: str) -> bool:
        return bool(self._column("SELECT key FROM outbox WHERE key = ?", key))

    def owed_chats(self) -> list[str]:
        return self._column("SELECT DISTINCT chat FROM outbox WHERE message_id IS NULL")

    def next_owed(self, chat: str) -> Outgoing | None:
        row = self._execute(
            "SELECT key, chat, text, content, buttons, thread, html FROM outbox "
            "WHERE message_id IS NULL AND chat = ? ORDER BY position LIMIT 1",
            (chat,),
        ).fetchone()
        return Outgoing(*row) if row else None

    def sent(self, message: Outgoing, message_id: str) -> None:
        self._execute(f"{_FORGET_MESSAGE} WHERE key = ?", (message_id, message.key))

    def is_owed(self, message: Outgoing) -> bool:
        return bool(self._column("SELECT key FROM outbox WHERE key = ? AND message_id IS NULL", message.key))

    def backlog(self) -> tuple[int, float | None]:
        """How many messages are owed, and since when."""
        count, since = self._execute(
            "SELECT count(*), min(time) FROM outbox WHERE message_id IS NULL"
        ).fetchone()
        return count, since

    def post(self, chat: str, message_id: str) -> tuple[str, bool] | None:
        """What a message of the bot's is about, and whether it has buttons."""
        query = "SELECT subject, buttons FROM outbox WHERE message_id = ? AND message_id != '' AND chat = ?"
        row: tuple[str, bool] | None = self._execute(query, (message_id, chat)).fetchone()
        return row

    def open_subjects(self) -> list[str]:
        """The tickets and tasks that the operators were shown, and whose end they have not been told."""
        return self._column("SELECT subject FROM open_subjects")

    def is_open(self, subject: str) -> bool:
        return bool(self._column("SELECT subject FROM open_subjects WHERE subject = ?", subject))

    def open_subject(self, subject: str) -> None:
        self._execute("INSERT OR IGNORE INTO open_subjects VALUES (?)", (subject,))

    def close_subject(self, subject: str) -> bool:
        return bool(self._execute("DELETE FROM open_subjects WHERE subject = ?", (subject,)).rowcount)

    def moves(self) -> list[tuple[str, str]]:
        return self._execute("SELECT first, current FROM moves").fetchall()

    def move(self, chat: str, new_id: str) -> None:
        """Its messages are numbered afresh there, so a reply could be taken for one to an older post."""
        self._execute("INSERT OR REPLACE INTO moves VALUES (?, ?)", (chat, new_id))
        self._execute("UPDATE outbox SET message_id = '' WHERE chat = ? AND message_id IS NOT NULL", (chat,))

    def erased_at(self, chat_id: str) -> float:
        """By Sandward's id for the chat; 0 if it never was."""
        row = self._execute("SELECT time FROM erased WHERE name = ?", (f"chat/{chat_id}",)).fetchone()
        return float(row[0]) if row else 0

    def erase(self, chat_id: str, chat: str, subjects: list[str], when: float) -> bool:
        """Forget the words from until then, if that is news. `chat` is empty unless it is the bot's own."""
        if self.erased_at(chat_id) >= when:
            return False
        with self.atomic():
            for name in (f"chat/{chat_id}", *subjects):
                self._execute("INSERT OR REPLACE INTO erased VALUES (?, ?)", (name, when))
            erased = "IN (SELECT name FROM erased)"
            self._execute(
                f"{_FORGET_EVENT} WHERE queue IS NOT NULL "
                f"AND (chat = ? AND time <= ? OR 'task/' || task_id {erased} "
                "OR queue = ? AND (chat, json_extract(event, '$.target')) IN "
                f"(SELECT chat, message_id FROM outbox WHERE subject {erased}))",
                (chat, when, Queue.OPERATORS),
            )
            self._execute(
                f"{_FORGET_MESSAGE} WHERE message_id IS NULL AND (chat = ? AND time <= ? OR quotes {erased})",
                ("", chat, when),
            )
            self._execute(f"DELETE FROM open_subjects WHERE subject {erased}")
            self.set("unscrubbed", "yes")
        return True

    def scrub(self) -> None:
        """After `erase`: rewrite the file and empty its log, so that no free page holds the words."""
        if self.setting("unscrubbed"):
            self._execute("VACUUM")
            self._execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.set("unscrubbed", "")

    def prune(self, now: float) -> None:
        self._execute("DELETE FROM inbox WHERE queue IS NULL AND time < ?", (now - _KEPT_SECONDS,))
        self._execute(
            "DELETE FROM outbox WHERE message_id IS NOT NULL AND time < ? AND subject NOT IN open_subjects "
            "AND chat NOT IN (SELECT chat FROM inbox WHERE queue = ?)",
            (now - _KEPT_SECONDS, Queue.REQUESTS),
        )

    def _column(self, query: str, *values: object) -> list[str]:
        return [row[0] for row in self._execute(query, values)]
