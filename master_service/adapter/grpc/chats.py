"""ChatService."""

from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import missing_allowed, timestamp
from master_service.domain.chats import Chat, Erasure
from master_service.domain.roles import Permission
from master_service.usecase.erasing import Erasing, unknown_chat
from master_service.usecase.ports import Clock
from master_service.usecase.ports.stores import ChatDirectory
from sandward.master.v1 import chat_pb2 as pb
from sandward.wire import fields
from sandward.wire.errors import field_refusal
from sandward.wire.serving import Context

# As many of the largest as fit in one message.
_MAX_CHATS, _MAX_ERASURES = 100, 16
_SETTABLE = ("title", "labels")


@dataclass(frozen=True)
class ChatServicer:
    callers: Callers
    directory: ChatDirectory
    erasing: Erasing
    clock: Clock

    async def ListChats(self, request: pb.ListChatsRequest, context: Context) -> pb.ListChatsResponse:
        found, last = await self.directory.page(
            (await self.callers.of(context, Permission.READ)).tenant,
            fields.label_filter("labels", request.labels),
            after=_chat_before(request.page_token),
            size=min(fields.page_size(request.page_size), _MAX_CHATS),
        )
        return pb.ListChatsResponse(
            chats=[_message(each, each.id) for each in found],
            next_page_token=last and fields.page_token(last),
        )

    async def GetChat(self, request: pb.GetChatRequest, context: Context) -> pb.Chat:
        caller, chat_id = await self.callers.of(context, Permission.READ), fields.chat_id(request.chat_id)
        return _message(await self.directory.get(caller.tenant, chat_id), chat_id)

    async def UpdateChat(self, request: pb.UpdateChatRequest, context: Context) -> pb.Chat:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        chat_id = fields.chat_id(request.chat_id)
        named = set(request.update_mask.paths) or {each for each in _SETTABLE if getattr(request, each)}
        if not named.issubset(_SETTABLE):
            raise field_refusal("update_mask", "may name only title and labels")
        title = fields.label("title", request.title, fields.MAX_ID_BYTES, required=False)
        labels = fields.labels("labels", request.labels)
        chat = await self.directory.describe(
            caller.tenant, chat_id, title if "title" in named else None, labels if "labels" in named else None
        )
        return _message(chat, chat_id)

    async def ResetChat(self, request: pb.ResetChatRequest, context: Context) -> pb.Chat:
        caller = await self.callers.of(context, Permission.STEER_WORK)
        chat_id = fields.chat_id(request.chat_id)
        return _message(await self.directory.reset(caller.tenant, chat_id, self.clock()), chat_id)

    async def EraseChat(self, request: pb.EraseChatRequest, context: Context) -> Empty:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        with missing_allowed(request.allow_missing):
            await self.erasing.erase(caller, fields.chat_id(request.chat_id))
        return Empty()

    async def ListErasures(
        self, request: pb.ListErasuresRequest, context: Context
    ) -> pb.ListErasuresResponse:
        tenant = (await self.callers.of(context, Permission.READ)).tenant
        after = max(fields.not_negative("after", request.after), fields.page_number(request.page_token))
        fields.check_cursor(after, await self.erasing.ledger.head(tenant))
        size = min(fields.page_size(request.page_size), _MAX_ERASURES)
        found = await self.erasing.store.recorded(tenant, after=after, size=size + 1)
        return pb.ListErasuresResponse(
            erasures=map(_erasure_message, found[:size]),
            next_page_token=fields.page_token(found[size - 1].sequence or 0) if found[size:] else "",
        )


def _chat_before(page_token: str) -> str:
    """No id has a control character, or a byte that isn't UTF-8, and a database may refuse those."""
    chat_id = fields.page_position(page_token).encode(errors="replace").decode()
    return fields.label("page_token", chat_id, fields.MAX_ID_BYTES, required=False)


def _message(chat: Chat | None, chat_id: str) -> pb.Chat:
    if chat is None:
        raise unknown_chat(chat_id)
    return pb.Chat(
        chat_id=chat.id,
        title=chat.title,
        labels=chat.labels,
        create_time=timestamp(chat.create_time),
        reset_time=timestamp(chat.reset_time),
        erasing=chat.erasing,
        task_count=chat.task_count,
        sandbox_id=chat.sandbox_id,
    )


def _erasure_message(erasure: Erasure) -> pb.Erasure:
    return pb.Erasure(
        sequence=erasure.sequence or 0,
        chat_id=erasure.chat_id,
        erase_time=timestamp(erasure.time),
        task_ids=erasure.task_ids,
        ticket_ids=erasure.ticket_ids,
    )
