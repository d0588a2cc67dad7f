"""What all the bots share, on the platform that starts soonest."""

import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandward.bots.config import load_config
from sandward.bots.files import named_paths, safe_name
from sandward.bots.rates import Pace, Rate
from sandward.bots.text import split
from sandward.wire.errors import Refusal
from tests.cli.test_restarts import copy_database
from tests.support.processes import eventually


def test_follow_ups_status_cancel_and_failing(platform, bot):
    chat, desk, user, operator = platform.chat, platform.operators_chat, platform.user, platform.operator
    bot.start(chain="person")
    platform.say(chat, user, "a refund \ud83d")
    post = bot.told(desk, "| a refund")
    platform.say(chat, user, "order 7", file=("receipt.pdf", b"pdf"))
    platform.say(chat, user, "/status")
    bot.told(chat, "is with a person")
    follow_up = bot.told(desk, "| order 7")
    assert "/receipt.pdf" in follow_up.text
    platform.say(desk, platform.stranger, "granted", reply_to=post)
    platform.say(desk, operator, "/fial typo", reply_to=post)
    platform.say(desk, operator, "/fail too old", reply_to=follow_up)
    platform.say(desk, operator, "granted", reply_to=post)
    bot.told(chat, "That could not be done: too old")
    assert f"FAILED by bot-operator for max:{operator}" in bot.told(desk, "Too late").text

    platform.say(chat, user, "another")
    bot.told(desk, "| another")
    platform.say(chat, user, "/cancel")
    bot.told(chat, "Cancelled.")
    bot.told(desk, "is CANCELLED")
    assert [(task.status, len(task.follow_ups)) for task in bot.tasks()] == [("FAILED", 1), ("CANCELLED", 0)]


@pytest.mark.long
def test_crashes_lose_no_message_and_start_no_task_twice(platform, bot):
    chat, texts, chance = platform.chat, [f"request {number}." for number in range(7)], random.Random(7)
    bot.start(chain="echo")
    platform.say(chat, platform.user, texts[0])
    bot.told(chat, texts[0])
    for sent in (1, 3, 5):
        for text in texts[sent : sent + 2]:
            platform.say(chat, platform.user, text)
        wanted = sent + chance.randint(1, 2)
        eventually(lambda wanted=wanted: len(bot.tasks()) >= wanted)
        bot.kill()
        # As if it had died before it could note the task, and the platform delivered everything again.
        bot.edit_state("UPDATE inbox SET task_id = ''")
        bot.edit_state("UPDATE settings SET value = '0' WHERE name = 'cursor'")
        platform.confirmed = 0
        bot.start()
    bot.told(chat, texts[-1])
    assert [task.input.string_value for task in bot.tasks()] == texts
    assert list(dict.fromkeys(each.text for each in platform.posts(chat))) == texts


def test_outages_on_both_sides_lose_nothing(platform, bot, bots_master):
    bot.start(chain="echo")
    bots_master.kill()
    try:
        platform.refusals += [503, 429]
        platform.say(platform.chat, platform.user, "still there?")
        eventually(lambda: "a request of chat" in bot.log)
    finally:
        bots_master.start()
    bot.told(platform.chat, "still there?")


@pytest.mark.long
def test_it_goes_on_after_the_masters_database_is_restored(platform, bot, bots_master, scratch):
    bot.start(chain="person")
    copy_database(bots_master.home / "master.db", scratch / "backup.db")
    platform.say(platform.chat, platform.user, "forgotten")
    bot.told(platform.operators_chat, "| forgotten")
    bots_master.kill()
    try:
        copy_database(scratch / "backup.db", bots_master.home / "master.db")
    finally:
        bots_master.start()
    bot.told(platform.chat, "I could not do that")
    platform.say(platform.chat, platform.user, "again")
    platform.say(
        platform.operators_chat,
        platform.operator,
        "granted",
        reply_to=bot.told(platform.operators_chat, "| again"),
    )
    bot.told(platform.chat, "granted")


@pytest.mark.long
def test_who_may_use_it_and_how_fast(platform, bot):
    bot.start(chain="echo", chats=[-7], messages_per_minute=2)
    for _ in range(3):
        platform.say("33", platform.stranger, "let me in")
    for number in range(4):
        platform.say("-7", platform.stranger, f"request {number}")
    platform.say("-7", platform.user, "another person's")
    bot.told("-7", "another person's")
    assert [task.input.string_value for task in bot.tasks()] == ["request 0", "request 1", "another person's"]
    assert "2 messages a minute" in platform.posts("-7")[0].text
    assert ["user 33 or chat 33" in each.text for each in platform.posts("33")] == [True]

    assert bot.spawn().wait() == 1
    assert "another bot is using it" in bot.log


