"""Moves a sandbox between states: the intent is saved first, then the backend acts."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from master_service.domain.quotas import Quotas
from master_service.domain.sandbox import Plan, Sandbox, Spare, State
from master_service.domain.tickets import Cursor
from master_service.domain.tokens import TokenMint
from master_service.usecase.background import in_background, log_setback
from master_service.usecase.chat_locks import ChatLocks
from master_service.usecase.ports import (
    AgentLink,
    Clock,
    NotRunning,
    Replicas,
    Runtime,
    SandboxSpec,
    SandboxStore,
    Telemetry,
)
from master_service.usecase.witness import Witness
from sandward.wire.errors import Reason, Refusal
from sandward.wire.tokens import token_hash

T = TypeVar("T")

_MAY_HAVE_RECORDS = (State.RUNNING, State.STOPPING, State.DELETING)

logger = logging.getLogger(__name__)


class Lifecycle:
    """Every method that takes a sandbox must be called from inside `change`."""

    def __init__(
        self,
        store: SandboxStore,
        runtimes: Sequence[Runtime],
        agents: AgentLink,
        witness: Witness,
        mint: TokenMint,
        clock: Clock,
        telemetry: Telemetry,
        replicas: Replicas,
    ) -> None:
        self.replicas = replicas
        self._store = store
        self._runtimes = {runtime.name: runtime for runtime in runtimes}
        self._agents = agents
        self._witness = witness
        self._mint = mint
        self._clock = clock
        self._telemetry = telemetry
        self._locks = ChatLocks()
        self._synced: dict[str, int] = {}
        # Those whose agent missed a change, by id.
        self.behind: dict[str, Sandbox] = {}
        self._watchers: dict[str, asyncio.Task[None]] = {}

    async def change(self, tenant: str, chat_id: str, action: Callable[[Sandbox | None], Awaitable[T]]) -> T:
        """Under the chat's lock, act on its latest sandbox."""

        async def locked() -> T:
            async with self.replicas.holding(tenant, chat_id):
                return await action(await self._store.latest(tenant, chat_id))

        return await self._locks.run(tenant, chat_id, locked)

    def is_changing(self, sandbox: Sandbox) -> bool:
        return self._locks.is_held(sandbox.tenant, sandbox.chat_id)

    async def is_ours(self, sandbox: Sandbox) -> bool:
        """Whether this replica follows it, or should."""
        mine = sandbox.master_id == self.replicas.own_id or sandbox.id in self._watchers
        return mine or not await self.replicas.is_alive(sandbox.master_id)

    async def launch(self, sandbox: Sandbox) -> None:
        """Bring a sandbox that was saved as PROVISIONING or STARTING to its goal, or leave nothing."""
        runtime = self._runtime(sandbox)
        spec = self._spec(sandbox, sandbox.plan)
        try:
            await runtime.provision(spec)
            if sandbox.state == State.PROVISIONING:
                await self._enter(sandbox, State.PROVISIONED)
            else:
                await self._adopt(sandbox, await runtime.start(spec))
        except Exception as error:
            await self._abandon(sandbox, str(error) if isinstance(error, Refusal) else "an internal error")
            raise

    async def start_spare(self, spare: Spare, plan: Plan) -> str:
        runtime, spec = self._backend(spare.backend), self._spec(spare, plan)
        await runtime.provision(spec)
        address = await runtime.start(spec)
        await self._agents.pull(spare.id, address, Cursor())  # So that its claim finds a connection.
        return address

    async def drop_spare(self, spare: Spare) -> None:
        await self._agents.disconnect(spare.id)
        await self._backend(spare.backend).deprovision(spare.id)

    async def take_over(self, sandbox: Sandbox, spare: Spare, quotas: Quotas) -> None:
        """Make a spare the new sandbox, in one commit: the spare's record stands for the intent."""
        await self._agents.sync(sandbox, spare.address)
        await self._agents.await_entrypoint(sandbox, spare.address)
        sandbox.move_to(State.RUNNING, self._clock())
        sandbox.address = spare.address
        await self._store.add(sandbox, quotas)
        logger.info("sandbox %s of chat %r is running, from a pool", sandbox.id, sandbox.chat_id)
        self._synced[sandbox.id] = sandbox.grant_version
        self._watch(sandbox)

    async def start(self, sandbox: Sandbox) -> None:
        if sandbox.state != State.RUNNING:
            sandbox.master_id = self.replicas.own_id
            await self._enter(sandbox, State.STARTING)
            await self.launch(sandbox)

    async def stop(self, sandbox: Sandbox) -> None:
        if sandbox.state in (State.PROVISIONED, State.STOPPED):
            return
        address = sandbox.address
        if sandbox.state != State.STOPPING:
            await self._enter(sandbox, State.STOPPING)
        await self._witness.conclude(sandbox, address, "it was stopped")
        await self._let_go(sandbox)
        await self._runtime(sandbox).stop(sandbox.id)
        await self._enter(sandbox, State.STOPPED)

    async def delete(self, sandbox: Sandbox, reason: str, *, expired: bool = False) -> None:
        address, may_have_run = sandbox.address, sandbox.state in _MAY_HAVE_RECORDS
        if sandbox.state not in (State.DELETING, State.FAILED):
            await self._enter(sandbox, State.DELETING, reason)
            self._telemetry.sandbox_event("expired" if expired else "deleted", sandbox)
        if may_have_run:
            await self._witness.conclude(sandbox, address, reason)
        await self._let_go(sandbox)
        await self._runtime(sandbox).deprovision(sandbox.id)
        await self._enter(sandbox, State.DELETED)

    async def publish(self, sandbox: Sandbox) -> None:
        """Save a change to the leases, and put it in force before returning."""
        await self._store.save(sandbox)
        if lapse := await self._lapse(sandbox):
            await self.delete(sandbox, lapse, expired=True)
        else:
            await self.sync(sandbox)

    async def sync(self, sandbox: Sandbox) -> None:
        if sandbox.state == State.RUNNING and self._synced.get(sandbox.id) != sandbox.grant_version:
            await self._push(sandbox, sandbox.address)

    async def settle(self, sandbox: Sandbox) -> None:
        """Finish what a crash interrupted, and note what has lapsed or died. May end the sandbox."""
        if sandbox.state != State.RUNNING:
            self.behind.pop(sandbox.id, None)
        if not sandbox.live:
            return
        if reason := (sandbox.reason if sandbox.state == State.DELETING else await self._lapse(sandbox)):
            await self.delete(sandbox, reason, expired=True)
        elif sandbox.signer != self._mint.fingerprint:
            # A stopped one too, or a token from the old key would open it at its next start.
            await self._fail(sandbox, "it was made under another signing key")
        elif sandbox.state == State.PROVISIONING:
            await self.launch(sandbox)
        elif sandbox.state in (State.STARTING, State.STOPPING):
            # A half-started sandbox was never handed out, so nothing in it is worth keeping.
            await self.stop(sandbox)
        elif sandbox.state == State.RUNNING:
            # Its agent may well answer, even while its backend does not.
            await self._share_out(sandbox)
            observed = await self._runtime(sandbox).inspect(sandbox.id)
            if isinstance(observed, NotRunning):
                await self._fail(sandbox, observed.reason)
                return
            if observed.address != sandbox.address:
                sandbox.address = observed.address
                await self._store.save(sandbox)
                await self._share_out(sandbox)

    async def close(self) -> None:
        """Leaves the sandboxes running."""
        for watcher in self._watchers.values():
            watcher.cancel()
        await asyncio.gather(*self._watchers.values(), return_exceptions=True)
        await self._locks.drain()
        await self._witness.close()

    async def _share_out(self, sandbox: Sandbox) -> None:
        """One replica follows an agent: the one that started it, and after its death the first to notice."""
        if not await self.replicas.is_alive(sandbox.master_id):
            sandbox.master_id = self.replicas.own_id
            await self._store.save(sandbox)
            logger.info("sandbox %s is taken over from a master that has gone", sandbox.id)
        if sandbox.master_id == self.replicas.own_id:
            self._watch(sandbox)
        elif sandbox.id in self._watchers:
            await self._let_go(sandbox)

    async def _lapse(self, sandbox: Sandbox) -> str | None:
        if sandbox.lapse(self._clock()) and sandbox.address:
            # The agent may hold a ticket that the master has yet to hear of.
            await self._witness.catch_up(sandbox, sandbox.address)
            sandbox.kept_until = (await self._store.get(sandbox.id) or sandbox).kept_until
        return sandbox.lapse(self._clock())

    def _runtime(self, sandbox: Sandbox) -> Runtime:
        return self._backend(sandbox.plan.policy.backend or "")

    def _backend(self, name: str) -> Runtime:
        if runtime := self._runtimes.get(name):
            return runtime
        raise Refusal(Reason.BACKEND_UNAVAILABLE, f"backend {name} is not configured")

    def _spec(self, sandbox: Sandbox | Spare, plan: Plan) -> SandboxSpec:
        control_token_hash = token_hash(self._mint.control_token(sandbox.id))
        issue = functools.partial(self._agents.issue_certificate, sandbox.id)
        return SandboxSpec(sandbox.id, sandbox.storage_id, plan, control_token_hash, issue)

    async def _enter(self, sandbox: Sandbox, state: State, reason: str = "") -> None:
        sandbox.move_to(state, self._clock(), reason)
        await self._store.save(sandbox)
        news = ": ".join(filter(None, (state.name.lower(), reason)))
        logger.info("sandbox %s of chat %r is %s", sandbox.id, sandbox.chat_id, news)
        if state == State.FAILED:
            self._telemetry.sandbox_event("failed", sandbox)

    async def _adopt(self, sandbox: Sandbox, address: str) -> None:
        await self._agents.sync(sandbox, address)
        self._synced[sandbox.id] = sandbox.grant_version
        if sandbox.version:
            await self._witness.restore(sandbox, address)
        await self._agents.await_entrypoint(sandbox, address)
        sandbox.address = address
        await self._enter(sandbox, State.RUNNING)
        self._watch(sandbox)

    async def _push(self, sandbox: Sandbox, address: str) -> None:
        try:
            await self._agents.sync(sandbox, address)
        except Refusal as refusal:
            self.behind[sandbox.id] = sandbox
            if refusal.reason != Reason.AGENT_UNREACHABLE:
                # An agent that takes no orders would honour a revoked lease.
                await self._fail(sandbox, str(refusal), address)
            raise
        if sandbox.id in self._watchers:
            self._synced[sandbox.id] = sandbox.grant_version
        self.behind.pop(sandbox.id, None)

    async def _fail(self, sandbox: Sandbox, reason: str, address: str = "") -> None:
        """Given an address, it first takes the agent's last records."""
        if sandbox.state in _MAY_HAVE_RECORDS:
            await self._witness.conclude(sandbox, address, reason)
        await self._let_go(sandbox)
        await self._runtime(sandbox).deprovision(sandbox.id)
        await self._enter(sandbox, State.FAILED, reason)

    async def _abandon(self, sandbox: Sandbox, reason: str) -> None:
        try:
            await self._let_go(sandbox)
            await self._runtime(sandbox).deprovision(sandbox.id)
            # The copy in hand may be ahead of a save that failed.
            if saved := await self._store.get(sandbox.id):
                await self._enter(saved, State.FAILED, f"it could not be started: {reason}")
        except Exception as error:
            log_unfinished(sandbox, error)

    async def _let_go(self, sandbox: Sandbox) -> None:
        self._witness.unfollow(sandbox)
        self._synced.pop(sandbox.id, None)
        self.behind.pop(sandbox.id, None)
        if watcher := self._watchers.pop(sandbox.id, None):
            watcher.cancel()
        await self._agents.disconnect(sandbox.id)

    def _watch(self, sandbox: Sandbox) -> None:
        self._witness.follow(sandbox)
        watcher = self._watchers.get(sandbox.id)
        if watcher is None or watcher.done():
            self._watchers[sandbox.id] = in_background(self._notice_death(sandbox))

    async def _notice_death(self, sandbox: Sandbox) -> None:
        async def settle(latest: Sandbox | None) -> None:
            if latest:
                await self.settle(latest)
            if not (latest and latest.id == sandbox.id and latest.state == State.RUNNING):
                await self._let_go(sandbox)  # It may be another replica that ended it.

        try:
            await self._runtime(sandbox).wait(sandbox.id)
            await self.change(sandbox.tenant, sandbox.chat_id, settle)
        except Exception as error:
            log_unfinished(sandbox, error)


def log_unfinished(sandbox: Sandbox, error: Exception) -> None:
    log_setback(logger, f"sandbox {sandbox.id} is left for reconciliation", error)
