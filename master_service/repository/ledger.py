"""The Ledger port: tickets, the audit log, and how far each agent's events are stored."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from master_service.domain.chats import Erasure
from master_service.domain.tickets import AuditEntry, Cursor, Ticket, TicketState
from master_service.repository.database import Database, lock_tenant, page_of, tenant_lane
from master_service.repository.prepared import Prepared
from master_service.repository.subjects import subject_from_json, subject_to_json
from master_service.repository.tables import (
    agent_cursors,
    audit_records,
    audit_seals,
    erasures,
    leases,
    sandboxes,
    tickets,
)
from master_service.usecase.ports.stores import LedgerTransaction
from sandward.wire.audit import ERASURE, SEAL, Content, next_seal, record_hash, sealed

T = TypeVar("T")

_PENDING = tickets.c.state == TicketState.PENDING.name
_BATCH = 16
_RECORDS = audit_records.select().where(audit_records.c.tenant == sa.bindparam("tenant"))
_LAST_RECORD = Prepared(_RECORDS.order_by(audit_records.c.sequence.desc()).limit(1))
_APPEND = Prepared(audit_records.insert())
_REQUESTER = Prepared(
    sa.select(leases.c.requester).where(
        leases.c.id == sa.bindparam("lease"), leases.c.sandbox_id == sa.bindparam("sandbox")
    )
)
_EMPTIED = {"subject": {}, "digest": "", "rule": "", "comment": "", "requesters": [], "undelivered": False}


class _Transaction:
    def __init__(self, connection: sa.Connection, tenant: str) -> None:
        self._connection = connection
        self._tenant = tenant
        row = self._last = next(iter(_LAST_RECORD.run(connection, tenant=tenant)), None)
        self.sequence: int = row.sequence if row else 0
        self._hash: str = row.hash if row else ""
        self._new_records: list[dict[str, Any]] = []
        self._seal: str | None = None
        self.changed_a_ticket = False
        self.closed_tickets: list[Ticket] = []

    def append(self, entry: AuditEntry) -> None:
        self.sequence += 1
        microseconds = round(entry.time * 1e6)
        seal = self._stored_seal() if self._seal is None else self._seal
        origin = (entry.kind, entry.chat_id, entry.sandbox_id, entry.action_id)
        content = Content(self.sequence, microseconds, *origin, sealed(entry.details, seal))
        self._hash = record_hash(self._hash, *content)
        self._seal = next_seal(seal, content, self._hash)
        stored = {
            "details": content.details,
            "tenant": self._tenant,
            "sequence": self.sequence,
            "hash": self._hash,
            "time": microseconds / 1e6,
        }
        self._new_records.append({**vars(entry), **stored})

    def flush(self) -> None:
        if self._new_records:
            _APPEND.run_for_each(self._connection, self._new_records)

    def ticket(self, ticket_id: str) -> Ticket | None:
        return next(iter(_tickets(self._connection, tickets.select().where(tickets.c.id == ticket_id))), None)

    def open_tickets(self, sandbox_id: str) -> list[Ticket]:
        return _tickets(
            self._connection,
            tickets.select().where(tickets.c.sandbox_id == sandbox_id, _PENDING | tickets.c.undelivered),
        )

    def save_ticket(self, ticket: Ticket, entry: AuditEntry | None) -> None:
        if entry:
            self.append(entry)
            ticket.revision, self.changed_a_ticket = self.sequence, True
            if entry.kind == "decision":
                self.closed_tickets.append(ticket)
        row = {**vars(ticket), "state": ticket.state.name, "subject": subject_to_json(ticket)}
        del row["explanation"]
        self._put(tickets, tickets.c.id == ticket.id, row)

    def lease_requester(self, sandbox_id: str, lease_id: str) -> str:
        rows = _REQUESTER.run(self._connection, sandbox=sandbox_id, lease=lease_id)
        return (rows[0].requester if rows else None) or ""

    def sandbox_requesters(self, sandbox_id: str) -> list[str]:
        return self._connection.scalar(sa.select(sandboxes.c.requesters).filter_by(id=sandbox_id)) or []

    def record_erasure(self, erasure: Erasure, now: float, most_ids: int) -> None:
        own = sa.and_(tickets.c.tenant == self._tenant, tickets.c.chat_id == erasure.chat_id)
        for ticket in _tickets(self._connection, tickets.select().where(own, _PENDING)):
            self.save_ticket(ticket, ticket.close(TicketState.CANCELLED, now))
        newest = sa.select(tickets.c.id).where(own).order_by(tickets.c.position.desc()).limit(most_ids)
        ticket_ids = self._connection.scalars(newest).all()[::-1]
        self._connection.execute(tickets.update().where(own), _EMPTIED)
        self.append(AuditEntry(now, ERASURE, erasure.chat_id, "", details={"key": erasure.key}))
        recorded = {
            "sequence": self.sequence,
            "time": now,
            "ticket_ids": ticket_ids,
            "task_ids": erasure.task_ids,
        }
        self._connection.execute(erasures.update().filter_by(id=erasure.id), recorded)

    def cursor(self, sandbox_id: str) -> Cursor:
        query = sa.select(agent_cursors.c.boot_id, agent_cursors.c.sequence).where(
            agent_cursors.c.sandbox_id == sandbox_id
        )
        return Cursor(*self._connection.execute(query).first() or ())

    def set_cursor(self, sandbox_id: str, cursor: Cursor) -> None:
        self._put(
            agent_cursors,
            agent_cursors.c.sandbox_id == sandbox_id,
            {**vars(cursor), "sandbox_id": sandbox_id},
        )

    def _stored_seal(self) -> str:
        """Of all the records that were there when this transaction began."""
        if self._last is None:
            return ""
        if SEAL in self._last.details:
            return next_seal(self._last.details[SEAL], _content(self._last), self._last.hash)
        # An earlier version wrote it. The migration sealed the log, but a replica may have added to it since.
        start = sa.select(audit_seals.c.sequence, audit_seals.c.seal).filter_by(tenant=self._tenant)
        sequence, seal = self._connection.execute(start).first() or (0, "")
        since = _RECORDS.where(audit_records.c.sequence > sequence).order_by(audit_records.c.sequence)
        for row in self._connection.execute(since, {"tenant": self._tenant}):
            seal = next_seal(seal, _content(row), row.hash)
        return seal

    def _put(self, table: sa.Table, which: sa.ColumnElement[bool], row: dict[str, Any]) -> None:
        """The row is one tenant's, so that tenant's lock keeps two from inserting it at once."""
        if not self._connection.execute(table.update().where(which), row).rowcount:
            self._connection.execute(table.insert(), row)


def append_record(connection: sa.Connection, tenant: str, entry: AuditEntry) -> None:
    """In another store's transaction, so that a deed and its record are committed together."""
    lock_tenant(connection, tenant)
    transaction = _Transaction(connection, tenant)
    transaction.append(entry)
    transaction.flush()


