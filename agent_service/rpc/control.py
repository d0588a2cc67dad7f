"""ControlService."""

import asyncio
import hmac
import os
from dataclasses import dataclass, field

from agent_service.actions.gatekeeper import Gatekeeper
from agent_service.approvals.outbox import Outbox
from agent_service.gate.programs.catalog import ANY_OTHER, find_program
from agent_service.processes.lineage import Lineage
from agent_service.rpc.access import Access
from agent_service.rpc.checkpoints import CheckpointMethods
from agent_service.startup.profile import Profile
from agent_service.work.entrypoint import Entrypoint
from sandward.agent.v1 import control_pb2 as pb
from sandward.policy.v1.policy_pb2 import Network
from sandward.wire.boot import ABILITIES, HOME, PROTOCOL_VERSION, WORKSPACE
from sandward.wire.errors import Reason, Refusal
from sandward.wire.serving import Context, bearer_token
from sandward.wire.text import whole
from sandward.wire.tokens import token_hash


@dataclass
class ControlServicer(CheckpointMethods):
    _control_token_hash: str
    _access: Access
    _profile: Profile
    _entrypoint: Entrypoint
    _gatekeeper: Gatekeeper
    _outbox: Outbox
    _lineage: Lineage
    _version: int = -1
    _syncing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _measuring: asyncio.Future[int] | None = None

    async def Sync(self, request: pb.SyncRequest, context: Context) -> pb.SyncResponse:
        self._authenticate(context)
        if request.protocol_version != PROTOCOL_VERSION:
            problem = (
                f"the sandbox agent speaks protocol {PROTOCOL_VERSION}, the master {request.protocol_version}"
            )
            raise Refusal(Reason.PROTOCOL_MISMATCH, problem)
        async with self._syncing:
            if self._version < 0:
                self._profile.environment["AGENT_ID"] = request.agent_id
                if request.policy.network.mode == Network.MODE_ALLOWLIST:
                    from agent_service.network.egress import open_egress  # Other sandboxes don't need it.

                    self._profile.environment.update(
                        await open_egress(request.policy.network, self._action_of)
                    )
                self._profile.adopt(request.policy)
                self._profile.command_env.update(request.env)
                self._gatekeeper.configure(
                    request.policy, request.decision_public_key, request.volume_host_path
                )
                await self._checkpointer.configure(request)
                self._entrypoint.start()
            if request.version > self._version:
                self._version = request.version
                self._access.replace(request.sandbox_id, request.chat_id, request.leases)
                if request.paused:
                    await self._freezer.freeze()
                else:
                    self._freezer.thaw()
        return pb.SyncResponse(protocol_version=PROTOCOL_VERSION)

    async def AwaitEntrypoint(
        self, request: pb.AwaitEntrypointRequest, context: Context
    ) -> pb.AwaitEntrypointResponse:
        self._authenticate(context)
        return pb.AwaitEntrypointResponse(failure=await self._entrypoint.failure_to_start())

    async def PullEvents(self, request: pb.PullEventsRequest, context: Context) -> pb.PullEventsResponse:
        self._authenticate(context)
        find_program(ANY_OTHER)  # A cold agent loads the gate's rules now, when nobody waits for it.
        if request.seal:
            await self._dispatcher.seal()
            self._gatekeeper.provenance.hand_on()
        return await self._outbox.pull(request)

    async def Decide(self, request: pb.DecideRequest, context: Context) -> pb.DecideResponse:
        self._authenticate(context)
        return pb.DecideResponse(applied=self._gatekeeper.decide(request))

    async def ListAbilities(
        self, request: pb.ListAbilitiesRequest, context: Context
    ) -> pb.ListAbilitiesResponse:
        self._authenticate(context)
        return pb.ListAbilitiesResponse(abilities=ABILITIES)

    async def MeasureDisk(self, request: pb.MeasureDiskRequest, context: Context) -> pb.MeasureDiskResponse:
        self._authenticate(context)
        from agent_service.files.usage import used_bytes  # Few sandboxes need it.

        # One at a time, so that a master that gives up and asks again doesn't use up the threads.
        if self._measuring is None or self._measuring.done():
            self._measuring = asyncio.get_running_loop().run_in_executor(
                None, used_bytes, (os.path.realpath(WORKSPACE), HOME)
            )
        try:
            return pb.MeasureDiskResponse(used_bytes=await asyncio.shield(self._measuring))
        except OSError as error:
            return pb.MeasureDiskResponse(problem=whole(str(error)))

    def _action_of(self, pid: int) -> tuple[str, str] | None:
        number = self._lineage.number_of(pid)
        return next(
            ((each.id, each.record.summary) for each in self._dispatcher if each.number == number), None
        )

    def _require_unsynced(self) -> None:
        if self._version >= 0:
            raise Refusal(Reason.WRONG_STATE, "the sandbox has begun to work")

    def _authenticate(self, context: Context) -> None:
        if not hmac.compare_digest(token_hash(bearer_token(context)), self._control_token_hash):
            raise Refusal(Reason.TOKEN_INVALID, "only this sandbox's master may call ControlService")
