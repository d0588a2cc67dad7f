"""console: one live inbox of tickets and escalated tasks."""

import asyncio
import contextlib
import functools
import os
import sys
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable, Container
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Footer, Header, OptionList, Static
from textual.widgets.option_list import Option

from sandward.cli.console_screens import Confirmation, Question, SandboxView
from sandward.cli.printing import shortened
from sandward.cli.task_files import read_to_send
from sandward.client import AsyncClient, Client, FailedPreconditionError, SandwardError, UnavailableError
from sandward.client.descriptions import describe_task, describe_ticket, ticket_summary
from sandward.client.tasks import is_overdue
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.json_values import as_text, from_message
from sandward.wire.text import visible

_RETRY_SECONDS = 1
_AGEING_SECONDS = 1
_KINDS: dict[str, type] = dict.fromkeys(("approve", "remember", "reject"), Ticket) | dict.fromkeys(
    ("claim", "release", "reply", "send_file", "save_files", "look", "hand_back", "resolve", "fail"), Task
)


def console(arguments: Namespace) -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise FailedPreconditionError("the console needs a terminal; use `tickets list` and `task list`")
    with Client() as client:
        client.list_tasks(states=["init"])  # Fails plainly, before the screen is taken.
    Inbox(arguments.user, arguments.remind_after).run()


