"""Erasing a chat.

The intent is stored first, and from then on the chat gets no new sandbox. Every later step is safe to
repeat, and the sweep repeats them until the erasure is finished. The audit log records it once the tasks
and files have gone, so that a program which learns of it from there can no longer fetch them again.
"""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from master_service.domain.chats import Erasure
from master_service.domain.identity import Key, new_id
from master_service.domain.sandbox import Sandbox
from master_service.usecase.artifacts import Artifacts
from master_service.usecase.ports.stores import ChatDirectory, ErasureStore, Ledger
from master_service.usecase.supervision.supervisor import Supervisors
from master_service.usecase.workspaces import Workspaces
from sandward.wire.errors import Reason, Refusal

# Of tasks, and of tickets, so that a page of erasures fits in a message.
_MAX_IDS = 5000


def unknown_chat(chat_id: str) -> Refusal:
    return Refusal(Reason.CHAT_NOT_FOUND, f"there is no chat {chat_id!r}")


@dataclass(frozen=True)
class Erasing:
    store: ErasureStore
    directory: ChatDirectory
    ledger: Ledger
    supervisors: Supervisors
    workspaces: Workspaces
    artifacts: Artifacts
    # From a tenant and a chat. A repeat gives the removed tasks' ids again.
    remove_tasks: Callable[[str, str], Awaitable[list[str]]]
    # Blanks its words in the log of transitions, and gives whether there were any.
    erase_logged: Callable[[tuple[str, str]], Awaitable[bool]]

    async def erase(self, caller: Key, chat_id: str) -> None:
        async def erase() -> None:
            await self._finish(await self.store.begin(Erasure(new_id(), caller.tenant, chat_id, caller.name)))

        chat = (caller.tenant, chat_id)
        is_stored = await self.directory.get(*chat) or await self.store.has_audit_records(*chat)
        # After retention, its lines in the log may be all that is left of it.
        if not (is_stored or await self.erase_logged(chat)):
            raise unknown_chat(chat_id)
        await self.supervisors.parts.tasks.run_to_its_end(erase)

    async def sweep(self) -> None:
        for erasure in await self.store.unfinished():
            supervisor = self.supervisors.of(erasure.tenant, erasure.chat_id)
            supervisor.errand("its erasure", functools.partial(self._finish, erasure))

    async def _finish(self, begun: Erasure) -> None:
        """It is read again at each step: another call may have finished it, and the chat be in use anew."""
        supervisor, volumes = self.supervisors.of(begun.tenant, begun.chat_id), self.workspaces.volumes
        is_recorded = (await self.store.get(begun.id)).sequence
        # Before the sandbox ends, which would fail a running attempt and so pass its words on to a person.
        task_ids = [] if is_recorded else await self.remove_tasks(begun.tenant, begun.chat_id)

        async def remove_the_rest(latest: Sandbox | None) -> None:
            if (erasure := await self.store.get(begun.id)).finished:
                return
            if latest and latest.live:
                await supervisor.delete(latest, "its chat was erased", keep_files=False)
            for artifact_id in await self.store.artifact_ids(erasure):
                await self.artifacts.remove(artifact_id)
            if kept := await self.workspaces.chats.get(erasure.tenant, erasure.chat_id):
                await self.workspaces.discard(kept)
            if not erasure.sequence:
                now, noted = self.workspaces.clock(), replace(erasure, task_ids=task_ids[-_MAX_IDS:])
                await self.ledger.write(
                    erasure.tenant, lambda transaction: transaction.record_erasure(noted, now, _MAX_IDS)
                )
            await self.store.remove_rows(await self.store.get(begun.id))
            # All of the trash, as that may still hold files that the chat had earlier.
            await volumes.purge()
            await volumes.purge_remote()
            await self.store.finish(erasure)

        await supervisor.change(remove_the_rest)