class SqlLedger:
    def __init__(self, database: Database, on_closed: Callable[[Ticket], object] = bool) -> None:
        self._on_closed = on_closed
        self._transact = database.transact
        self._changed = asyncio.Event()

    async def write(self, tenant: str, change: Callable[[LedgerTransaction], T]) -> T:
        def write(connection: sa.Connection) -> tuple[T, _Transaction]:
            lock_tenant(connection, tenant)
            transaction = _Transaction(connection, tenant)
            result = change(transaction)
            transaction.flush()
            return result, transaction

        result, _ = await self._transact(
            write, lane=tenant_lane(tenant), committed=lambda done: self._announce(done[1])
        )
        return result

    async def change_ticket(self, ticket_id: str, change: Callable[[Ticket], AuditEntry | None]) -> Ticket:
        def apply(transaction: LedgerTransaction) -> Ticket:
            latest = transaction.ticket(ticket_id)
            assert latest
            transaction.save_ticket(latest, change(latest))
            return latest

        ticket = await self.ticket(ticket_id)
        assert ticket
        return await self.write(ticket.tenant, apply)

    def next_change(self) -> Callable[[], Awaitable[object]]:
        return self._changed.wait

    async def head(self, tenant: str) -> int:
        return int(await self._transact(lambda connection: _Transaction(connection, tenant).sequence))

    async def ticket(self, ticket_id: str) -> Ticket | None:
        return next(iter(await self._select(tickets.c.id == ticket_id)), None)

    async def changed_tickets(self, tenant: str, after: int, *, closed_after: int) -> list[Ticket]:
        wanted = sa.or_(_PENDING, tickets.c.revision > closed_after)
        return await self._select(
            tickets.c.tenant == tenant, tickets.c.revision > after, wanted, limit=_BATCH
        )

    async def due_tickets(self, now: float) -> list[Ticket]:
        return await self._select(_PENDING, tickets.c.expire_time <= now) + await self._select(
            tickets.c.undelivered == sa.true()
        )

    async def remembered_tickets(self, sandbox_id: str) -> list[Ticket]:
        return await self._select(tickets.c.sandbox_id == sandbox_id, tickets.c.remembered)

    async def ticket_page(
        self, tenant: str, chat_id: str, *, closed: bool, after: int, size: int
    ) -> tuple[list[Ticket], int]:
        query = tickets.select().where(tickets.c.tenant == tenant, sa.true() if closed else _PENDING)
        query = query.where(tickets.c.chat_id == chat_id) if chat_id else query
        rows, position = await self._transact(lambda connection: page_of(connection, query, after, size))
        return list(map(_ticket, rows)), position

    async def audit_page(
        self, tenant: str, chat_id: str, *, after: int, size: int, kind: str = "", newest_first: bool = False
    ) -> tuple[list[AuditEntry], int]:
        columns = [audit_records.c[each.name] for each in dataclasses.fields(AuditEntry)]
        query = sa.select(*columns, audit_records.c.sequence.label("position")).where(
            audit_records.c.tenant == tenant
        )
        query = query.where(audit_records.c.chat_id == chat_id) if chat_id else query
        query = query.where(audit_records.c.kind == kind) if kind else query
        rows, position = await self._transact(
            lambda connection: page_of(connection, query, after, size, backwards=newest_first)
        )
        return [AuditEntry(*list(row)[:-1]) for row in rows], position

    async def _select(self, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> list[Ticket]:
        query = tickets.select().where(*conditions).order_by(tickets.c.revision).limit(limit)
        return await self._transact(lambda connection: _tickets(connection, query))

    def _announce(self, transaction: _Transaction) -> None:
        for ticket in transaction.closed_tickets:
            self._on_closed(ticket)
        if transaction.changed_a_ticket:
            self._changed.set()
            self._changed = asyncio.Event()


def _content(row: sa.Row[Any]) -> Content:
    origin = (row.kind, row.chat_id, row.sandbox_id, row.action_id)
    return Content(row.sequence, round(row.time * 1e6), *origin, row.details)


def _tickets(connection: sa.Connection, query: sa.Select[Any]) -> list[Ticket]:
    return list(map(_ticket, connection.execute(query)))


def _ticket(row: sa.Row[Any]) -> Ticket:
    values = {**row._asdict(), "state": TicketState[row.state]}
    values["subject"], values["explanation"] = subject_from_json(row.subject)
    del values["position"]
    return Ticket(**values)