class Inbox(App[None]):
    TITLE = "Sandward"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
        OptionList { width: 40%; height: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
        VerticalScroll { padding: 1 2; }
        Question, Confirmation { align: center middle; }
        Label { width: 100%; }
        SandboxView { background: $background; }
        Question Vertical, Confirmation Vertical {
            width: 80%; height: auto; padding: 1 2; border: round $primary;
        }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("a", "approve", "Approve"),
        ("A", "remember", "Approve its rule"),
        ("r", "reject", "Reject"),
        ("m", "reply", "Message"),
        ("h", "hand_back", "Hand back"),
        ("s", "resolve", "Resolve"),
        ("f", "fail", "Fail"),
        ("l", "look", "Look"),
        ("c", "claim", "Claim"),
        ("x", "release", "Release"),
        ("u", "send_file", "Send file"),
        ("d", "save_files", "Save files"),
        ("q", "quit", "Quit"),
    ]

    def __init__(
        self, user: str = "", remind_after: float | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__()
        self._user = user
        self._remind_after = remind_after
        self._clock = clock
        self._overdue: set[str] = set()
        self.items: dict[str, Ticket | Task] = {}
        self._outages: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        self._list, self._details = OptionList(), Static()
        yield Header()
        yield Horizontal(self._list, VerticalScroll(self._details))
        yield Footer()

    def on_mount(self) -> None:
        # It shows each outage, and afterwards reads what waits afresh: the database may have been restored.
        self._client = AsyncClient(reconnect_timeout=0)
        self.run_worker(self._keep("tickets", self._follow_tickets))
        self.run_worker(self._keep("tasks", self._follow_tasks))
        self.set_interval(_AGEING_SECONDS, self._tick)
        self._show()

    def on_option_list_option_highlighted(self) -> None:
        self._show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _KINDS or isinstance(self.items.get(self._chosen), _KINDS[action])

    async def action_approve(self) -> None:
        approve = functools.partial(self._client.approve, key := self._chosen, on_behalf_of=self._user)
        ticket = self.items[key]
        assert isinstance(ticket, Ticket)
        risk, reason, what = ticket_summary(ticket)
        if risk == "P0":
            self._confirm(
                f"Approve this P0?\n\n{visible(shortened(what))}\n{visible(shortened(reason))}", approve
            )
        else:
            await self._attempt(approve())

    def action_remember(self) -> None:
        self._ask(
            "Stop asking about this rule in that sandbox? Enter confirms; a comment is optional.",
            lambda key, text: self._client.approve(key, comment=text, remember=True, on_behalf_of=self._user),
        )

    def action_reject(self) -> None:
        self._ask(
            "Why is it rejected? The caller is told.",
            lambda key, text: self._client.reject(key, comment=text, on_behalf_of=self._user),
        )

    async def action_claim(self) -> None:
        claim = functools.partial(self._client.claim_task, self._chosen, on_behalf_of=self._user)
        try:
            await claim()
        except SandwardError as error:
            if error.reason == "TASK_CLAIMED":
                self._confirm(f"{visible(str(error))}. Take it over?", lambda: claim(take_over=True))
            else:
                self._complain(error)

    async def action_release(self) -> None:
        await self._attempt(self._client.release_task(self._chosen, on_behalf_of=self._user))

    def action_reply(self) -> None:
        self._ask("A message to the requester. The task stays here.", self._once(self._client.reply_to_task))

    def action_hand_back(self) -> None:
        self._ask("An instruction for the agent, if any:", self._once(self._client.hand_back_task))

    def action_send_file(self) -> None:
        reply = self._once(self._client.reply_to_task)

        async def send(key: str, text: str) -> None:
            data = await asyncio.to_thread(read_to_send, path := _path(text))
            file = await self._client.upload_task_file(key, path.name, data)
            await reply(key, "", file_ids=[file.file_id])

        self._ask("The path of a file to send to the requester:", send)

    def action_save_files(self) -> None:
        async def save(key: str, text: str) -> None:
            # A folder of the task's own, as the requester chose the names.
            folder, count = _path(text) / f"task-{key}", 0
            for message in (await self._client.get_task(key)).messages:
                for file in message.files:
                    parts = [part async for part in self._client.read_task_file(key, file.file_id)]
                    (own := folder / str(message.number)).mkdir(parents=True, exist_ok=True)
                    (own / Path(file.name).name).write_bytes(b"".join(parts))
                    count += 1
            self.notify(visible(f"Saved {count} in {folder}") if count else "It has no files.", markup=False)

        self._ask("Save the conversation's files below which folder?", save, ".")

    def action_look(self) -> None:
        self.push_screen(SandboxView(self._client, self._chosen, self._user))

    def action_resolve(self) -> None:
        self._ask(
            "The answer, which ends the task:",
            functools.partial(self._client.resolve_task, on_behalf_of=self._user),
        )

    def action_fail(self) -> None:
        self._ask("Why has it failed?", functools.partial(self._client.fail_task, on_behalf_of=self._user))

    @property
    def _chosen(self) -> str:
        option = self._list.highlighted_option
        return option.id or "" if option else ""

    def _once(self, say: Callable[..., Awaitable[Task]]) -> Callable[..., Awaitable[Task]]:
        """A call that failed may have been stored, and trying it again must not say it twice."""
        return functools.partial(say, request_id=os.urandom(16).hex(), on_behalf_of=self._user)

    def _ask(self, prompt: str, act: Callable[[str, str], Awaitable[object]], typed: str = "") -> None:
        key = self._chosen  # The list may change while they type.

        async def answered(text: str | None) -> None:
            # After a failure, what they typed is offered again.
            if text is not None and not await self._attempt(act(key, text)) and text:
                self.push_screen(Question(prompt, text), answered)

        self.push_screen(Question(prompt, typed), answered)

    def _confirm(self, prompt: str, act: Callable[[], Awaitable[object]]) -> None:
        async def answered(confirmed: bool | None) -> None:
            if confirmed:
                await self._attempt(act())

        self.push_screen(Confirmation(prompt), answered)

    async def _attempt(self, call: Awaitable[object]) -> bool:
        try:
            await call
        except (SandwardError, OSError, UnicodeError) as error:
            self._complain(error)
            return False
        return True

    def _complain(self, error: Exception) -> None:
        self.notify(visible(str(error)), severity="error", markup=False)

    async def _keep(self, name: str, follow: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await follow()
            except SandwardError as error:
                self._outages[name] = (
                    "reconnecting" if isinstance(error, UnavailableError) else visible(str(error))
                )
                self._show()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _follow_tickets(self) -> None:
        await self._client.list_tickets()  # A stream says nothing of whether it is connected.
        self._connected("tickets", Ticket, keep=())
        async with contextlib.aclosing(self._client.watch_tickets()) as events:
            async for event in events:
                ticket = event.ticket
                self._update(ticket.ticket_id, ticket if ticket.state == Ticket.STATE_PENDING else None)

    async def _follow_tasks(self) -> None:
        waiting, cursor = await self._client.list_tasks(states=["human_working"])
        self._connected("tasks", Task, keep={task.task_id for task in waiting})
        for task in waiting:
            self._update_task(task)
        async with contextlib.aclosing(self._client.watch_tasks(cursor)) as events:
            async for event in events:
                self._update_task(event.task)

    def _connected(self, name: str, kind: type, keep: Container[str]) -> None:
        self._outages.pop(name, None)
        for key, item in list(self.items.items()):
            if isinstance(item, kind) and key not in keep:
                self._update(key, None)
        self._show()

    def _update_task(self, task: Task) -> None:
        self._update(task.task_id, task if task.state == Task.STATE_HUMAN_WORKING else None)

    def _update(self, key: str, item: Ticket | Task | None) -> None:
        if item is not None:
            if key not in self.items:
                self._list.add_option(Option(_line(item, self._clock(), overdue=False), id=key))
            self.items[key] = item
            self._redraw(key)
        elif self.items.pop(key, None) is not None:
            chosen = self._chosen
            self._overdue.discard(key)
            self._list.remove_option(key)
            # Nothing slides under the cursor, where a key meant for the last item would decide it unread.
            self._list.highlighted = self._list.get_option_index(chosen) if chosen in self.items else None
        self._show()

    def _tick(self) -> None:
        overdue = set(self._overdue)
        for key in self.items:
            self._redraw(key)
        if overdue != self._overdue:
            self._show()

    def _redraw(self, key: str) -> None:
        item, now = self.items[key], self._clock()
        if not (self._remind_after and is_overdue(item, self._remind_after, now)):
            self._overdue.discard(key)
        elif key not in self._overdue:
            self._overdue.add(key)
            self.bell()
        if (line := _line(item, now, overdue=key in self._overdue)) != self._list.get_option(key).prompt:
            self._list.replace_option_prompt(key, line)

    def _show(self) -> None:
        item = self.items.get(self._chosen)
        if item is None:
            text = "Choose an item with the arrow keys." if self.items else "Nothing is waiting."
        else:
            text = describe_ticket(item) if isinstance(item, Ticket) else describe_task(item)
        self._details.update(Text(text))
        overdue = f", {len(self._overdue)} overdue" * bool(self._overdue)
        self.sub_title = "; ".join(
            [
                f"{len(self.items)} waiting{overdue}",
                *(f"{name}: {why}" for name, why in self._outages.items()),
            ]
        )
        self.refresh_bindings()


def _path(typed: str) -> Path:
    return Path(os.path.expanduser(typed.strip()))


def _line(item: Ticket | Task, now: float, *, overdue: bool) -> Text:
    """What it is on the first row, and whose on the second, so that no long id hides a command."""
    if isinstance(item, Ticket):
        tag, _, what = ticket_summary(item)
        style, notes = "bold red", []
    else:
        tag, what, style = "task", as_text(from_message(item.input)), "bold yellow"
        notes = [item.claimant and f"claimed by {item.on_behalf_of or item.claimant}"]
        notes += ["answered"] * (not item.HasField("unanswered_time"))
    whose = ", ".join(visible(shortened(each)) for each in (*notes, item.requester, item.chat_id) if each)
    return Text.assemble(
        (f"{tag:4}", style),
        f" {_age(now - item.create_time.ToMilliseconds() / 1000):>3} {visible(shortened(what))}\n",
        ("overdue  " if overdue else " " * 9, "bold red"),
        (whose, "dim"),
    )


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(int(seconds), 0)}s"
