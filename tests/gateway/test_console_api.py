"""What the API has for the console."""

import asyncio
from urllib.parse import urlencode

import pytest

from master_service.domain.activity import INTERVALS
from master_service.domain.identity import StoredSession
from master_service.domain.roles import Role
from master_service.repository.activity import SqlActivityStore
from master_service.repository.database import Database
from master_service.repository.keys import SqlKeyStore
from master_service.repository.tables import tickets
from master_service.usecase.authentication import Authenticator
from master_service.usecase.sessions import Sessions
from sandward.client import FailedPreconditionError
from sandward.wire.errors import Reason, Refusal
from tests.gateway.conftest import Http
from tests.support.calls import refused, sh
from tests.support.processes import eventually


@pytest.fixture
async def database(database_url, scratch):
    opened = Database(database_url or scratch / "master.db")
    await opened.open()
    yield opened
    opened.close()


async def reason(attempt):
    with pytest.raises(Refusal) as refusal:
        await attempt
    return refusal.value.reason


async def test_a_session_and_a_code_end_in_time_and_with_their_key(database):
    now = 1000.0
    keys = Authenticator(SqlKeyStore(database), ["default"], lambda: now)
    await keys.install_first("secret")
    sessions = Sessions(keys)

    code = (await sessions.create_code("secret")).token
    assert await reason(keys.authenticate(code)) == Reason.TOKEN_INVALID
    session = await sessions.redeem(code)
    assert Role.ADMIN in (await keys.authenticate(session.token)).roles
    for attempt in (
        sessions.redeem(code),
        sessions.create(session.token),
        sessions.create_code(session.token),
        sessions.create("service:secret"),
        sessions.redeem(session.token),
    ):
        assert await reason(attempt) == Reason.TOKEN_INVALID

    code = (await sessions.create_code("secret")).token
    now += 300
    assert await reason(sessions.redeem(code)) == Reason.TOKEN_EXPIRED
    now += 12 * 3600 - 300
    assert await reason(keys.authenticate(session.token)) == Reason.TOKEN_EXPIRED

    session, code = await sessions.create("secret"), (await sessions.create_code("secret")).token
    await keys.install_first("another")
    assert await reason(keys.authenticate(session.token)) == Reason.TOKEN_REVOKED
    assert await reason(sessions.redeem(code)) == Reason.TOKEN_REVOKED


async def test_replicas_share_codes_and_sessions_and_signing_out_ends_only_one(database):
    first, second = (Sessions(Authenticator(SqlKeyStore(database), ["default"], lambda: 0)) for _ in "12")
    await first.authenticator.install_first("secret")
    code, other = (await first.create_code("secret")).token, await first.create("secret")
    racing = await asyncio.gather(second.redeem(code), second.redeem(code), return_exceptions=True)
    [session] = [each for each in racing if not isinstance(each, Refusal)]

    await first.end(session.token)
    assert await reason(second.authenticator.authenticate(session.token)) == Reason.TOKEN_EXPIRED
    assert await reason(first.end("secret")) == Reason.TOKEN_INVALID
    for token in ("secret", other.token):
        assert (await second.authenticator.authenticate(token)).first


async def test_a_key_keeps_only_its_newest_sessions(database):
    store, owners = SqlKeyStore(database), {"a1": "a", "b1": "b", "a2": "a", "a3": "a"}
    for name, key_id in owners.items():
        await store.add_session(StoredSession(name, key_id, 0), most=2)
    assert [name for name in owners if await store.session(name)] == ["b1", "a2", "a3"]


async def test_activity_counts_what_was_open_in_each_interval(database):
    blank = {
        each.name: each.type.python_type()
        for each in tickets.c
        if each.name not in ("position", "subject", "requesters")
    }
    spans = [
        ("t", 0, 50, "key"),
        ("t", 0, 115, "key"),
        ("t", 112, 139, ""),
        ("t", 125, None, ""),
        ("other", 0, None, ""),
    ]
    rows = [
        blank
        | {
            "id": str(number),
            "subject": {},
            "tenant": tenant,
            "create_time": start,
            "close_time": end,
            "decider": key,
        }
        for number, (tenant, start, end, key) in enumerate(spans)
    ]
    await database.transact(lambda connection: connection.execute(tickets.insert(), rows))
    found = await SqlActivityStore(database).intervals("t", 100, 10)
    assert [each.tickets for each in found] == [1, 2, 2, 2] + [1] * (INTERVALS - 4)
    assert [(each.start_time, each.times_to_decision) for each in found if each.times_to_decision] == [
        (110, [115])
    ]


def test_the_audit_log_is_read_backwards_and_by_kind(master, sandbox, chat):
    api, route = Http(master), f"/auditRecords?chatId={chat}&kind=verdict&newestFirst&pageSize=2"
    for word in ("one", "two", "three"):
        sh(sandbox, f"echo {word}")
    eventually(lambda: "echo three" in str(api("GET", route)))
    first = api("GET", route)[1]
    second = api("GET", f"{route}&pageToken={first['nextPageToken']}")[1]
    commands = [each["details"]["command"] for each in first["records"] + second["records"]]
    assert (commands, second["nextPageToken"]) == (["echo three", "echo two", "echo one"], "")
    assert api.refusal("GET", "/activity?period=1s")[:2] == (400, "INVALID_FIELD")


@pytest.mark.parametrize("later", ["echo b > new/file", "chmod +x new/file", "touch new/other"])
def test_a_change_that_was_not_shown_opens_no_ticket(client, chat, scratch, later):
    with client.create(chat, workspace=scratch, policy={"filesystem": {"staged": True}}) as sandbox:
        sh(sandbox, "mkdir new; echo a > new/file; head -c 2000000 /dev/zero > large")
        shown = [each.fingerprint for each in client.list_changes(chat, with_fingerprints=True)]
        assert client.apply_changes(chat, shown_fingerprints=shown).changes.added == 3
        sh(sandbox, later)
        with refused(FailedPreconditionError, "CHANGE_NOT_SHOWN", "new/"):
            client.apply_changes(chat, "new", shown_fingerprints=shown)
        assert client.apply_changes(chat, "large", shown_fingerprints=shown).changes.added == 1
        client.discard_changes(chat)


def test_only_the_consoles_own_files_are_served(master):
    site = Http(master, root="")
    page = site.open("GET", "/console/")
    assert b"<title>Sandward" in page.read() and "default-src 'none'" in page.getheader(
        "content-security-policy"
    )
    assert site.open("GET", "/console/", if_none_match=page.getheader("etag")).status == 304
    for path in ("/console/../console.py", "/console/%2e%2e/console.py", "/console/types.d.ts", "/consoles"):
        assert site.refusal("GET", path)[:2] == (404, "ROUTE_NOT_FOUND")
    asked = site.open("OPTIONS", "/api/v1/keys", origin="https://example.com")
    assert asked.getheader("access-control-allow-origin") is None


def test_tasks_are_listed_from_either_end(api, client, chat):
    ids = [client.submit_task("work", chat_id=chat).task_id for _ in range(5)]
    for newest_first, expected in (("false", ids), ("true", ids[::-1])):
        query, listed = {"chatId": chat, "pageSize": 2, "newestFirst": newest_first, "pageToken": ""}, []
        for _ in range(3):
            page = api("GET", f"/tasks?{urlencode(query)}")[1]
            listed += [each["taskId"] for each in page["tasks"]]
            query["pageToken"] = page["nextPageToken"]
        assert (listed, query["pageToken"]) == (expected, "")
