"""Users' chats: each message becomes a task, one at a time, and its answer comes back."""

import asyncio
import contextlib

from sandward.bots.config import BotConfig
from sandward.bots.erasures import Erasures
from sandward.bots.files import Files, Unusable
from sandward.bots.outbox import Outbox, To
from sandward.bots.progress import Progress
from sandward.bots.store import Entry, Queue, Store
from sandward.bots.text import parse_command
from sandward.bots.workers import Workers, is_final
from sandward.client import AsyncClient, FailedPreconditionError, NotFoundError, SandwardError
from sandward.client.tasks import ENDED_STATES
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.json_values import as_text, from_message
from sandward.wire.text import visible

_COMMANDS = ("start", "help", "status", "cancel")
_HELP = (
    "Tell me what to do, and attach any files that it needs. I take your requests in order.\n"
    "/status says where your request is, and /cancel ends it and those behind it. "
    "/reset has the agents forget our conversation so far."
)


def is_command(text: str) -> bool:
    """With more words, as in "/reset my password", that one is a request."""
    return parse_command(text)[0] in _COMMANDS or parse_command(text) == ("reset", "")


def answer_key(task: Task) -> str:
    """A task can end twice, if a restored database brings it back."""
    return f"answer/{task.task_id}/{task.update_time.ToMilliseconds()}"


class Conversations:
    def __init__(
        self,
        config: BotConfig,
        client: AsyncClient,
        store: Store,
        outbox: Outbox,
        files: Files,
        erasures: Erasures,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._client = client
        self._store = store
        self._outbox = outbox
        self._files = files
        self._erasures = erasures
        self._progress = Progress(outbox, group, show_steps=config.show_steps)
        self.requests = Workers("a request", self._serve_next, group)
        self.commands = Workers("a command", self._obey_next, group)
        # By Sandward's id for the chat: set when its task or its queue may have changed.
        self._news: dict[str, asyncio.Event] = {}

    def look_again(self, chat_id: str | None = None) -> None:
        """At one chat's task, or at every one."""
        for each in self._news if chat_id is None else self._news.keys() & {chat_id}:
            self._news[each].set()

    def show_ticket(self, ticket: Ticket) -> None:
        for entry in self._store.entries(Queue.REQUESTS, self._config.own_chat(ticket.chat_id), 1):
            if ticket.state == Ticket.STATE_PENDING:
                text = f"An action waits for an operator's approval (ticket {ticket.ticket_id})."
                self._outbox.say(_to(entry), f"held/{ticket.ticket_id}", text)

    async def _serve_next(self, chat: str) -> bool:
        if self._store.entries(Queue.REQUESTS, chat, 1):
            await self._erasures.catch_up()  # Else a request that waited could bring erased words back.
            await asyncio.sleep(0)  # An erasure restarts this worker.
        for entry in self._store.entries(Queue.REQUESTS, chat, 1):
            try:
                await self._serve(entry)
            except (Unusable, SandwardError) as error:
                if isinstance(error, NotFoundError):
                    await self._erasures.catch_up()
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
                requester=config.qualified(entry.event.user),
                request_id=self._request_id(entry),
            )
            entry.task_id = submitted.task_id
            self._store.save(entry)
        if entry.cancelled:
            with contextlib.suppress(FailedPreconditionError):  # It has ended, and its answer is due.
                await self._client.cancel_task(entry.task_id, f"asked in chat {config.qualified(chat)}")
        task = await self._follow(entry)
        to, key, files_key = _to(entry), answer_key(task), f"{answer_key(task)}/files"
        if self._store.knows(f"{entry.event.id}/answer/1"):  # The first release had begun to answer.
            key, files_key = f"{entry.event.id}/answer", f"{entry.event.id}/files"
        self._outbox.say(to, key, _answer(task), markdown=config.markdown and _is_an_agents_text(task))
        if not entry.cancelled:
            await self._files.hand_over(entry.event, to, files_key, from_message(task.result))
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
            with self._progress.shown(entry.event) as show:
                while True:
                    news.clear()
                    show(task := await self._client.get_task(entry.task_id))
                    await self._pass_on(entry, task)
                    for later in self._store.entries(Queue.REQUESTS, entry.event.chat)[1:]:
                        recovered = entry.position < 0
                        if _can_join(later, task) and not (recovered and _started(later, task)):
                            await self._join(later, task)
                    if task.state in ENDED_STATES:
                        return task
                    await news.wait()
        finally:
            self._news.pop(chat_id, None)

    async def _pass_on(self, entry: Entry, task: Task) -> None:
        """What the operators have said and done, also if the task has moved on since."""
        to, with_person = _to(entry), task.state == Task.STATE_HUMAN_WORKING
        if with_person and not task.hand_backs:
            self._tell(entry, "person", "Your request has gone to a person. I will bring you their answer.")
        for message in task.messages:
            key = f"said/{task.task_id}/{message.number}/{message.create_time.ToMilliseconds()}"
            if message.kind == message.KIND_REPLY:
                self._outbox.say(to, key, message.text)
                await self._files.relay(to, key, task.task_id, message)
            elif message.kind == message.KIND_HAND_BACK:
                self._outbox.say(to, key, "Your request is with an agent again.")
        if with_person and task.hand_backs:
            self._tell(entry, f"person-{task.hand_backs}", "Your request is with a person again.")

    async def _join(self, entry: Entry, task: Task) -> None:
        try:
            if not entry.task_id:
                entry.input = _with_files(entry.event.text, await self._files.take(entry.event))
                entry.task_id = task.task_id
                self._store.save(entry)
            try:
                await self._client.add_follow_up(
                    task.task_id,
                    entry.input or "",
                    file_ids=await self._files.share(task.task_id, entry.event),
                    request_id=self._request_id(entry),
                    on_behalf_of=self._config.qualified(entry.event.user),
                )
            except FailedPreconditionError:  # The task moved on first, so this is a request of its own.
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
                case "reset":
                    self._tell(entry, "reset", await self._reset(chat))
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

    async def _reset(self, chat: str) -> str:
        try:
            with contextlib.suppress(NotFoundError):  # Nothing has been said yet.
                await self._client.reset_chat(self._config.qualified(chat))
        except SandwardError as error:
            return f"I could not do that: {error}"
        for saved in self._store.entries(Queue.SAVED, chat):
            self._store.finish(saved)
        return "The agents have forgotten our conversation so far. Your files stay."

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
        self._outbox.say(_to(entry), f"{entry.event.id}/{what}", text)

    def _request_id(self, entry: Entry) -> str:
        return self._config.request_id(self._store.setting("account"), entry.event.id)


