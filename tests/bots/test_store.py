"""The bot's store: erased from, restored from a backup, and written by a release."""

import urllib.request

import pytest

from tests.bots.stand_ins import free_port
from tests.cli.test_restarts import copy_database
from tests.compatibility.releases import RELEASES, Release
from tests.support.processes import eventually


@pytest.mark.parametrize("running", [True, False], ids=["running", "down"])
@pytest.mark.long
def test_an_erased_chats_words_leave_the_store(platform, bot, running):
    chat, desk, user, port = platform.chat, platform.operators_chat, platform.user, free_port()

    def metrics():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/metrics") as response:
            lines = [each.rpartition(" ") for each in response.read().decode().splitlines()]
        return {
            name.partition("{")[0]: float(value) for name, _, value in lines if name.startswith("sandward")
        }

    bot.start(chain="person", metrics_listen=f"127.0.0.1:{port}")
    platform.away = {desk}
    platform.say(chat, user, "my zebra " * 1000)
    platform.say(chat, user, "its photo", file=("zebra.png", b"zebra stripes"))
    platform.say("12", user, "a giraffe")
    eventually(lambda: b"zebra stripes" in bot.stored_bytes() and b"| a giraffe" in bot.stored_bytes())
    counted = metrics()
    assert counted["sandward_bot_outbox_size"] >= 4 and counted["sandward_bot_outbox_oldest_age_seconds"] > 0
    assert counted["sandward_bot_errors_total"] and counted["sandward_bot_messages_total"]

    if not running:
        bot.kill()
    bot.admin.erase_chat(f"max:{chat}")
    if not running:
        bot.start()
    eventually(lambda: b"zebra" not in bot.stored_bytes())
    platform.away = set()
    platform.say(chat, user, "a new start")
    bot.told(desk, "| a new start")
    bot.told(desk, "| a giraffe")
    assert b"zebra" not in bot.stored_bytes() and "zebra" not in str(platform.posts(desk))
    eventually(lambda: metrics()["sandward_bot_outbox_size"] == 0)


@pytest.mark.long
def test_a_restored_store_loses_no_answer(platform, bot, scratch):
    desk, user = platform.operators_chat, platform.user
    bot.start(chain="person")
    platform.say("12", user, "early")
    bot.told(desk, "| early")
    bot.kill()
    copy_database(bot.store, scratch / "backup.db")
    bot.start()
    for chat in ("13", "14"):
        platform.say(chat, user, f"late {chat}")
        bot.told(desk, f"| late {chat}")
    bot.kill()
    copy_database(scratch / "backup.db", bot.store)
    bot.client.resolve_task(bot.client.list_tasks(chat_id="max:13")[0][0].task_id, "while it was down")
    bot.start()
    bot.told("13", "while it was down")
    platform.say("14", user, "any news?")
    platform.say(desk, platform.operator, "afterwards", reply_to=bot.told(desk, "| any news?"))
    bot.told("14", "afterwards")
    assert len(bot.tasks()) == 3


@pytest.mark.long
def test_a_task_that_a_restored_master_brings_back_is_posted_and_answered(
    platform, bot, bots_master, scratch
):
    chat, desk = platform.chat, platform.operators_chat
    bot.start(chain="person")
    platform.say(chat, platform.user, "a refund")
    post = bot.told(desk, "| a refund")
    copy_database(bots_master.home / "master.db", scratch / "backup.db")
    platform.say(desk, platform.operator, "first answer", reply_to=post)
    bot.told(chat, "first answer")
    bots_master.kill()
    try:
        copy_database(scratch / "backup.db", bots_master.home / "master.db")
    finally:
        bots_master.start()
    platform.say(desk, platform.operator, "second answer", reply_to=bot.told(desk, "| a refund", 2))
    bot.told(chat, "second answer")


@pytest.mark.long
@pytest.mark.parametrize("commit", RELEASES)
def test_a_releases_store_opens_whole(platform, bot, scratch, commit):
    chat, desk, user = platform.chat, platform.operators_chat, platform.user
    todays, bot.command = bot.command, [Release.unpack(commit, scratch).python, "-m", "sandward.cli"]
    bot.start(chain="person")
    platform.say(chat, user, "a refund")
    platform.say(chat, user, "order 7")
    post = bot.told(desk, "| order 7")
    bot.told(chat, "I have added that")
    platform.away = {"12"}
    platform.say("12", user, "", file=("kept.txt", b"kept"))
    eventually(lambda: "a message to chat 12 failed" in bot.log)
    bot.kill()

    bot.command, platform.away = todays, set()
    bot.start()
    bot.told("12", "Saved.")
    platform.say("12", user, "read it")
    assert "/kept.txt" in bot.told(desk, "| read it").text
    platform.say(desk, platform.operator, "granted", reply_to=post)
    bot.told(chat, "granted")
    bot.told(desk, "is COMPLETED")
    assert (len(platform.posts(chat)), len(platform.posts(desk)), len(bot.tasks())) == (3, 4, 2)
