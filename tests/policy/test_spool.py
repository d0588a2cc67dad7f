"""A proxy's spool of refusals, after a power cut or any other damage."""

import os
import shutil

import pytest

from master_service.adapter.egress.spool import Spool
from tests.policy.test_egress import allowing, fetch, refusals
from tests.support.processes import eventually

WHOLE = b'{"time": 1.5, "destination": "a:1", "reason": "r"}'
DAMAGE = {
    "empty": b"",
    "zeros": bytes(4096),
    "cut short": WHOLE[:20],
    "not text": b"\xff\xfe",
    "a small number": b"1",
    "a huge number": b"9" * 5000,
    "a negative number": b"-5",
    "no time": b'{"destination": "a:1", "reason": "r"}',
    "no real time": WHOLE.replace(b"1.5", b"NaN"),
    "a wrong type": WHOLE.replace(b'"a:1"', b"[]"),
    "nested": b"[" * 100_000,
    "a folder": lambda path: (path / "inner").mkdir(parents=True),
    "a pipe": os.mkfifo,
}


def damage(path, how):
    path.unlink(missing_ok=True)
    how(path) if callable(how) else path.write_bytes(how)


@pytest.mark.parametrize("how", DAMAGE.values(), ids=DAMAGE)
async def test_a_damaged_record_is_a_gap_and_later_ones_come_after_it(tmp_path, how):
    for destination in ("a:1", "b:1"):
        await Spool(tmp_path).add(destination, "not listed")
    first, second = Spool(tmp_path).read()
    for name in (f"{first.sequence}.json", "counter", "draft", "stray.json", "0.json", "9" * 17 + ".json"):
        damage(tmp_path / name, how)
    gap, kept = events = Spool(tmp_path).read()
    assert (gap.kind, gap.sequence, kept) == ("gap", first.sequence, second)
    Spool(tmp_path).forget(events)
    await Spool(tmp_path).add("c:1", "not listed")
    [later] = Spool(tmp_path).read()
    assert later.details["destination"] == "c:1" and later.sequence > second.sequence


async def test_records_stay_in_order_when_the_clock_is_set_back(tmp_path, monkeypatch):
    for now, destination in ((2 * 10**18, "a:1"), (10**18, "b:1")):
        monkeypatch.setattr("time.time_ns", lambda now=now: now)
        await Spool(tmp_path).add(destination, "not listed")
    assert [each.details["destination"] for each in Spool(tmp_path).read()] == ["a:1", "b:1"]


def test_a_chat_with_a_damaged_spool_is_stopped_started_removed_and_made_again(master, client, chat):
    def gaps():
        return [each.details["reason"] for each in client.audit_records(chat_id=chat) if each.kind == "gap"]

    sandbox = client.create(chat, policy=allowing("a.test:80"))
    spool = master.home / "egress" / sandbox.info.sandbox_id / "refusals"
    (spool / "1.json").touch()
    (spool / "counter").write_text("1")
    client.stop(chat)
    assert len(gaps()) == 1 and "lost" in gaps()[0]

    client.start(chat)
    for count, harm in enumerate((lambda: damage(spool / "counter", b""), lambda: shutil.rmtree(spool)), 1):
        harm()
        assert "403" in fetch(client.connect(chat), "http://127.0.0.3:9/")
        eventually(lambda count=count: len(refusals(client, chat)) == count and not any(spool.glob("*.json")))
    for name in ("2.json", "counter", "stray.json"):
        damage(spool / name, DAMAGE["a folder"])
    client.delete(chat)
    assert not spool.exists()
    assert "403" in fetch(client.create(chat, policy=allowing("a.test:80")), "http://127.0.0.3:9/")
    client.delete(chat)
