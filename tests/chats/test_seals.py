"""The audit log after an erasure, and the chats' stores, on each database."""

import contextlib
import dataclasses

import pytest

from master_service.domain.chats import Erasure
from master_service.domain.tickets import AuditEntry
from master_service.repository.chat_directory import SqlChatDirectory
from master_service.repository.database import Database
from master_service.repository.erasures import SqlErasureStore
from master_service.repository.ledger import SqlLedger
from master_service.repository.tables import chats
from sandward.wire.audit import BrokenChainError, Content, Verifier, kept_details, record_hash
from sandward.wire.errors import Refusal

SAID = {"command": "yes", "decision": "ask", "decider": "desk"}


@pytest.fixture
async def database(tmp_path, database_url):
    with contextlib.closing(Database(database_url or tmp_path / "master.db")) as opened:
        await opened.open()
        yield opened


@pytest.fixture
async def log(database):
    """Records 1 and 3 are erased, 5 is their erasure, and 6 is of a new chat with that id."""
    ledger, store = SqlLedger(database), SqlErasureStore(database)

    async def say(chat):
        await ledger.write("t", lambda page: page.append(AuditEntry(1.5, "verdict", chat, "s", "a", SAID)))

    for chat in ("gone", "kept", "gone", "kept"):
        await say(chat)
    erasure = await store.begin(Erasure("e", "t", "gone", "admin"))
    await ledger.write("t", lambda page: page.record_erasure(erasure, 2, 10))
    await say("gone")
    await store.remove_rows(await store.get("e"))
    await store.finish(erasure)
    return (await ledger.audit_page("t", "", after=0, size=10))[0]


def content(entry):
    origin = (entry.kind, entry.chat_id, entry.sandbox_id, entry.action_id)
    return Content(entry.sequence, round(entry.time * 1e6), *origin, entry.details)


def verified(entries):
    chain = Verifier()
    for entry in entries:
        chain.add(content(entry), entry.hash, erased=entry.erased)
    chain.finish()
    return chain


def test_no_record_can_be_changed_or_removed_erased_or_not(log):
    assert [each.sequence for each in log if each.erased] == [1, 3] and verified(log).count == 6
    for index, entry in enumerate(log):
        changes = [{"time": 9}, {"kind": "stop"}, {"chat_id": "x"}, {"sandbox_id": "x"}, {"action_id": "x"}]
        changes += [{"hash": "0" * 64}, {"erased": not entry.erased}, {"details": {}}]
        changes += [
            {"details": {**entry.details, name: "x"}} for name in ("decider", "decision", "command", "seal")
        ]
        if not entry.erased:
            changes.append({"erased": True, "details": kept_details(entry.details)})
        for change in changes:
            with pytest.raises(BrokenChainError, match=f"records? (.* to )?{entry.sequence}"):
                verified([*log[:index], dataclasses.replace(entry, **change), *log[index + 1 :]])
        if log[index + 1 :]:
            with pytest.raises(BrokenChainError):
                verified(log[:index] + log[index + 1 :])
    with pytest.raises(BrokenChainError, match="no erasure"):
        verified(log[:4])


def test_a_right_guess_at_erased_words_cannot_be_confirmed(log):
    assert record_hash(log[0].hash, *content(log[1])) == log[1].hash
    guess = dataclasses.replace(log[2], details={**log[2].details, **SAID})
    assert record_hash(log[1].hash, *content(guess)) != log[2].hash
    assert log[2].details.keys() == {"decision", "decider", "seal"}
    assert log[1].details["salt"] != log[3].details["salt"]


async def test_chats_are_paged_filtered_and_kept_from_change_while_erased(database):
    directory, store = SqlChatDirectory(database), SqlErasureStore(database)
    rows = [{"tenant": "t", "chat_id": each, "storage_id": each} for each in "abc"]
    await database.transact(lambda connection: connection.execute(chats.insert(), rows))
    for chat, team in (("a", "X%"), ("c", "x%")):
        await directory.describe("t", chat, None, {"team": team})
    assert (await directory.reset("t", "c", 7)).reset_time == 7
    assert await directory.describe("other", "a", "title", None) is None

    async def page(labels, after):
        found, last = await directory.page("t", labels, after=after, size=2)
        return [each.id for each in found], last

    assert [await page({}, ""), await page({}, "b")] == [(["a", "b"], "b"), (["c"], "")]
    assert await page({"team": "x%"}, "") == (["c"], "")
    assert (await store.begin(Erasure("1", "t", "a", "k"))).id == (
        await store.begin(Erasure("2", "t", "a", "k"))
    ).id
    assert (await directory.get("t", "a")).erasing
    with pytest.raises(Refusal, match="being erased"):
        await directory.describe("t", "a", "title", None)
