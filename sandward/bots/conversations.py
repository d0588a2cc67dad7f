"""Users' chats: each message becomes a task, one at a time, and its answer comes back."""

import asyncio
import contextlib
import hashlib

from sandward.bots.config import BotConfig
from sandward.bots.files import Files, Unusable
from sandward.bots.outbox import Outbox
from sandward.bots.store import Entry, Queue, Store
from sandward.bots.text import parse_command
from sandward.bots.workers import Workers, is_final
from sandward.client import AsyncClient, FailedPreconditionError, SandwardError
from sandward.client.tasks import ENDED_STATES
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.json_values import as_text, from_message

COMMANDS = ("start", "help", "status", "cancel")
_HELP = (
    "Tell me what to do, and attach any files that it needs. I take your requests in order.\n"
    "/status says where your request is, and /cancel ends it and those behind it."
)


class Conversations:
    def __init__(
        self,
        config: BotConfig,
        client: AsyncClient,
        store: Store,
        outbox: Outbox,
        files: Files,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._client = client
        self._store = store
        self._outbox = outbox
        self._files = files
        self.requests = Workers("a request", self._serve_next, group)
        self.commands = Workers("a command", self._obey_next, group)
        # By Sandward's id for the chat: set when its task or its queue may have changed.
        self._news: dict[str, asyncio.Event] = {}

    def look_again(self, chat_id: str | None = None) -> None:
        """At one chat's task, or at every one."""
        for each in self._news if chat_id is None else self._news.keys() & {chat_id}:
            self._news[each].set()

    def show_ticket(self, ticket: Ticket) -> None:
        name, _, chat = ticket.chat_id.partition(":")
        ours = name == self._config.name and self._store.entries(Queue.REQUESTS, chat, 1)
        if ours and ticket.state == Ticket.STATE_PENDING:
            text = f"An action waits for an operator's approval (ticket {ticket.ticket_id})."
            self._outbox.say(chat, f"held/{ticket.ticket_id}", text)

    async def _serve_next(self, chat: str) -> bool:
        for entry in self._store.entries(Queue.REQUESTS, chat, 1):
            try:
                await self._serve(entry)
            except (Unusable, SandwardError) as error:
                self._turn_down(entry, error)
            return True
        return False

    async def _serve(self, entry: Entry) -> None:
        chat, config = entry.event.chat, self._config
        if entry.input is None:
            if entry.cancelled:
                self._store.finish(entry)
                return
            paths = await self._files.take(entry.event)
            if not entry.event.text.strip():
                self._keep_files(entry, paths)
                return
            self._prepare(entry, paths)
        if not entry.task_id:
            # Even if it is cancelled: an earlier try may have started the task, and only this finds it.
            submitted = await self._client.submit_task(
                entry.input,
                chat_id=config.qualified(chat),
                agent_id=config.agent_id,
                profile=config.profile,
                chain=config.chain,
                request_id=self._request_id(entry),
            )
            entry.task_id = submitted.task_id
            self._store.save(entry)
        if entry.cancelled:
            with contextlib.suppress(FailedPreconditionError):  # It has ended, and its answer is due.
                await self._client.cancel_task(entry.task_id, f"asked in chat {config.qualified(chat)}")
        task = await self._follow(entry)
        self._tell(entry, "answer", _answer(task))
        if not entry.cancelled:
            await self._files.hand_over(chat, f"{entry.event.id}/files", from_message(task.result))
        self._store.finish(entry)

    def _keep_files(self, entry: Entry, paths: list[str]) -> None:
        entry.input = _with_files("", paths)
        with self._store.atomic():
            self._store.save(entry, Queue.SAVED)
            if not self._store.entries(Queue.REQUESTS, entry.event.chat, 1):
                self._tell(entry, "saved", "Saved. What should I do with it?")

    def _prepare(self, entry: Entry, paths: list[str]) -> None:
        with self._store.atomic():
            saved = self._store.entries(Queue.SAVED, entry.event.chat)
            earlier = [each.input or "" for each in saved]
            entry.input = "\n".join([_with_files(entry.event.text, paths), *earlier])
            self._store.save(entry)
            for each in saved:
                self._store.finish(each)

    async def _follow(self, entry: Entry) -> Task:
        """Until its task has ended."""
        chat_id = self._config.qualified(entry.event.chat)
        news = self._news[chat_id] = asyncio.Event()
        try:
            while True:
                news.clear()
                task = await self._client.get_task(entry.task_id)
                if with_person := task.state == Task.STATE_HUMAN_WORKING:
                    self._tell(
                        entry, "person", "Your request has gone to a person. I will bring you their answer."
                    )
                for later in self._store.entries(Queue.REQUESTS, entry.event.chat)[1:]:
                    # One that was offered before a restart may have joined, whatever the task is now.
                    if later.task_id or (with_person and not later.cancelled):
                        await self._join(later, task)
                if task.state in ENDED_STATES:
                    return task
                await news.wait()
        finally:
            self._news.pop(chat_id, None)

    async def _join(self, entry: Entry, task: Task) -> None:
        try:
            if not entry.task_id:
                entry.input = _with_files(entry.event.text, await self._files.take(entry.event))
                entry.task_id = task.task_id
                self._store.save(entry)
            try:
                await self._client.add_follow_up(
                    task.task_id, entry.input or "", request_id=self._request_id(entry)
                )
            except FailedPreconditionError:  # The task ended first, so this is a request of its own.
                entry.input, entry.task_id = None, ""
                self._store.save(entry)
                return
        except (Unusable, SandwardError) as error:
            self._turn_down(entry, error)
            return
        self._tell(entry, "joined", "I have added that to the request that waits for a person.")
        self._store.finish(entry)

    async def _obey_next(self, chat: str) -> bool:
        for entry in self._store.entries(Queue.COMMANDS, chat, 1):
            match parse_command(entry.event.text)[0]:
                case "status":
                    self._tell(entry, "status", await self._status(chat))
                case "cancel":
                    self._cancel(entry)
                case _:
                    self._tell(entry, "help", _HELP)
            self._store.finish(entry)
            return True
        return False

    def _cancel(self, command: Entry) -> None:
        chat = command.event.chat
        with self._store.atomic():
            if not self._store.cancel_before(command):
                self._tell(command, "cancel", "There is nothing to cancel.")
                return
            if self._store.entries(Queue.REQUESTS, chat, 1)[0].input is None:  # No task will say it.
                self._tell(command, "cancel", "Cancelled.")
        self.requests.restart(chat)

    async def _status(self, chat: str) -> str:
        if not (entries := self._store.entries(Queue.REQUESTS, chat)):
            return "Nothing is in progress."
        where = "is about to start"
        try:
            if entries[0].task_id:
                where = _where(await self._client.get_task(entries[0].task_id))
        except SandwardError:
            where = "is kept, but I can't reach Sandward now"
        return f"Your request {where}." + (f" Behind it: {len(entries) - 1} more." if entries[1:] else "")

    def _turn_down(self, entry: Entry, error: Exception) -> None:
        if isinstance(error, SandwardError) and not is_final(error):
            raise error
        self._tell(entry, "refused", f"I could not do that: {error}")
        self._store.finish(entry)

    def _tell(self, entry: Entry, what: str, text: str) -> None:
        self._outbox.say(entry.event.chat, f"{entry.event.id}/{what}", text)

    def _request_id(self, entry: Entry) -> str:
        origin = f"{self._store.setting('account')}\n{entry.event.id}"
        return self._config.qualified(hashlib.sha256(origin.encode()).hexdigest())


def _with_files(text: str, paths: list[str]) -> str:
    return "\n".join([text, *(f"Attached file: {path}" for path in paths)]).strip()


def _where(task: Task) -> str:
    if task.state == Task.STATE_HUMAN_WORKING:
        return "is with a person"
    if task.state in ENDED_STATES:
        return "has just ended"
    return f"waits for {task.waiting_for}" if task.waiting_for else f"is with an agent ({task.status})"


def _answer(task: Task) -> str:
    if task.state != Task.STATE_COMPLETED:
        return (
            "Cancelled." if task.state == Task.STATE_CANCELLED else f"That could not be done: {task.reason}"
        )
    result = from_message(task.result)
    if isinstance(result.get("files"), list):
        del result["files"]
    text = as_text(result.get("text", result or ""))
    return text if text.strip() else "Done."
