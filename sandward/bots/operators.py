"""The operators' chat: tickets and escalated tasks are posted there, and settled from there."""

import asyncio
import contextlib

from sandward.bots.config import BotConfig, OperatorsConfig
from sandward.bots.outbox import Outbox
from sandward.bots.platform import APPROVE, REJECT, Event, Platform, PlatformError
from sandward.bots.store import Queue, Store
from sandward.bots.text import parse_command
from sandward.bots.workers import Workers, is_final
from sandward.client import AsyncClient, NotFoundError, SandwardError
from sandward.client.descriptions import (
    describe_explanation,
    describe_follow_up,
    describe_task,
    describe_ticket,
    task_heading,
    ticket_heading,
)
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket

# So that one post can't take up the chat's rate limit for minutes.
_MAX_POST_CHARACTERS = 10_000
_SENDING_SECONDS = 10
_TICKET_HINT = "Choose ✅ or ❌, or reply with /approve or /reject and a comment."
_TASK_HINT = "Reply to this with the answer, or with /fail and a reason."


class Operators:
    def __init__(
        self,
        config: BotConfig,
        listed: OperatorsConfig,
        client: AsyncClient,
        store: Store,
        outbox: Outbox,
        platform: Platform,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._listed = listed
        self._client = client
        self._store = store
        self._outbox = outbox
        self._platform = platform
        self.workers = Workers("a decision", self._act_next, group)

    def show_ticket(self, ticket: Ticket) -> None:
        subject = f"ticket/{ticket.ticket_id}"
        if ticket.state != Ticket.STATE_PENDING:
            self._close(subject, ticket_heading(ticket))
            return
        unexplained = Ticket()
        unexplained.CopyFrom(ticket)
        unexplained.ClearField("explanation")
        text = describe_ticket(unexplained)
        # What can't be read whole here can't be approved here.
        whole = len(text) <= _MAX_POST_CHARACTERS
        hint = _TICKET_HINT if whole else f"Decide it after `sandward tickets show {ticket.ticket_id}`."
        self._open(subject, _cut(text) + hint, buttons=whole)
        if explanation := describe_explanation(ticket):
            self._say(f"{subject}/explanation", f"On ticket {ticket.ticket_id}, {explanation}", subject)

    def show_task(self, task: Task) -> None:
        subject = f"task/{task.task_id}"
        if task.state != Task.STATE_HUMAN_WORKING:
            self._close(subject, task_heading(task))
            return
        first = Task()
        first.CopyFrom(task)
        first.ClearField("follow_ups")
        self._open(subject, _cut(describe_task(first)) + _TASK_HINT)
        for number, follow_up in enumerate(task.follow_ups):
            text = _cut(f"task {task.task_id} has a {describe_follow_up(follow_up)}")
            self._say(f"{subject}/follow-up/{number}", text, subject)

    async def catch_up(self, kind: str) -> None:
        """Tell of the tickets, or the tasks, that ended while nothing was watching."""
        for subject in self._store.open_subjects():
            if subject.startswith(f"{kind}/"):
                try:
                    if kind == "ticket":
                        self.show_ticket(await self._client.get_ticket(subject.partition("/")[2]))
                    else:
                        self.show_task(await self._client.get_task(subject.partition("/")[2]))
                except NotFoundError as error:
                    self._close(subject, str(error))

    async def _act_next(self, chat: str) -> bool:
        for entry in self._store.entries(Queue.OPERATORS, chat, 1):
            try:
                reply = await self._act(entry.event)
            except SandwardError as error:
                if not is_final(error):
                    raise
                reply = f"That did not count: {error}"
            self._say(f"{entry.event.id}/reply", reply)
            if entry.event.choice:
                with contextlib.suppress(PlatformError):  # A press can be too old to answer.
                    await self._platform.acknowledge(entry.event)
            self._store.finish(entry)
            return True
        return False

    async def _act(self, event: Event) -> str:
        """Gives what to answer, if the outcome's own post doesn't say it."""
        if not self._store.post(event.chat, event.target):
            # The platform can report a reply before it has answered the send.
            await self._outbox.workers.rest(event.chat, _SENDING_SECONDS)
        subject, has_buttons = self._store.post(event.chat, event.target) or ("", False)
        kind, _, subject_id = subject.partition("/")
        if not subject or (event.choice and kind != "ticket"):
            return ""
        if event.user not in self._listed.users:
            return f"That did not count: {event.user} is not a listed operator."
        if kind == "task":
            return await self._settle(subject_id, event)
        return await self._decide(subject_id, event, has_buttons)

    async def _decide(self, ticket_id: str, event: Event, has_buttons: bool) -> str:
        choice, comment = (event.choice, "") if event.choice else parse_command(event.text)
        if choice not in (APPROVE, REJECT):
            return f"That did not count. {_TICKET_HINT}" if choice else ""
        ticket = await self._client.get_ticket(ticket_id)
        if ticket.state != Ticket.STATE_PENDING:
            return f"Too late: {ticket_heading(ticket)}"
        if choice == APPROVE and not has_buttons:
            return "That did not count: approve on the post that has the buttons, or on the command line."
        decide = self._client.approve if choice == APPROVE else self._client.reject
        self.show_ticket(
            await decide(ticket_id, comment=comment, on_behalf_of=self._config.qualified(event.user))
        )
        return ""

    async def _settle(self, task_id: str, event: Event) -> str:
        task, person = await self._client.get_task(task_id), self._config.qualified(event.user)
        command, reason = parse_command(event.text)
        if task.state != Task.STATE_HUMAN_WORKING:
            return f"Too late: {task_heading(task)}"
        if event.attachments:
            return "That did not count: I pass on only text. Name a file in /workspace, and the user gets it."
        if command not in ("", "fail"):
            return f"That did not count. {_TASK_HINT}"
        if command:
            self.show_task(await self._client.fail_task(task_id, reason, on_behalf_of=person))
        else:
            self.show_task(await self._client.resolve_task(task_id, event.text, on_behalf_of=person))
        return ""

    def _open(self, subject: str, text: str, *, buttons: bool = False) -> None:
        # A stream can still be telling of something that a decision here has already closed.
        if not self._store.knows(f"{subject}/post/1"):
            with self._store.atomic():
                self._store.open_subject(subject)
                self._outbox.say(self._listed.chat, f"{subject}/post", text, subject=subject, buttons=buttons)

    def _close(self, subject: str, outcome: str) -> None:
        with self._store.atomic():
            if self._store.close_subject(subject):
                self._say(f"{subject}/outcome", outcome, subject)

    def _say(self, key: str, text: str, subject: str = "") -> None:
        self._outbox.say(self._listed.chat, key, text, subject=subject)


def _cut(text: str) -> str:
    if len(text) <= _MAX_POST_CHARACTERS:
        return text
    return f"{text[: _MAX_POST_CHARACTERS // 3]}\n[The rest is too long to show here.]\n"
