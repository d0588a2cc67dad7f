"""How a model's Markdown and an agent's progress are shown."""

import asyncio
import html
import importlib
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandward.bots import progress
from sandward.bots.config import BotConfig
from sandward.bots.markup import render
from sandward.bots.platform import Event, Outgoing, PlatformError
from sandward.escalation.v1.task_pb2 import Task


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        (
            "# Plan\n\n1. *one*\n   - ~~two~~\n2. **`x`**",
            "<b>Plan</b>\n\n1. <i>one</i>\n  • <s>two</s>\n2. <code>x</code>",
        ),
        ("```html\n<b>&\n```", "<pre>&lt;b&gt;&amp;</pre>"),
        ("<a href='x'>hi</a> &lt;b&gt;", "&lt;a href='x'&gt;hi&lt;/a&gt; &lt;b&gt;"),
        ("[bank.example](https://evil.example)", "bank.example (https://evil.example)"),
        ("![](https://evil.example/?secret)", " (https://evil.example/?secret)"),
        ("[Ann](tg://user?id=1) <https://a.example>", "Ann (tg://user?id=1) https://a.example"),
        ("a | b\n-|-\n1 | 2", "<b>a</b> | <b>b</b>\n1 | 2"),
        ("> a_b_c, 2 * 3", "&gt; a_b_c, 2 * 3"),
    ],
)
def test_markdown_becomes_only_harmless_tags(markdown, shown):
    assert [marked for _, marked in render(markdown, 4000)] == [shown]


@pytest.mark.parametrize(
    "markdown",
    [
        "[note]: https://a.example",
        "*" * 3000 + "a" + "*" * 3000,
        "*a* " * 5000,
        "|a" * 100 + "\n" + "|-" * 100 + "\nx" * 100,
        "[a]: https://" + "x" * 1000 + "\n\n" + "[a] " * 100,
    ],
    ids=["nothing to show", "deep", "long", "empty cells", "a link many times"],
)
def test_what_cannot_be_rendered_goes_as_it_is(markdown):
    assert render(markdown, 10**6) == [(markdown, "")]


@given(st.lists(st.sampled_from([*"*_`<>&[]()#|\n a😀", "```\n", "~~", "- "]), max_size=150).map("".join))
def test_each_part_fits_and_closes_its_tags(markdown):
    parts = render(markdown, 60)
    for text, marked in parts:
        assert len(marked.encode("utf-16-le")) <= 120
        assert not marked or html.unescape(re.sub("</?(b|i|s|code|pre)>", "", marked)) == text
        assert marked.count("<") == 2 * marked.count("</")
    whole = "".join(text for text, _ in render(markdown, 10**6))
    assert "".join("".join(text for text, _ in parts).split()) == "".join(whole.split())


async def test_progress_is_typing_and_one_message_that_changes(monkeypatch):
    class Outbox:
        async def send_now(self, message):
            await shown.put((message.text, message.replaces))
            return "m1"

        async def show_typing(self, chat, thread):
            await shown.put("typing")
            raise PlatformError("that stops nothing")

    monkeypatch.setattr(progress, "_FIRST_SECONDS", 0)
    monkeypatch.setattr(progress, "_REPEAT_SECONDS", 0)
    shown = asyncio.Queue(1)
    async with asyncio.TaskGroup() as group:
        with progress.Progress(Outbox(), group, show_steps=True).shown(Event("e", "c", "u", 0)) as show:
            for step, replaces in (("reading", ""), ("writing", "m1")):
                show(Task(state=Task.STATE_AGENT_WORKING, step=step))
                while (first := await shown.get()) == "typing":
                    pass
                assert [first, await shown.get(), await shown.get()] == [
                    (f"Step: {step}", replaces),
                    "typing",
                    "typing",
                ]


@pytest.mark.parametrize(
    "platform", ["max", "telegram", pytest.param("matrix", marks=pytest.mark.long)], indirect=True
)
@pytest.mark.long
async def test_each_platform_shows_typing_and_changes_a_message(platform, tmp_path, monkeypatch):
    monkeypatch.setenv("SANDWARD_HOME", str(tmp_path))
    name, chat = platform.name, platform.chat
    if name == "matrix":
        platform.call(platform.bot, "POST", f"client/v3/join/{quote(chat)}", {})
    kind = getattr(importlib.import_module(f"sandward.bots.{name}"), name.title())
    adapter = kind(BotConfig(name=name, api_url=platform.url), platform.token)
    async with adapter.connected():
        await adapter.account()
        first = await adapter.send(Outgoing("1", chat, "reading"))
        await adapter.send(Outgoing("2", chat, "writing", replaces=first))
        await adapter.show_typing(chat, "")
    if name == "matrix":
        edit = platform.events(chat)[-1]["content"]
        assert (edit["m.new_content"]["body"], edit["m.relates_to"]["event_id"]) == ("writing", first)
    else:
        assert ([each.text for each in platform.posts(chat)], platform.typing) == (["writing"], [chat])
