"""ChatService's methods."""

from collections.abc import Mapping

from google.protobuf.empty_pb2 import Empty

from sandward.client import outages
from sandward.client.arguments import label_pairs, message
from sandward.client.checkpoints import LONG_CALL_SECONDS
from sandward.client.connection import Connection
from sandward.master.v1 import chat_pb2 as pb


class ChatMethods:
    _master: Connection

    async def list_chats(self, *, labels: Mapping[str, str] | None = None) -> list[pb.Chat]:
        request = message(pb.ListChatsRequest, labels=label_pairs(labels))
        pages = self._master.pages("ListChats", request, pb.ListChatsResponse)
        return [chat async for page in pages for chat in page.chats]

    async def get_chat(self, chat_id: str) -> pb.Chat:
        return await self._master.call("GetChat", message(pb.GetChatRequest, chat_id=chat_id), pb.Chat)

    async def update_chat(
        self, chat_id: str, *, title: str | None = None, labels: Mapping[str, str] | None = None
    ) -> pb.Chat:
        """What is None stays. `labels` take the place of all that it had."""
        given = {
            name: value for name, value in {"title": title, "labels": labels}.items() if value is not None
        }
        request = message(pb.UpdateChatRequest, chat_id=chat_id, **given)
        request.update_mask.paths.extend(given)
        return await self._master.call("UpdateChat", request, pb.Chat)

    async def reset_chat(self, chat_id: str) -> pb.Chat:
        """Have agents forget the conversation so far. Tasks and files stay."""
        return await self._master.call("ResetChat", message(pb.ResetChatRequest, chat_id=chat_id), pb.Chat)

    async def erase_chat(self, chat_id: str, *, allow_missing: bool = False) -> None:
        """End its sandbox, and remove its tasks, files, checkpoints, artifacts and words for good."""
        request = message(pb.EraseChatRequest, chat_id=chat_id, allow_missing=allow_missing)

        async def attempt() -> None:
            try:
                await self._master.call("EraseChat", request, Empty, LONG_CALL_SECONDS)
            finally:
                request.allow_missing = True  # A master that restarts finishes what it had begun.

        await outages.with_master(self._master).finish(attempt)

    async def list_erasures(self, *, after: int = 0) -> list[pb.Erasure]:
        """Those with a `sequence` above `after`, oldest first."""
        request = message(pb.ListErasuresRequest, after=after)
        pages = self._master.pages("ListErasures", request, pb.ListErasuresResponse)
        return [erasure async for page in pages for erasure in page.erasures]
