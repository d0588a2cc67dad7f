"""Puts a sandbox together from its processes, its files and its proxy, and takes it apart."""

import functools
from collections.abc import Sequence

from master_service.domain.sandbox import Placement, Sandbox
from master_service.domain.tokens import TokenMint
from master_service.usecase.ports.agents import AgentLink, Egress
from master_service.usecase.ports.files import CheckpointSite, Volumes
from master_service.usecase.ports.runtime import NotRunning, Running, Runtime, SandboxSpec
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import token_hash


class Backends:
    """Every method may be repeated, and those that end something accept a missing sandbox."""

    def __init__(
        self,
        runtimes: Sequence[Runtime],
        volumes: Volumes,
        egress: Egress,
        agents: AgentLink,
        mint: TokenMint,
    ) -> None:
        self.runtimes = {runtime.name: runtime for runtime in runtimes}
        self._volumes = volumes
        self._egress = egress
        self._agents = agents
        self._mint = mint

    def runtime(self, name: str) -> Runtime:
        if runtime := self.runtimes.get(name):
            return runtime
        raise Refusal(Reason.BACKEND_UNAVAILABLE, f"backend {name} is not configured")

    async def provision(self, placement: Placement) -> None:
        await self.runtime(placement.backend).provision(placement.id)
        await self._volumes.provision(placement)

    async def start(self, placement: Placement) -> str:
        """The agent's address. Nothing of the workload's runs until the agent has had its first sync."""
        runtime = self.runtime(placement.backend)
        await self.provision(placement)
        spec = SandboxSpec(
            placement.id,
            placement.plan,
            await self._volumes.mounts(placement, runtime),
            await self._egress.start(placement.id, placement.plan.policy),
            token_hash(self._mint.control_token(placement.id)),
            functools.partial(self._agents.issue_certificate, placement.id),
        )
        address = await runtime.start(spec)
        await self._volumes.fill(placement, spec.mounts, address)
        return address

    def site(self, sandbox: Sandbox, address: str = "") -> CheckpointSite:
        address, runtime = address or sandbox.address, self.runtimes.get(sandbox.placement.backend)
        return CheckpointSite(
            sandbox.storage_id,
            bool(runtime and not runtime.local),
            (sandbox.id, address) if address else None,
        )

    async def inspect(self, placement: Placement) -> Running | NotRunning:
        if isinstance(observed := await self.runtime(placement.backend).inspect(placement.id), Running):
            await self._egress.revive(placement.id)
        return observed

    async def stop(self, placement: Placement) -> None:
        await self._agents.disconnect(placement.id)
        await self.runtime(placement.backend).stop(placement.id)
        await self._egress.stop(placement.id)

    async def remove(self, backend: str, sandbox_id: str) -> None:
        """All but the chat's files. The runtime goes last, as its label is how an orphan is found."""
        await self._agents.disconnect(sandbox_id)
        await self._egress.remove(sandbox_id)
        await self.runtime(backend).deprovision(sandbox_id)
