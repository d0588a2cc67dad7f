"""Takes one chat's sandbox through its states: the intent is saved first, and then the backend acts.

A chat's changes run one at a time, and each to its end. Whatever waits here waits for this chat alone: sweeps
leave errands and go on. A supervisor exists for as long as it has a change, an errand or a sandbox to watch.
"""

import asyncio
import contextlib
import dataclasses
import logging
import weakref
from collections.abc import Awaitable, Callable
from typing import TypeVar

from master_service.domain.policy import OnExpiry
from master_service.domain.quotas import Quotas
from master_service.domain.sandbox import Sandbox, Spare, State
from master_service.usecase.background import log_setback, wait_at_most
from master_service.usecase.ports.runtime import NotRunning
from master_service.usecase.supervision.disk_limit import DiskLimit
from master_service.usecase.supervision.last_checkpoint import LastCheckpoint
from master_service.usecase.supervision.parts import Parts
from master_service.usecase.supervision.watch import Watch
from sandward.wire.boot import PAUSE
from sandward.wire.errors import Reason, Refusal

T = TypeVar("T")

_MAY_HAVE_RECORDS = (State.RUNNING, State.PAUSED, State.STOPPING, State.DELETING)
_ENDING = (State.STOPPING, State.STOPPED, State.DELETING, State.DELETED, State.FAILED)
_UNREACHABLE = "its agent is unreachable: it does not answer, and the master keeps trying"
_RETRY_SECONDS, _HALT_SECONDS, _DRAIN_SECONDS = 1, 0.5, 300

logger = logging.getLogger(__name__)