def _to(entry: Entry) -> To:
    return To(entry.event.chat, entry.event.thread, quotes=entry.task_id and f"task/{entry.task_id}")


def _can_join(entry: Entry, task: Task) -> bool:
    if entry.task_id:  # One that was offered before a restart may have joined, whatever the task is now.
        return entry.task_id == task.task_id
    return task.state == Task.STATE_HUMAN_WORKING and not entry.cancelled and entry.input is None


def _started(entry: Entry, task: Task) -> bool:
    """Whether it looks like the task's own request, which a platform can deliver again after a restore."""
    text = entry.event.text.strip()
    return (
        bool(text)
        and task.input.string_value.startswith(text)
        and entry.event.time <= task.create_time.seconds + 1
    )


def _is_an_agents_text(task: Task) -> bool:
    by_agent = bool(task.history) and task.history[-1].agent != "human"
    return (
        task.state == Task.STATE_COMPLETED
        and by_agent
        and isinstance(from_message(task.result).get("text"), str)
    )


def _with_files(text: str, paths: list[str]) -> str:
    return "\n".join([text, *(f"Attached file: {path}" for path in paths)]).strip()


def _where(task: Task) -> str:
    if task.state == Task.STATE_HUMAN_WORKING:
        return "is with a person"
    if task.state in ENDED_STATES:
        return "has just ended"
    if task.waiting_for:
        return f"waits for {task.waiting_for}"
    return f"is with an agent ({task.status})" + (task.step and f", at this step: {visible(task.step)}")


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
