"""console: one live inbox of tickets and escalated tasks."""

import asyncio
import contextlib
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Container
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Header, Input, Label, OptionList, Static
from textual.widgets.option_list import Option

from sandward.cli.printing import shortened
from sandward.client import AsyncClient, Client, FailedPreconditionError, SandwardError, UnavailableError
from sandward.client.descriptions import describe_task, describe_ticket, ticket_summary
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.json_values import as_text, from_message
from sandward.wire.text import visible

_RETRY_SECONDS = 1
_KINDS = {
    "approve": Ticket,
    "remember": Ticket,
    "reject": Ticket,
    "claim": Task,
    "resolve": Task,
    "fail": Task,
}


def console(arguments: Namespace) -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise FailedPreconditionError("the console needs a terminal; use `tickets list` and `task list`")
    with Client() as client:
        client.list_tasks(states=["init"])  # Fails plainly, before the screen is taken.
    Inbox().run()


class Question(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss(None)", "Back")]

    def __init__(self, prompt: str) -> None:
        super().__init__()
        self._prompt = prompt

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label(Text(self._prompt))
            yield Input()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Inbox(App[None]):
    TITLE = "Sandward"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
        OptionList { width: 40%; height: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
        VerticalScroll { padding: 1 2; }
        Question { align: center middle; }
        Question Vertical { width: 80%; height: auto; padding: 1 2; border: round $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("a", "approve", "Approve"),
        ("A", "remember", "Approve its rule"),
        ("r", "reject", "Reject"),
        ("c", "claim", "Claim"),
        ("s", "resolve", "Resolve"),
        ("f", "fail", "Fail"),
        ("q", "quit", "Quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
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
        self._show()

    def on_option_list_option_highlighted(self) -> None:
        self._show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _KINDS or isinstance(self.items.get(self._chosen), _KINDS[action])

    async def action_approve(self) -> None:
        await self._attempt(self._client.approve(self._chosen))

    def action_remember(self) -> None:
        prompt = "Stop asking about this rule in that sandbox? Enter confirms; a comment is optional."
        self._ask(prompt, lambda key, text: self._client.approve(key, comment=text, remember=True))

    def action_reject(self) -> None:
        self._ask(
            "Why is it rejected? The caller is told.",
            lambda key, text: self._client.reject(key, comment=text),
        )

    async def action_claim(self) -> None:
        await self._attempt(self._client.claim_task(self._chosen))

    def action_resolve(self) -> None:
        self._ask("The answer:", self._client.resolve_task)

    def action_fail(self) -> None:
        self._ask("Why has it failed?", self._client.fail_task)

    @property
    def _chosen(self) -> str:
        option = self._list.highlighted_option
        return option.id or "" if option else ""

    def _ask(self, prompt: str, act: Callable[[str, str], Awaitable[object]]) -> None:
        key = self._chosen  # The list may change while they type.

        async def answered(text: str | None) -> None:
            if text is not None:
                await self._attempt(act(key, text))

        self.push_screen(Question(prompt), answered)

    async def _attempt(self, call: Awaitable[object]) -> None:
        try:
            await call
        except SandwardError as error:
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
                risk, _, what = ticket_summary(ticket)
                line = _line(f"{risk}  ", "bold red", ticket.chat_id, what)
                self._update(ticket.ticket_id, ticket if ticket.state == Ticket.STATE_PENDING else None, line)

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
                self._update(key, None, Text())
        self._show()

    def _update_task(self, task: Task) -> None:
        line = _line("task", "bold yellow", task.chat_id, as_text(from_message(task.input)))
        self._update(task.task_id, task if task.state == Task.STATE_HUMAN_WORKING else None, line)

    def _update(self, key: str, item: Ticket | Task | None, line: Text) -> None:
        if item is not None:
            if key not in self.items:
                self._list.add_option(Option(line, id=key))
            self.items[key] = item
        elif self.items.pop(key, None) is not None:
            chosen = self._chosen
            self._list.remove_option(key)
            # Nothing slides under the cursor, where a key meant for the last item would decide it unread.
            self._list.highlighted = self._list.get_option_index(chosen) if chosen in self.items else None
        self._show()

    def _show(self) -> None:
        item = self.items.get(self._chosen)
        if item is None:
            text = "Choose an item with the arrow keys." if self.items else "Nothing is waiting."
        else:
            text = describe_ticket(item) if isinstance(item, Ticket) else describe_task(item)
        self._details.update(Text(text))
        self.sub_title = "; ".join(
            [f"{len(self.items)} waiting", *(f"{name}: {why}" for name, why in self._outages.items())]
        )
        self.refresh_bindings()


def _line(tag: str, style: str, chat_id: str, summary: str) -> Text:
    return Text.assemble(
        (tag, style), " ", (visible(shortened(chat_id)), "dim"), " ", visible(shortened(summary))
    )
