"""ControlService."""

import hmac

from agent_service.access import Access
from agent_service.entrypoint import Entrypoint
from agent_service.profile import Profile
from sandward.agent.v1.control_pb2 import (
    AwaitEntrypointRequest,
    AwaitEntrypointResponse,
    SyncRequest,
    SyncResponse,
)
from sandward.wire.boot import PROTOCOL_VERSION
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import Context, bearer_token
from sandward.wire.tokens import token_hash


class ControlServicer:
    def __init__(
        self, control_token_hash: str, access: Access, profile: Profile, entrypoint: Entrypoint
    ) -> None:
        self._control_token_hash = control_token_hash
        self._access = access
        self._profile = profile
        self._entrypoint = entrypoint
        self._version = -1

    async def Sync(self, request: SyncRequest, context: Context) -> SyncResponse:
        self._authenticate(context)
        if request.protocol_version != PROTOCOL_VERSION:
            problem = f"the agent speaks protocol {PROTOCOL_VERSION}, the master {request.protocol_version}"
            raise Refusal(Reason.PROTOCOL_MISMATCH, problem)
        if request.version > self._version:
            if self._version < 0:
                self._profile.environment["AGENT_ID"] = request.agent_id
                self._profile.policy.CopyFrom(request.policy)
                self._entrypoint.start()
            self._version = request.version
            self._access.replace(request.sandbox_id, request.chat_id, request.leases)
        return SyncResponse(protocol_version=PROTOCOL_VERSION)

    async def AwaitEntrypoint(
        self, request: AwaitEntrypointRequest, context: Context
    ) -> AwaitEntrypointResponse:
        self._authenticate(context)
        return AwaitEntrypointResponse(failure=await self._entrypoint.failure_to_start())

    def _authenticate(self, context: Context) -> None:
        if not hmac.compare_digest(token_hash(bearer_token(context)), self._control_token_hash):
            raise Refusal(Reason.TOKEN_INVALID, "only this sandbox's master may call ControlService")