def test_files_that_cannot_pass(platform, bot, bots_master):
    chat, user = platform.chat, platform.user
    bot.start(chain="echo", max_file_bytes=1000)
    platform.say(chat, user, "big", file=("big.bin", os.urandom(1001)))
    platform.say(chat, user, "gone", file=("gone.bin", None))
    bot.told(chat, "big.bin is larger than 1000 bytes")
    bot.told(chat, "gone.bin could not be fetched")
    assert bot.tasks() == []

    with (
        bots_master.client(bot.secrets["SANDWARD_BOT_SERVICE_KEY"]) as client,
        client.create(f"max:{chat}") as box,
    ):
        box.files.write("/chat/private", "secret")
        box.files.make_link("link", "/chat/private")
        box.files.write("fine one.txt", "fine")
        platform.say(
            chat,
            user,
            "/workspace/link, /workspace/../chat/private, /workspace/no, `/workspace/fine one.txt`",
        )
        bot.told(chat, "fine_one.txt")
    assert [each.content for each in platform.posts(chat) if each.content] == [b"fine"]


def test_a_ticket_too_long_to_show_cannot_be_approved_in_the_chat(platform, bot, bots_master):
    desk = platform.operators_chat
    with bots_master.client(bot.secrets["SANDWARD_BOT_SERVICE_KEY"]) as client, client.create("other") as box:
        box.execute(f"echo {'x' * 20_000}; rm -r /workspace/missing")
        url = "https://desk.example.org"
        bot.start(operators={"chat": desk, "users": [platform.operator], "console_url": url})
        post = bot.told(desk, "too long to show")
        assert not post.buttons
        bot.told(desk, f"{url}/console/#/inbox/ticket/{client.list_tickets()[0].ticket_id}")
        platform.say(desk, platform.operator, "/approve", reply_to=post)
        platform.say(desk, platform.operator, "/reject unreadable", reply_to=post)
        bot.told(desk, "is rejected by bot-operator for max:22: unreadable")


def test_a_proxys_ticket_and_a_models_explanation_reach_the_chat(platform, bot, bots_master):
    desk, policy = platform.operators_chat, {"network": {"mode": "allowlist", "unlisted": "ask"}}
    with bots_master.client() as first:
        key = first.create_key("model", ["admin", "reviewer"], tenant=bot.tenant).token
    with bots_master.client(key) as client, client.create("other", policy=policy) as box:
        fetch = box.execute("curl -s http://unlisted.invalid/")
        bot.start()
        post = bot.told(desk, "host: unlisted.invalid:80")
        client.annotate_ticket(client.list_tickets()[0].ticket_id, "It fetches a page.", model="small")
        bot.told(desk, "a model (small), which may be wrong")
        platform.say(desk, platform.operator, "/reject unknown", reply_to=post)
        assert "rejected by bot-operator: unknown" in fetch.wait().text


@pytest.mark.parametrize("variable", ["SANDWARD_BOT_TOKEN", "SANDWARD_BOT_OPERATOR_KEY"])
@pytest.mark.long
def test_a_wrong_secret_is_named_at_the_start(bot, variable):
    bot.secrets[variable] = "wrong-0123456789"
    assert bot.spawn().wait() == 1
    assert f"sandward: {variable}: " in bot.log


def test_swapped_keys_are_named_at_the_start(bot):
    service, operator = "SANDWARD_BOT_SERVICE_KEY", "SANDWARD_BOT_OPERATOR_KEY"
    bot.secrets |= {service: bot.secrets[operator], operator: bot.secrets[service]}
    assert bot.spawn().wait() == 1
    assert f"sandward: {service}: " in bot.log and "lacks the service" in bot.log


@pytest.mark.parametrize(
    ("name", "text", "naming"),
    [
        ("max", "user: [1]", "user: is not a known key"),
        ("max", "users:", "nobody may use"),
        ("telegram", "users: ['@ann']", "'@ann' is not an id"),
        ("telegram", "operators: {chat: -1, users: []}", "operators.users"),
        ("telegram", "{public: true, webhook: {url: 'https://a', listen: 'a:1'}}", "only for MAX"),
        ("matrix", "public: true", "api_url: is required"),
        (
            "matrix",
            "{public: true, api_url: 'http://localhost.example.org'}",
            "api_url: must begin with https",
        ),
        ("matrix", "{chats: ['#ops:a'], api_url: 'https://a'}", "'#ops:a' is not an id"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, name, text, naming):
    (tmp_path / "bot.yaml").write_text(text)
    with pytest.raises(Refusal, match=naming):
        load_config(name, tmp_path / "bot.yaml")


@given(st.text("ab \n😀я"), st.integers(2, 12))
def test_splitting_keeps_every_word_within_the_limit(text, limit):
    parts = split(text, limit)
    assert all(part.strip() and len(part.encode("utf-16-le")) <= 2 * limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


@given(st.text("./\\-\0\n a$я\u202e", max_size=200))
def test_a_name_is_one_harmless_component(name):
    safe = safe_name(name)
    assert safe and set(safe) <= set(".-_aяfile") and safe[0] not in ".-" and len(safe.encode()) <= 120


def test_the_paths_that_an_answer_names():
    text = "See /workspace/a.txt. Or [b](/workspace/b.csv), not /other/workspace/c."
    found = named_paths({"text": text, "files": ["d", 5]})
    assert found == {"d": True, "/workspace/a.txt": False, "/workspace/b.csv": False}


async def test_the_pace_keeps_to_every_rate():
    now = 0
    pace = Pace([Rate(3, 1)], lambda chat: [Rate(2, 60)], lambda: now)
    for chat in "aab":
        async with pace.turn(chat):
            now += 0.25
    assert (pace.delay("a"), pace.delay("c")) == (59.5, 0.5)
