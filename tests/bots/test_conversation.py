"""A user and the operators, while a task is with a person."""

import collections

import pytest

from tests.bots.stand_ins import PNG
from tests.support.processes import eventually


@pytest.mark.long
@pytest.mark.parametrize("platform", ["matrix-encrypted"], indirect=True)
def test_a_help_desk_in_encrypted_rooms_outlives_the_bot_and_the_master(platform, bot, bots_master):
    chat, desk, user, operator = platform.chat, platform.operators_chat, platform.user, platform.operator
    bot.start(chain="desk")
    eventually(lambda: {chat, desk} <= platform.bots_rooms())
    platform.say(chat, user, "refund my order")
    post = bot.told(desk, "| refund my order")
    assert f"asked by: matrix:{user}" in post.text

    bot.kill()
    platform.say(desk, operator, "!say Which order is it?", reply_to=post)
    bot.start()
    bot.told(chat, "Which order is it?")

    bots_master.kill()
    try:
        platform.say(chat, user, "this one", file=("order.txt", b"order 7"))
        eventually(lambda: "a request of chat" in bot.log)
        bot.kill()
    finally:
        bots_master.start()
    bot.start()
    file = bot.told(desk, "order.txt", 2)
    assert file.content == b"order 7"
    platform.say(desk, operator, "!handback Refund it.", reply_to=file)
    eventually(lambda: bot.tasks()[0].hand_backs)
    bot.kill()
    # As if it had died before it could note what it had sent.
    bot.edit_state("DELETE FROM outbox WHERE key LIKE 'said/%'")
    bot.start()

    bot.told(chat, "Refunded order 7, as told: Refund it.")
    assert bot.told(chat, "order.txt", 2).content == b"order 7"
    bot.told(desk, "is COMPLETED")
    [task] = bot.tasks()
    assert [(each.agent, bool(each.error)) for each in task.history] == [
        *[("a", True), ("helped", True), ("human", True)],
        *[("a", True), ("helped", False)],
    ]
    asker, helper = f"matrix:{user}", f"matrix:{operator}"
    assert [each.on_behalf_of for each in task.messages] == [helper, asker, helper]
    for room in (chat, desk):
        assert set(collections.Counter(each.text for each in platform.posts(room)).values()) == {1}
        assert "order" not in str(platform.events(room))
    named = {each.kind: dict(each.details) for each in bot.admin.audit_records()}
    for kind in ("task_replied", "task_handed_back"):
        assert (named[kind]["requester"], named[kind]["on_behalf_of"]) == (asker, helper)


@pytest.mark.long
def test_claiming_talking_looking_and_handing_back(platform, bot):
    chat, desk, user, operator = platform.chat, platform.operators_chat, platform.user, platform.operator
    other = platform.stranger
    bot.start(chain="desk", operators={"chat": desk, "users": [operator, other]})
    platform.say(chat, user, "refund", file=("order.txt", b"order 7"))
    post = bot.told(desk, "| refund")
    platform.say(desk, operator, "/claim", reply_to=post)
    platform.say(desk, other, "not mine to answer", reply_to=post)
    assert f"{platform.name}:{operator}" in bot.told(desk, "That did not count").text
    platform.say(desk, operator, "/look attachments", reply_to=post)
    folder = bot.told(desk, "/workspace/attachments/", 2).text
    platform.say(desk, operator, f"/look {folder}order.txt", reply_to=post)
    assert bot.told(desk, "order.txt", 2).content == b"order 7"

    platform.say(desk, operator, "", file=("map.png", PNG), reply_to=post)
    picture = bot.told(chat, "map.png")
    assert (picture.content, picture.is_image) == (PNG, True)
    platform.say(desk, operator, "/release", reply_to=post)
    platform.say(desk, other, "/hand-back", reply_to=post)  # With no instruction, the agent fails again.
    bot.told(chat, "with a person again")
    platform.say(desk, other, "Here it is.", ("form.pdf", b"pdf"), bot.told(desk, "| refund", 2))
    bot.told(chat, "Here it is.")
    assert bot.told(chat, "form.pdf").content == b"pdf"
    assert [(task.status, task.hand_backs) for task in bot.tasks()] == [("COMPLETED", 1)]


def test_reminders_and_the_ban_on_approving_ones_own_request(platform, bot):
    chat, desk, user, operator = platform.chat, platform.operators_chat, platform.user, platform.operator
    bot.start(chain="tidy", operators={"chat": desk, "users": [operator, user], "remind_after": "1s"})
    platform.say(chat, user, "tidy up")
    post = bot.told(desk, "rm -r drafts")
    bot.told(desk, "with no answer: ticket")
    platform.press(desk, user, post, "✅")
    bot.told(desk, "That did not count")
    assert [each.requester for each in bot.client.list_tickets()] == [f"max:{user}"]
    platform.press(desk, operator, post, "✅")
    platform.say(desk, operator, "No drafts.", reply_to=bot.told(desk, "with no answer: task"))
    bot.told(chat, "No drafts.")


def test_resetting_the_chats_memory(platform, bot):
    chat, user = platform.chat, platform.user
    bot.start(chain="echo")
    platform.say(chat, user, "/reset my password")
    bot.told(chat, "/reset my password")
    assert not bot.client.get_chat(f"max:{chat}").HasField("reset_time")
    platform.say(chat, user, "/reset")
    bot.told(chat, "have forgotten")
    assert bot.client.get_chat(f"max:{chat}").HasField("reset_time")
