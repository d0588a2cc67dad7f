"""KeyService."""

from dataclasses import dataclass

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import key_message, next_page_token
from master_service.adapter.grpc.policy_message import enum_member
from master_service.domain.roles import Permission, Role
from master_service.usecase.keys import Keys
from sandward.master.v1 import key_pb2 as pb
from sandward.wire import fields
from sandward.wire.serving import Context

_MAX_NAME_BYTES = 128


@dataclass(frozen=True)
class KeyServicer:
    callers: Callers
    keys: Keys

    async def CreateKey(self, request: pb.CreateKeyRequest, context: Context) -> pb.Key:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        name = fields.label("name", request.name, _MAX_NAME_BYTES)
        roles = frozenset(enum_member("roles", Role, role) for role in request.roles)
        return key_message(*await self.keys.create(caller, name, roles, request.tenant))

    async def ListKeys(self, request: pb.ListKeysRequest, context: Context) -> pb.ListKeysResponse:
        keys, position = await self.keys.page(
            await self.callers.of(context, Permission.ADMINISTER),
            request.tenant,
            revoked=request.show_revoked,
            after=fields.page_number(request.page_token),
            size=fields.page_size(request.page_size),
        )
        return pb.ListKeysResponse(keys=map(key_message, keys), next_page_token=next_page_token(position))

    async def RevokeKey(self, request: pb.RevokeKeyRequest, context: Context) -> pb.Key:
        caller = await self.callers.of(context, Permission.ADMINISTER)
        return key_message(
            await self.keys.revoke(caller, fields.label("key_id", request.key_id, _MAX_NAME_BYTES))
        )