class Supervisor:
    """Every method that takes a sandbox must be called from inside `change`."""

    def __init__(self, parts: Parts, tenant: str, chat_id: str) -> None:
        self._parts = parts
        self._tenant, self._chat_id = tenant, chat_id
        self._last_checkpoint = LastCheckpoint(parts)
        self._lock = asyncio.Lock()
        self._errands: dict[str, asyncio.Future[None]] = {}
        # The sandbox that this master follows, and the watch on it.
        self.watched: Sandbox | None = None
        self._watch: asyncio.Future[None] | None = None
        # The grant_version that the watched agent is known to have.
        self._synced: int | None = None
        # Set if the watched sandbox's processes were ended before that could be recorded.
        self._halted_for = ""

    @property
    def is_changing(self) -> bool:
        return self._lock.locked()

    async def change(self, action: Callable[[Sandbox | None], Awaitable[T]]) -> T:
        """Act on the chat's latest sandbox. Once begun, that goes on even if this is cancelled."""

        async def locked() -> T:
            try:
                async with self._parts.replicas.holding(self._tenant, self._chat_id):
                    return await action(await self._parts.store.latest(self._tenant, self._chat_id))
            finally:
                self._lock.release()

        await self._lock.acquire()
        return await self._parts.tasks.run_to_its_end(locked)

    def errand(self, name: str, work: Callable[[], Awaitable[object]]) -> "asyncio.Future[None]":
        """Do it in the background, unless one of that name is still going. A failure is only logged."""

        async def run() -> None:
            try:
                await work()
            except Exception as error:
                log_setback(logger, f"chat {self._chat_id!r}: {name} is left for later", error)
            finally:
                del self._errands[name]

        if name not in self._errands:
            self._errands[name] = self._parts.tasks.start(run)
        return self._errands[name]

    async def launch(self, sandbox: Sandbox, *, new_chat: bool = False) -> None:
        """Bring a new sandbox, saved as PROVISIONING or STARTING, to its goal; or leave nothing of it."""
        try:
            if sandbox.state == State.PROVISIONING:
                await self._parts.backends.provision(sandbox.placement._replace(is_new=new_chat))
                await self._enter(sandbox, State.PROVISIONED)
            else:
                await self._boot(sandbox, new_chat)
        except Exception as error:
            await self._abandon(sandbox, State.FAILED, error)
            raise

    async def take_over(self, sandbox: Sandbox, spare: Spare, quotas: Quotas) -> None:
        """Make a spare the new sandbox, in one commit: the spare's record stands for the intent."""
        await self._parts.agents.sync(sandbox, spare.address)
        await self._await_entrypoint(sandbox, spare.address)
        sandbox.move_to(State.RUNNING, self._parts.clock())
        sandbox.address = spare.address
        await self._parts.store.add(sandbox, quotas)
        logger.info("sandbox %s of chat %r is running, from a pool", sandbox.id, sandbox.chat_id)
        self._follow(sandbox)
        self._synced = sandbox.grant_version

    async def start(self, sandbox: Sandbox) -> None:
        """If that fails, the sandbox is left stopped with the cause, which may well pass."""
        if sandbox.is_up:
            await self._set_paused(sandbox, False)
            return
        sandbox.master_id = self._parts.replicas.own_id
        await self._enter(sandbox, State.STARTING)
        try:
            await self._boot(sandbox)
        except Exception as error:
            await self._abandon(sandbox, State.STOPPED, error)
            raise

    async def pause(self, sandbox: Sandbox) -> None:
        if sandbox.state == State.RUNNING:
            await self._parts.agents.require(sandbox, PAUSE)
        await self._set_paused(sandbox, True)

    async def stop(self, sandbox: Sandbox, reason: str = "", seconds: float = _DRAIN_SECONDS) -> None:
        """`seconds` is how long its agent has to end its actions and give its last records."""
        if sandbox.state in (State.PROVISIONED, State.STOPPED):
            return
        if seconds == _DRAIN_SECONDS:
            await self._last_checkpoint.before_the_end(sandbox)
        address = sandbox.address
        if sandbox.state != State.STOPPING:
            await self._enter(sandbox, State.STOPPING, reason)
        await self._end_agent(sandbox, address, sandbox.reason or "it was stopped", seconds)
        await self._enter(sandbox, State.STOPPED)

    def halt(self, sandbox: Sandbox, reason: str) -> "asyncio.Future[None]":
        """Stop the watched sandbox, from outside any change. If that can't be recorded now, it still ends."""

        async def halt() -> None:
            with contextlib.suppress(Refusal):
                stopping = self._if_running(
                    sandbox.id, lambda latest: self.stop(latest, reason, _HALT_SECONDS)
                )
                await wait_at_most(_HALT_SECONDS, stopping)
            if self.watched is sandbox:
                self._halted_for = reason
                await self._parts.backends.stop(sandbox.placement)

        return self.errand("halting it", halt)

    async def delete(
        self, sandbox: Sandbox, reason: str, *, expired: bool = False, keep_files: bool = True
    ) -> None:
        """Without `keep_files`, it doesn't wait for a remote store to have them."""
        if keep_files:
            await self._last_checkpoint.before_the_end(sandbox)
        address, may_have_run = sandbox.address, sandbox.state in _MAY_HAVE_RECORDS
        if sandbox.state not in (State.DELETING, State.FAILED):
            await self._enter(sandbox, State.DELETING, reason)
            self._parts.telemetry.sandbox_event("expired" if expired else "deleted", sandbox)
        if may_have_run:
            await self._end_agent(sandbox, address, reason, keep_files=keep_files)
        await self._parts.backends.remove(sandbox.placement.backend, sandbox.id)
        await self._enter(sandbox, State.DELETED)

    async def publish(self, sandbox: Sandbox) -> None:
        """Save a change to the leases, and put it in force before returning."""
        await self._parts.store.save(sandbox)
        if lapse := await self._lapse(sandbox):
            await self._expire(sandbox, lapse)
        else:
            await self.sync(sandbox)

    async def sync(self, sandbox: Sandbox) -> None:
        """Tell its agent of its leases, unless the agent is known to have them and to answer."""
        if not sandbox.is_up or (self._synced == sandbox.grant_version and not sandbox.reason):
            return
        try:
            await self._parts.agents.sync(sandbox, sandbox.address)
        except Refusal as refusal:
            if refusal.reason == Reason.AGENT_UNREACHABLE:
                await self._note_silence(sandbox)
            else:  # An agent that takes no orders would honour a revoked lease.
                await self._fail(sandbox, str(refusal), sandbox.address)
            raise
        self._synced = sandbox.grant_version if self.watched else None
        if sandbox.reason:
            sandbox.reason = ""
            await self._parts.store.save(sandbox)
            logger.info("sandbox %s of chat %r answers again", sandbox.id, sandbox.chat_id)

    async def reconcile(self, sandbox: Sandbox) -> None:
        """Finish what a crash interrupted, and note what has lapsed or died. May end the sandbox."""
        if self.watched and not (sandbox.id == self.watched.id and sandbox.is_up):
            await self._leave_to_another_replica(self.watched)  # Another replica has stopped or ended it.
        if not sandbox.live:
            return
        if sandbox.state == State.DELETING:
            await self.delete(sandbox, sandbox.reason, expired=True)
        elif lapse := await self._lapse(sandbox):
            await self._expire(sandbox, lapse)
        elif sandbox.signer != self._parts.mint.fingerprint:
            # A stopped one too, or a token from the old key would open it at its next start.
            await self._fail(sandbox, "it was made under another signing key")
        elif sandbox.state == State.PROVISIONING:
            await self.launch(sandbox)
        elif sandbox.state in (State.STARTING, State.STOPPING):
            # A half-started sandbox was never handed out, so nothing in it is worth keeping.
            await self.stop(sandbox)
        elif sandbox.is_up:
            # Its agent may well answer, even while its backend does not.
            await self._assign_follower(sandbox)
            observed = await self._parts.backends.inspect(sandbox.placement)
            if isinstance(observed, NotRunning) and self._halted_for:
                await self.stop(sandbox, self._halted_for)
            elif isinstance(observed, NotRunning):
                await self._fail(sandbox, observed.reason)
            elif observed.address != sandbox.address:
                sandbox.address = observed.address
                await self._parts.store.save(sandbox)
                await self._assign_follower(sandbox)

    async def may_have_ended(self) -> None:
        async def reconcile(latest: Sandbox | None) -> None:
            if latest:
                await self.reconcile(latest)
            elif self.watched:
                await self._leave_to_another_replica(self.watched)

        await self.change(reconcile)

    async def did_not_answer(self, sandbox_id: str) -> None:
        await self._if_running(sandbox_id, self._note_silence)

    async def _if_running(self, sandbox_id: str, step: Callable[[Sandbox], Awaitable[None]]) -> None:
        async def change(latest: Sandbox | None) -> None:
            if latest and latest.id == sandbox_id and latest.is_up:
                await step(latest)

        await self.change(change)

    async def _note_silence(self, sandbox: Sandbox) -> None:
        self._synced = None
        self.errand("reaching its agent", self._reach_again)
        if not sandbox.reason:
            sandbox.reason = _UNREACHABLE
            logger.warning("sandbox %s of chat %r: %s", sandbox.id, sandbox.chat_id, sandbox.reason)
            await self._parts.store.save(sandbox)

    async def _reach_again(self) -> None:
        """It waits for the agent outside any change, so that the chat can be stopped or deleted meanwhile."""
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            with contextlib.suppress(Refusal):
                sandbox = await self._parts.store.latest(self._tenant, self._chat_id)
                if sandbox and sandbox.is_up:
                    await self._parts.agents.ping(sandbox.id, sandbox.address)
                    await self._if_running(sandbox.id, self.sync)
                return

    async def _set_paused(self, sandbox: Sandbox, paused: bool) -> None:
        """The agent learns of it as it does of leases, so a later sync finishes what a crash cuts short."""
        if (sandbox.state == State.PAUSED) != paused:
            sandbox.grant_version += 1
            await self._enter(sandbox, State.PAUSED if paused else State.RUNNING)
        await self.sync(sandbox)

    async def _expire(self, sandbox: Sandbox, reason: str) -> None:
        on_expiry = sandbox.plan.policy.on_expiry
        stays = on_expiry in (OnExpiry.STOP, OnExpiry.PAUSE) and self._parts.clock() < sandbox.max_expire_time
        try:
            if not stays:
                await self.delete(sandbox, reason, expired=True)
            elif sandbox.state == State.PROVISIONING:
                await self.launch(sandbox)
            elif on_expiry == OnExpiry.PAUSE and sandbox.state == State.RUNNING:
                await self._set_paused(sandbox, True)
            else:
                await self.stop(sandbox, reason)
        except Refusal as refusal:
            if not (refusal.reason == Reason.STORE_UNAVAILABLE and sandbox.is_up):
                raise
            # Its pod has the only copy of its files, and goes on until the store is back.
            await self.sync(sandbox)

    async def _boot(self, sandbox: Sandbox, new_chat: bool = False) -> None:
        """From STARTING to RUNNING: start its processes, give its agent the leases, and begin to watch it."""
        address = await self._parts.backends.start(sandbox.placement._replace(is_new=new_chat))
        allowance = await DiskLimit(
            self._parts.volumes, self._parts.agents, sandbox.placement, address
        ).allowance()
        await self._parts.agents.sync(sandbox, address)
        if sandbox.version:  # It has been saved since it was added, so it may have run before.
            await self._parts.events.resend_remembered(sandbox, address)
        await self._await_entrypoint(sandbox, address, allowance)
        sandbox.address = address
        await self._enter(sandbox, State.RUNNING)
        self._follow(sandbox, allowance)
        self._synced = sandbox.grant_version

    async def _abandon(self, sandbox: Sandbox, state: State, error: Exception) -> None:
        cause = str(error) if isinstance(error, Refusal) else "an internal error"
        try:
            if state == State.STOPPED:
                await self._parts.backends.stop(sandbox.placement)
            else:
                await self._parts.backends.remove(sandbox.placement.backend, sandbox.id)
            # The copy in hand may be ahead of a save that failed.
            if saved := await self._parts.store.get(sandbox.id):
                await self._enter(saved, state, f"it could not be started: {cause}")
        except Exception as failure:
            log_setback(logger, f"sandbox {sandbox.id} is left for reconciliation", failure)

    async def _fail(self, sandbox: Sandbox, reason: str, address: str = "") -> None:
        """Given an address, it first takes the agent's last records."""
        if sandbox.state in _MAY_HAVE_RECORDS:
            await self._end_agent(sandbox, address, reason)
        await self._parts.backends.remove(sandbox.placement.backend, sandbox.id)
        await self._enter(sandbox, State.FAILED, reason)

    async def _end_agent(
        self,
        sandbox: Sandbox,
        address: str,
        reason: str,
        seconds: float = _DRAIN_SECONDS,
        *,
        keep_files: bool = True,
    ) -> None:
        """The processes end before the last write, as they may be what keeps it from succeeding."""
        self._unfollow()
        complete = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                complete = bool(address) and await self._parts.events.catch_up(sandbox, address, seal=True)
                if complete and keep_files:
                    await self._last_checkpoint.at_the_end(sandbox, address)
        try:
            await self._parts.backends.stop(sandbox.placement)
        finally:
            self._parts.volumes.room.make_way()
            await self._parts.events.record_end(sandbox, reason, complete=complete)

    async def _await_entrypoint(self, sandbox: Sandbox, address: str, disk_allowance: int = 0) -> None:
        """It may write for minutes before it listens, and is held to the disk's limits meanwhile."""
        if not ((entrypoint := sandbox.plan.policy.entrypoint) and entrypoint.port):
            return
        self.watched = dataclasses.replace(sandbox, address=address)
        self._watch = self._parts.tasks.start(
            Watch(self._parts, self, self.watched, disk_allowance).limit_disk
        )
        try:
            await self._parts.agents.await_entrypoint(sandbox, address)
        except Refusal as refusal:
            raise Refusal(Reason.LAUNCH_FAILED, self._halted_for) if self._halted_for else refusal from None
        finally:
            self._unfollow()

    async def _enter(self, sandbox: Sandbox, state: State, reason: str = "") -> None:
        sandbox.move_to(state, self._parts.clock(), reason)
        if state in _ENDING:
            self._parts.volumes.room.make_way()
        await self._parts.store.save(sandbox)
        news = ": ".join(filter(None, (state.name.lower(), reason)))
        logger.info("sandbox %s of chat %r is %s", sandbox.id, sandbox.chat_id, news)
        if state == State.FAILED:
            self._parts.telemetry.sandbox_event("failed", sandbox)

    async def _lapse(self, sandbox: Sandbox) -> str | None:
        if sandbox.lapse(self._parts.clock()) and sandbox.address:
            # The agent may hold a ticket that the master has yet to hear of.
            await self._parts.events.catch_up(sandbox, sandbox.address)
            sandbox.kept_until = (await self._parts.store.get(sandbox.id) or sandbox).kept_until
        return sandbox.lapse(self._parts.clock())

    async def _assign_follower(self, sandbox: Sandbox) -> None:
        """One replica follows an agent: the one that started it, and after its death the first to notice."""
        replicas = self._parts.replicas
        if not await replicas.is_alive(sandbox.master_id):
            sandbox.master_id = replicas.own_id
            await self._parts.store.save(sandbox)
            logger.info("sandbox %s is taken over from a master that has gone", sandbox.id)
        if sandbox.master_id == replicas.own_id:
            self._follow(sandbox)
        elif self.watched:
            await self._leave_to_another_replica(self.watched)

    def _follow(self, sandbox: Sandbox, disk_allowance: int = 0) -> None:
        if not self.watched or (self.watched.id, self.watched.address) != (sandbox.id, sandbox.address):
            self._unfollow()
            self.watched = dataclasses.replace(sandbox)
            self._watch = self._parts.tasks.start(Watch(self._parts, self, self.watched, disk_allowance).run)

    def _unfollow(self) -> None:
        if self._watch:
            self._watch.cancel()
        self.watched = self._watch = self._synced = None
        self._halted_for = ""

    async def _leave_to_another_replica(self, watched: Sandbox) -> None:
        self._unfollow()
        await self._parts.agents.disconnect(watched.id)


class Supervisors:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        # Each is kept alive by its own tasks.
        self._by_chat: weakref.WeakValueDictionary[tuple[str, str], Supervisor] = (
            weakref.WeakValueDictionary()
        )

    def of(self, tenant: str, chat_id: str) -> Supervisor:
        if (supervisor := self._by_chat.get((tenant, chat_id))) is None:
            supervisor = self._by_chat[tenant, chat_id] = Supervisor(self.parts, tenant, chat_id)
        return supervisor

    def watched(self) -> list[Sandbox]:
        return [each.watched for each in self._by_chat.values() if each.watched]
