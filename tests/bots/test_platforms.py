"""From a message to its answer on each platform, through the gateway and on real sandboxes."""

import urllib.error

import pytest

from tests.bots.stand_ins import free_port
from tests.support.processes import eventually


@pytest.mark.parametrize(
    "platform",
    ["max", *(pytest.param(each, marks=pytest.mark.long) for each in ("matrix", "max-webhook", "telegram"))],
    indirect=True,
)
def test_the_whole_way_with_a_crash_in_the_middle(platform, bot, request):
    chat, desk, user, operator = platform.chat, platform.operators_chat, platform.user, platform.operator
    if "webhook" in request.node.name:
        port = free_port()
        bot.config["webhook"] = {"url": f"http://127.0.0.1:{port}/hook", "listen": f"127.0.0.1:{port}"}
    bot.start()
    if platform.name == "matrix":
        eventually(lambda: {chat, desk} <= platform.bots_rooms())

    platform.say(chat, user, "count the lines, then tidy up", file=("../../my notes.txt", b"1\n2\n3\n"))
    bot.told(chat, "waits for an operator's approval")
    ticket = bot.told(desk, "rm -r attachments")
    platform.press(desk, platform.stranger, ticket, "✅")
    bot.told(desk, f"{platform.stranger} is not a listed operator")
    (pending,) = bot.client.list_tickets()

    bot.kill()
    platform.say(chat, user, "once more")
    platform.press(desk, operator, ticket, "✅")
    bot.start()
    assert not bot.told(chat, "*Done* <b>: see /workspace/lines.txt.").html
    assert bot.told(chat, "lines.txt", 2).content == b"3\n"
    decided = bot.client.get_ticket(pending.ticket_id)
    assert decided.requester == f"{platform.name}:{user}" and decided.requester in ticket.text
    assert (decided.decider, decided.on_behalf_of) == ("bot-operator", f"{platform.name}:{operator}")
    platform.press(desk, operator, ticket, "❌")
    assert "is approved by bot-operator for" in bot.told(desk, "Too late").text

    (second,) = eventually(bot.client.list_tickets)
    platform.press(desk, operator, bot.told(desk, second.ticket_id), "❌")
    bot.told(chat, "has gone to a person")
    platform.say(desk, operator, "There is nothing left to tidy.", reply_to=bot.told(desk, "| once more"))
    bot.told(chat, "There is nothing left to tidy.")

    first, last = bot.tasks()
    assert first.input.string_value.startswith(
        "count the lines, then tidy up\nAttached file: /workspace/attach"
    )
    assert first.input.string_value.endswith("/my_notes.txt")
    assert [(each.agent, bool(each.error)) for each in first.history] == [("a", True), ("b", False)]
    assert (last.result["text"], last.on_behalf_of) == (
        "There is nothing left to tidy.",
        decided.on_behalf_of,
    )
    assert sum("*Done*" in each.text for each in platform.posts(chat)) == 1
    assert platform.name == "matrix" or len(platform.answered) >= 4


@pytest.mark.long
@pytest.mark.parametrize("platform", ["matrix"], indirect=True)
def test_matrix_takes_all_that_follows_an_invitation_and_nothing_else(platform, bot):
    user, known, new, foreign = platform.user, *map(platform.room, [platform.user] * 2 + [platform.stranger])
    platform.invite(known, user, platform.bot)
    platform.invite(foreign, platform.stranger, platform.bot)
    bot.start(chain="echo", operators=None)
    first = platform.say(known, user, "first")
    bot.told(known, "first")

    bot.kill()
    platform.say(new, user, "before the invitation")
    platform.invite(new, user, platform.bot)
    platform.say(new, user, "after the invitation")
    platform.say(known, user, "buried")
    edit = {
        "msgtype": "m.text",
        "body": "* 1st",
        "m.relates_to": {"rel_type": "m.replace", "event_id": first},
    }
    platform.put(known, user, edit)
    platform.put(known, user, {"msgtype": "m.text", "body": "", "m.relates_to": {"m.in_reply_to": []}})
    for _ in range(50):  # More than a sync holds.
        platform.put(known, user, {"msgtype": "m.notice", "body": "noise"})
    platform.put(new, user, {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "x"}, "m.room.encrypted")
    bot.start()
    bot.told(known, "buried")
    bot.told(new, "after the invitation")
    bot.told(new, "could not decrypt")
    assert sorted(task.input.string_value for task in bot.tasks()) == [
        "after the invitation",
        "buried",
        "first",
    ]
    assert foreign not in platform.bots_rooms()


@pytest.mark.long
@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
def test_telegram_albums_addressed_commands_long_text_and_a_429(platform, bot):
    chat, user, long = platform.chat, platform.user, "😀" * 2100
    platform.refusals.append(429)
    platform.say(chat, user, "/cancel@other_bot")
    platform.say(chat, user, long, file=("a.txt", b"a"), media_group_id="g")
    platform.say(chat, user, None, file=("b.txt", b"b"), media_group_id="g")
    bot.start(chain="echo")
    assert "a.txt\nAttached file: " in bot.told(chat, "b.txt").text
    assert "".join(each.text for each in platform.posts(chat)).startswith(long) and len(bot.tasks()) == 1


def test_a_webhook_takes_only_what_has_its_secret_and_takes_it_once(platform, bot):
    port = free_port()
    bot.start(chain="echo", webhook={"url": f"http://127.0.0.1:{port}", "listen": f"127.0.0.1:{port}"})
    platform.say(platform.chat, platform.user, "one")
    bot.told(platform.chat, "one")
    (update,) = platform.updates
    for each in (update, [], {"update_type": "message_created", "timestamp": 1, "message": {"body": 1}}):
        platform.push(each)
    update["message"]["body"] = {"mid": "forged", "text": "forged"}
    with pytest.raises(urllib.error.HTTPError, match="403"):
        platform.push(update, secret="wrong")
    platform.say(platform.chat, platform.user, "two")
    bot.told(platform.chat, "two")
    assert [task.input.string_value for task in bot.tasks()] == ["one", "two"]
