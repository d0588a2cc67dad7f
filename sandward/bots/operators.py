"""What operators do from their chat: each reply to a post, and each press of a button."""

import asyncio
import contextlib

from sandward.agent.v1.file_pb2 import FileInfo
from sandward.bots.config import BotConfig, OperatorsConfig
from sandward.bots.files import Files, Unusable
from sandward.bots.outbox import Outbox, To
from sandward.bots.platform import APPROVE, REJECT, Event, Platform, PlatformError
from sandward.bots.posts import TASK_HINT, TICKET_HINT, Posts, cut
from sandward.bots.store import Queue, Store
from sandward.bots.text import parse_command
from sandward.bots.workers import Workers, is_final
from sandward.client import AsyncClient, FailedPreconditionError, ResourceExhaustedError, SandwardError
from sandward.client.descriptions import task_heading, ticket_heading
from sandward.escalation.v1.task_pb2 import Task
from sandward.master.v1.approval_pb2 import Ticket
from sandward.wire.text import visible

_SENDING_SECONDS = 10
_MAX_LISTED = 100


class Operators:
    def __init__(
        self,
        config: BotConfig,
        listed: OperatorsConfig,
        client: AsyncClient,
        store: Store,
        outbox: Outbox,
        files: Files,
        platform: Platform,
        group: asyncio.TaskGroup,
    ) -> None:
        self._config = config
        self._listed = listed
        self._client = client
        self._store = store
        self._outbox = outbox
        self._files = files
        self._platform = platform
        self.posts = Posts(listed, client, store, outbox, files)
        self.workers = Workers("a decision", self._act_next, group)

    async def _act_next(self, chat: str) -> bool:
        for entry in self._store.entries(Queue.OPERATORS, chat, 1):
            event = entry.event
            if not self._store.post(chat, event.target):
                # The platform can report a reply before it has answered the send.
                await self._outbox.workers.rest(chat, _SENDING_SECONDS)
            subject, has_buttons = self._store.post(chat, event.target) or ("", False)
            to = To(chat, event.thread, quotes=subject)
            try:
                reply = await self._act(event, to, has_buttons)
            except (Unusable, SandwardError) as error:
                # To wait for room in a quota would hold up every other operator.
                if not (isinstance(error, Unusable | ResourceExhaustedError) or is_final(error)):
                    raise
                reply = f"That did not count: {error}"
            self._outbox.say(to, f"{event.id}/reply", reply)
            if event.choice:
                with contextlib.suppress(PlatformError):  # A press can be too old to answer.
                    await self._platform.acknowledge(event)
            self._store.finish(entry)
            return True
        return False

    async def _act(self, event: Event, to: To, has_buttons: bool) -> str:
        """Gives what to answer, if the outcome's own post doesn't say it."""
        kind, _, subject_id = to.quotes.partition("/")
        if not kind or (event.choice and kind != "ticket"):
            return ""
        if event.user not in self._listed.users:
            return f"That did not count: {event.user} is not a listed operator."
        if event.undecrypted:
            return "That did not count: I could not decrypt it. Send it again."
        if kind == "ticket":
            return await self._decide(subject_id, event, has_buttons)
        try:
            return await self._work_on(subject_id, event, to)
        except FailedPreconditionError:
            if (task := await self._client.get_task(subject_id)).state == Task.STATE_HUMAN_WORKING:
                raise
            return f"Too late: {task_heading(task)}"

    async def _decide(self, ticket_id: str, event: Event, has_buttons: bool) -> str:
        choice, comment = (event.choice, "") if event.choice else parse_command(event.text)
        if choice not in (APPROVE, REJECT):
            return f"That did not count. {TICKET_HINT}" if choice else ""
        ticket = await self._client.get_ticket(ticket_id)
        if ticket.state != Ticket.STATE_PENDING:
            return f"Too late: {ticket_heading(ticket)}"
        if choice == APPROVE and not has_buttons:
            return "That did not count: approve on the post that has the buttons, or on the command line."
        decide = self._client.approve if choice == APPROVE else self._client.reject
        self.posts.show_ticket(
            await decide(ticket_id, comment=comment, on_behalf_of=self._config.qualified(event.user))
        )
        return ""

    async def _work_on(self, task_id: str, event: Event, to: To) -> str:
        client, person = self._client, self._config.qualified(event.user)
        command, words = parse_command(event.text)
        if event.attachments and not event.text.strip():
            command = "say"  # A file alone is no answer, and many clients can't give it a caption.
        match command:
            case "say" | "handback" if words or event.attachments or command == "handback":
                await self.posts.show_task(
                    await self._send(task_id, event, words, hand_back=command != "say")
                )
                return ""
            case "claim" if words in ("", "force"):
                return task_heading(
                    await client.claim_task(task_id, take_over=bool(words), on_behalf_of=person)
                )
            case "release":
                return f"Released: {task_heading(await client.release_task(task_id, on_behalf_of=person))}"
            case "look":
                return await self._look(task_id, event, to, words)
            case "" | "fail" if event.text.strip():
                return await self._settle(task_id, event, words if command else None)
        return f"That did not count. {TASK_HINT}"

    async def _settle(self, task_id: str, event: Event, failure: str | None) -> str:
        task, person = await self._client.get_task(task_id), self._config.qualified(event.user)
        if task.state != Task.STATE_HUMAN_WORKING:
            return f"Too late: {task_heading(task)}"
        if event.attachments:
            await self._send(task_id, event, "")
        if failure is None:
            task = await self._client.resolve_task(task_id, event.text, on_behalf_of=person)
        else:
            task = await self._client.fail_task(task_id, failure, on_behalf_of=person)
        await self.posts.show_task(task)
        return ""

    async def _send(self, task_id: str, event: Event, text: str, *, hand_back: bool = False) -> Task:
        send = self._client.hand_back_task if hand_back else self._client.reply_to_task
        return await send(
            task_id,
            text,
            file_ids=await self._files.upload(self._client, task_id, event),
            request_id=self._config.request_id(self._store.setting("account"), event.id),
            on_behalf_of=self._config.qualified(event.user),
        )

    async def _look(self, task_id: str, event: Event, to: To, path: str) -> str:
        async with await self._client.look_into(await self._client.get_task(task_id)) as sandbox:
            info = await sandbox.files.stat(path or ".")
            if info.type == FileInfo.TYPE_FILE:
                await self._files.send_from(sandbox, info, to, f"{event.id}/file")
                return ""
            entries = await sandbox.files.list_folder(info.path)
        lines = [
            f"{each.path} ({each.size} bytes)"
            if each.type == FileInfo.TYPE_FILE
            else each.path + "/" * (each.type == FileInfo.TYPE_DIRECTORY)
            for each in entries[:_MAX_LISTED]
        ]
        lines += [f"and {len(entries) - _MAX_LISTED} more"] * (len(entries) > _MAX_LISTED)
        return cut("\n".join(map(visible, lines or [f"{info.path} is empty."])))
