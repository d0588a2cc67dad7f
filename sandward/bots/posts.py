"""What the operators' chat is shown: pending tickets, tasks with a person, their messages, and their ends."""

import contextlib
import math
import time

from sandward.bots.config import OperatorsConfig
from sandward.bots.files import Files
from sandward.bots.outbox import Outbox, To
from sandward.bots.store import Store
from sandward.client import AsyncClient, NotFoundError
from sandward.client.descriptions import (
    describe_explanation,
    describe_message,
    describe_task,
    describe_ticket,
    task_heading,
    ticket_heading,
)
from sandward.client.tasks import ENDED_STATES, is_overdue
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket

TICKET_HINT = "Choose ✅ or ❌, or reply with /approve or /reject and a comment."
TASK_HINT = (
    "Reply to this with the answer, or with /fail and a reason. Or reply with /say and a message for the "
    "user, /claim, /release, /look and a path, or /handback and an instruction for the agent."
)
# So that one post can't take up the chat's rate limit for minutes.
_MAX_POST_CHARACTERS = 10_000


class Posts:
    def __init__(
        self, listed: OperatorsConfig, client: AsyncClient, store: Store, outbox: Outbox, files: Files
    ) -> None:
        self._listed = listed
        self._client = client
        self._store = store
        self._outbox = outbox
        self._files = files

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
        hint = TICKET_HINT if whole else f"Decide it after `sandward tickets show {ticket.ticket_id}`."
        self._open(subject, "post", cut(text) + hint + self._link(subject), buttons=whole)
        if explanation := describe_explanation(ticket):
            self._say(subject, "explanation", f"On ticket {ticket.ticket_id}, {explanation}")

    async def show_task(self, task: Task) -> None:
        """A task that is handed back stays open, so the operators learn how it ends."""
        subject = f"task/{task.task_id}"
        returned = task.state == Task.STATE_HUMAN_WORKING and task.hand_backs
        if not returned:
            self._post_task(task)
        if returned or self._store.is_open(subject):
            await self._show_messages(task)
        if returned:
            self._post_task(task)
        if task.state in ENDED_STATES:
            self._close(subject, task_heading(task))

    async def show_waiting(self, task: Task) -> None:
        """One from a list of those with a person. A restored database can bring back one that had ended."""
        subject = f"task/{task.task_id}"
        if self._store.knows(f"{self._key(subject, 'outcome')}/1"):
            with contextlib.suppress(NotFoundError):
                if (task := await self._client.get_task(task.task_id)).state == Task.STATE_HUMAN_WORKING:
                    self.start_afresh(subject)
        await self.show_task(task)

    def start_afresh(self, subject: str) -> None:
        """Have all of it posted again, when it is next shown."""
        self._store.set(f"edition/{subject}", f"@{time.time()}")

    async def catch_up(self, kind: str) -> None:
        """Tell of the tickets, or the tasks, that ended while nothing was watching."""
        for subject in self._store.open_subjects():
            if subject.startswith(f"{kind}/"):
                try:
                    if kind == "ticket":
                        self.show_ticket(await self._client.get_ticket(subject.partition("/")[2]))
                    else:
                        await self.show_task(await self._client.get_task(subject.partition("/")[2]))
                except NotFoundError as error:
                    self._close(subject, str(error))

    async def remind(self, after: float) -> None:
        """Once each has waited so long, and again whenever its wait has doubled."""
        tasks, _ = await self._client.list_tasks(states=["human_working"])
        waiting: list[tuple[Task | Ticket, str, int]] = [
            (each, f"task/{each.task_id}", each.unanswered_time.ToMilliseconds()) for each in tasks
        ]
        for ticket in await self._client.list_tickets():
            waiting.append((ticket, f"ticket/{ticket.ticket_id}", ticket.create_time.ToMilliseconds()))
        now = time.time()
        for item, subject, since in waiting:
            if is_overdue(item, after, now) and self._store.is_open(subject):
                waited = now - since / 1000
                span = f"{waited // 60:.0f} min" if waited >= 60 else f"{waited:.0f} s"
                heading = task_heading(item) if isinstance(item, Task) else ticket_heading(item)
                text = f"Reminder, after {span} with no answer: {heading}"
                self._say(subject, f"reminder/{since}/{int(math.log2(waited / after))}", text)

    def _post_task(self, task: Task) -> None:
        if task.state == Task.STATE_HUMAN_WORKING:
            bare = Task()
            bare.CopyFrom(task)
            bare.ClearField("messages")
            name = f"post-{task.hand_backs}" if task.hand_backs else "post"
            subject = f"task/{task.task_id}"
            self._open(subject, name, cut(describe_task(bare)) + TASK_HINT + self._link(subject))

    def _link(self, subject: str) -> str:
        url = self._listed.console_url
        return f"\n{url.rstrip('/').removesuffix('/console')}/console/#/inbox/{subject}" if url else ""

    async def _show_messages(self, task: Task) -> None:
        subject = f"task/{task.task_id}"
        for message in task.messages:
            # The first release posted follow-ups under these keys.
            if self._store.knows(f"{self._key(subject, 'follow-up')}/{message.number - 1}/1"):
                continue
            # After a restore, a number can be another message's.
            name = f"message/{message.number}/{message.create_time.ToMilliseconds()}"
            self._say(subject, name, cut(f"task {task.task_id} has a {describe_message(message)}"))
            if message.kind == message.KIND_FOLLOW_UP:
                await self._files.relay(self._to(subject), self._key(subject, name), task.task_id, message)

    def _open(self, subject: str, name: str, text: str, *, buttons: bool = False) -> None:
        # A stream can still be telling of something that a decision here has already closed.
        if not self._store.knows(f"{self._key(subject, name)}/1"):
            with self._store.atomic():
                self._store.open_subject(subject)
                self._outbox.say(self._to(subject), self._key(subject, name), text, buttons=buttons)

    def _close(self, subject: str, outcome: str) -> None:
        with self._store.atomic():
            if self._store.close_subject(subject):
                self._say(subject, "outcome", outcome)

    def _say(self, subject: str, name: str, text: str) -> None:
        self._outbox.say(self._to(subject), self._key(subject, name), text)

    def _key(self, subject: str, name: str) -> str:
        return f"{subject}{self._store.setting(f'edition/{subject}')}/{name}"

    def _to(self, subject: str) -> To:
        return To(self._listed.chat, self._listed.topic, subject)


def cut(text: str) -> str:
    if len(text) <= _MAX_POST_CHARACTERS:
        return text
    return f"{text[: _MAX_POST_CHARACTERS // 3]}\n[The rest is too long to show here.]\n"
