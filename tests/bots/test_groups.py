"""Mentions, threads, Markdown and pictures, and what each platform does to groups and tokens."""

import time
import urllib.error
from urllib.parse import quote

import pytest

from sandward.bots.config import BotConfig
from sandward.bots.matrix import Matrix
from tests.bots.stand_ins import PNG
from tests.support.processes import eventually

LONG = pytest.mark.long


@pytest.mark.parametrize(
    "platform", ["max", *(pytest.param(each, marks=LONG) for each in ("matrix", "telegram"))], indirect=True
)
def test_mentions_markdown_and_pictures(platform, bot, bots_master):
    user, group, name = platform.user, "-7", "@test_bot"
    if platform.name == "matrix":
        group, name = platform.chat, f"{platform.bot}:"
        platform.call(platform.stranger, "POST", f"client/v3/join/{quote(group)}", {})
    bot.start(chain="echo", markdown=True, mentions_only=True)
    with (
        bots_master.client(bot.secrets["SANDWARD_BOT_SERVICE_KEY"]) as client,
        client.create(f"{platform.name}:{group}") as box,
    ):
        box.files.write("plot.png", PNG)
        platform.say(group, platform.stranger, "lunch, anyone?")
        platform.say(group, user, "ask @test_bot2")
        platform.say(group, user, f"{name} **See** <u> `/workspace/plot.png`")
        answer, picture = bot.told(group, "See <u>"), bot.told(group, "plot.png", 2)
    assert answer.html == "<b>See</b> &lt;u&gt; <code>/workspace/plot.png</code>"
    assert (picture.content, picture.is_image) == (PNG, True)
    platform.say(group, user, "a reply needs no mention", reply_to=answer)
    bot.told(group, "needs no mention")
    assert (len(bot.tasks()), len(platform.posts(group))) == (2, 3)


def test_max_groups_and_messages_with_no_body(platform, bot):
    bot.start(chain="echo", chats=[-7])
    assert "group -7 until it is an administrator" in bot.log and "-500" not in bot.log
    platform.add("bot_added", chat_id=-7, user={"user_id": 11})
    bot.told("-7", "only if I am an administrator")
    bare = {"sender": {"user_id": 11}, "recipient": {"chat_id": -7, "chat_type": "chat"}, "body": None}
    platform.add("message_created", message=bare)
    link = {"type": "forward", "message": {"mid": "m", "text": "forwarded"}}
    platform.add("message_created", message={**bare, "link": link})
    platform.updates.append(platform.updates[-1])
    platform.say("-7", platform.user, "last")
    bot.told("-7", "last")
    assert [each.text for each in platform.posts("-7")][1:] == ["forwarded", "last"]


@LONG
@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
def test_telegram_topics_and_groups_that_become_supergroups(platform, bot):
    desk, user = platform.operators_chat, platform.user
    bot.start(chain="person", users=[], chats=[-7])
    platform.say("-7", user, "a refund")
    old_post = bot.told(desk, "| a refund")
    bot.told("-7", "gone to a person")

    # Of one it hears by a message, and of the other only when a send is refused.
    platform.moved = {desk: "-100500", "-7": "-1007"}
    platform.say("-100500", user, None, migrate_from_chat_id=int(desk))
    post = bot.told("-100500", "| a refund")
    platform.say("-100500", platform.operator, "to another message of that number", reply_to=old_post)
    platform.say("-100500", platform.operator, "granted", reply_to=post)
    bot.told("-1007", "granted")

    bot.kill()
    bot.start(chain="echo")
    platform.deleted_topics.add("6")
    for topic in (5, 6):
        platform.say("-1007", user, f"topic {topic}", message_thread_id=topic, is_topic_message=True)
    assert [bot.told("-1007", f"topic {each}").thread for each in (5, 6)] == ["5", ""]
    assert {task.chat_id for task in bot.tasks()} == {"telegram:-7"}


@LONG
@pytest.mark.parametrize("platform", ["matrix"], indirect=True)
def test_matrix_threads_and_a_token_that_expires(platform, bot):
    chat, user, login = platform.chat, platform.user, platform.sign_in(platform.bot, refresh_token=True)
    bot.secrets |= {
        "SANDWARD_BOT_TOKEN": login["access_token"],
        "SANDWARD_BOT_REFRESH_TOKEN": login["refresh_token"],
    }
    bot.start(chain="echo")
    root = platform.say(chat, user, "first")
    assert not bot.told(chat, "first").thread
    thread = {"rel_type": "m.thread", "event_id": root}
    expiry = time.time() + login["expires_in_ms"] / 1000
    eventually(lambda: time.time() > expiry)
    platform.put(chat, user, {"msgtype": "m.text", "body": "second", "m.relates_to": thread})
    assert bot.told(chat, "second").thread == root

    bot.kill()
    with pytest.raises(urllib.error.HTTPError):  # So only what the bot has kept can work.
        platform.call(None, "POST", "client/v3/refresh", {"refresh_token": login["refresh_token"]})
    bot.start()
    platform.say(chat, user, "third")
    bot.told(chat, "third")


@LONG
@pytest.mark.parametrize("platform", ["matrix-encrypted"], indirect=True)
def test_matrix_a_new_device_a_late_key_and_text_that_encryption_makes_too_large(platform, bot):
    chat, user, long = platform.chat, platform.user, "я" * 9000
    bot.start(chain="echo")
    eventually(lambda: chat in platform.bots_rooms())
    platform.say(chat, user, "first")
    bot.told(chat, "first")
    platform.new_device(user)
    platform.say(chat, user, "a")
    bot.told(chat, "a")
    message = {"type": "m.room.message", "content": {"msgtype": "m.text", "body": "b"}}
    send_key = platform.say_before_the_key(chat, user, message)
    eventually(lambda: b"ciphertext" in bot.stored_bytes())
    bot.kill()
    send_key()
    platform.say_before_the_key(chat, user, {"type": "m.room.message"})()
    bot.start()
    bot.told(chat, "b")
    with bot.master.client(bot.secrets["SANDWARD_BOT_SERVICE_KEY"]) as service:
        service.submit_task(f"{long}.", chat_id=f"matrix:{chat}", chain="echo", requester=f"matrix:{user}")
    bot.told(chat, "я.")
    said = "".join(each.text for each in platform.posts(chat))
    assert said == f"aI could not decrypt a message. Send it again.b{long}."


@pytest.mark.long
@pytest.mark.parametrize("platform", ["matrix"], indirect=True)
async def test_matrix_leaves_alone_the_keys_of_a_device_that_another_program_has(
    platform, tmp_path, monkeypatch, caplog
):
    published = []
    for home in ("first", "second"):
        monkeypatch.setenv("SANDWARD_HOME", str(tmp_path / home))
        (tmp_path / home).mkdir()
        adapter = Matrix(BotConfig(name="matrix", api_url=platform.url), platform.token)
        async with adapter.connected():
            await adapter.account()
        assert ("sign in afresh" in caplog.text) == (home == "second")
        published.append(
            platform.call(platform.user, "POST", "client/v3/keys/query", {"device_keys": {platform.bot: []}})
        )
    assert published[0] == published[1]
