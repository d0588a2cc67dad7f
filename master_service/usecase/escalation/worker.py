"""Claims tasks, calls their handlers, and stores the answers. Any number of workers can share a database."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import Any

from master_service.domain.tasks import (
    AgentLimits,
    Deferral,
    EarlierTask,
    Failure,
    Success,
    Task,
    json_size,
    pool_of,
)
from master_service.usecase.background import log_setback, wait_at_most
from master_service.usecase.escalation.ports import Delivery, Handler, TaskStore, TaskTransaction
from master_service.usecase.escalation.turns import Claims
from sandward.wire.errors import Reason, Refusal

POLL_SECONDS = 0.5
_EARLIER_TURNS = 10
_MAX_CHECKPOINT_BYTES = 2**20
_OVERDUE_AT_ONCE = 100
_ABANDON_SECONDS = 10
_RELEASE_SECONDS = 3
_UNKNOWN_AGENT_SECONDS = 300

logger = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        store: TaskStore,
        handlers: Mapping[str, Handler],
        limits: Mapping[str, AgentLimits],
        clock: Callable[[], float],
        claim_ttl: float,
    ) -> None:
        self._store = store
        self._handlers = handlers
        self._limits = limits
        self._clock = clock
        self._claim_ttl = claim_ttl
        # By task: the fence that it was claimed with, and its delivery.
        self._running: dict[str, tuple[int, asyncio.Task[None]]] = {}
        self._renewed = 0.0

    async def run(self, only: str | None = None) -> None:
        """Until cancelled; it may then run again. Given `only`, it works on that task alone."""
        try:
            async with asyncio.TaskGroup() as deliveries:
                while True:
                    changed, pause = self._store.next_change(), POLL_SECONDS
                    try:
                        pause = await self.step(deliveries, only)
                    except Exception as error:
                        if not _database_is_away(error):  # That is logged once, and not at each step.
                            log_setback(logger, "tasks could not be claimed", error)
                    await wait_at_most(pause, changed())
        finally:
            await self._release_claims()

    async def step(self, deliveries: asyncio.TaskGroup, only: str | None = None) -> float:
        """Renew claims, make new ones, and fail what is overdue. Gives the seconds until the next step."""
        fences = {task_id: fence for task_id, (fence, _) in self._running.items()}
        renewing = self._clock() - self._renewed >= min(self._claim_ttl / 3, 1)

        def step(
            transaction: TaskTransaction,
        ) -> tuple[set[str], list[tuple[Task, list[EarlierTask]]], list[Task], float]:
            now = self._clock()
            claims = Claims(transaction, now, now + self._claim_ttl, only)
            lost = set(fences) - transaction.extend(fences, claims.until) if renewing else set()
            for agent, tenants in transaction.queues_due(now).items():
                if agent:
                    claims.fill(agent, self._limits, tenants)
                    continue
                for task in transaction.overdue(now, _OVERDUE_AT_ONCE, only):
                    task.expire(now)
                    transaction.save(task)
            claimed = [(task, transaction.earlier(task, _EARLIER_TURNS)) for task in claims.claimed]
            return lost, claimed, claims.given_up, (transaction.next_due(now) or claims.until) - now

        lost, claimed, given_up, pause = await self._store.write(step)
        self._renewed = self._clock() if renewing else self._renewed
        for task_id in lost | {task.id for task, _ in claimed}:
            self.interrupt(task_id)
        for task, earlier in claimed:
            self._running[task.id] = (task.fence, deliveries.create_task(self._deliver(task, earlier)))
        for task in given_up:
            deliveries.create_task(self.abandon(task))
        return min(pause, POLL_SECONDS, self._claim_ttl / 3)

    async def abandon(self, task: Task) -> None:
        """For an attempt that is over though its handler gave no answer."""
        self.interrupt(task.id)
        await self._clean_up(task)

    async def _clean_up(self, task: Task) -> None:
        try:
            if handler := self._handlers.get(self._pool(task)):
                async with asyncio.timeout(_ABANDON_SECONDS):
                    await handler.abandon(task)
        except Exception as error:
            logger.warning("task %s: what its attempt left running could not be ended: %r", task.id, error)

    def _pool(self, task: Task) -> str:
        return pool_of(self._limits, task.tenant, task.agent)

    def interrupt(self, task_id: str) -> None:
        if running := self._running.pop(task_id, None):
            running[1].cancel()

    async def _deliver(self, task: Task, earlier: list[EarlierTask]) -> None:
        assert task.progress
        limits, started, saved = self._limits.get(self._pool(task), AgentLimits()), self._clock(), False

        async def save(checkpoint: Mapping[str, Any]) -> None:
            nonlocal saved
            _check_checkpoint(checkpoint)
            if not await self._if_still_ours(task, lambda latest: latest.save_progress(checkpoint)):
                raise Refusal(Reason.CONCURRENT_CHANGE, "another worker has taken the task")
            saved = True

        try:
            outcome = await self._call(
                Delivery(task, earlier, max(limits.timeout - task.progress.spent, 0), save), limits
            )
            # A delivery that only found that it must go on waiting costs no time.
            worked = saved or (
                isinstance(outcome, Deferral) and outcome.checkpoint not in (None, task.progress.checkpoint)
            )
            spent = self._clock() - started if worked else 0
            if isinstance(outcome, Deferral) and self._clock() - task.progress.start_time > limits.max_wait:
                await self._clean_up(task)
            await self._if_still_ours(
                task, lambda latest: latest.settle(outcome, self._clock(), spent, limits)
            )
        except Exception:
            # Other deliveries go on. Its claim runs out, and that counts towards `max_redeliveries`.
            logger.exception("task %s: its delivery failed", task.id)
        # One that is cancelled stays, for its claim to be released.
        if self._running.get(task.id, (None,))[0] == task.fence:
            del self._running[task.id]

    async def _call(self, delivery: Delivery, limits: AgentLimits) -> Success | Failure | Deferral:
        if (handler := self._handlers.get(self._pool(delivery.task))) is None:
            # While a change of config rolls out, another worker may have it.
            if self._clock() - delivery.task.update_time < _UNKNOWN_AGENT_SECONDS:
                return Deferral("a worker that has this agent in its config")
            return Failure("the agent is no longer in the config", final=True)
        deadline = asyncio.timeout(delivery.seconds)
        try:
            async with deadline:
                outcome = await handler.handle(delivery)
            if isinstance(outcome, Deferral):
                _check_checkpoint(outcome.checkpoint)
            return outcome
        except (Exception, asyncio.CancelledError) as error:
            current = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and current and current.cancelling():
                raise
            await self._clean_up(delivery.task)
            return Failure(
                f"it timed out after {limits.timeout:g} s" if deadline.expired() else f"it crashed: {error!r}"
            )

    async def _if_still_ours(self, task: Task, change: Callable[[Task], None]) -> bool:
        def apply(transaction: TaskTransaction) -> bool:
            latest = transaction.get(task.id)
            if latest is None or latest.fence != task.fence:
                return False
            change(latest)
            transaction.save(latest)
            return True

        while True:
            try:
                return await self._store.write(apply)
            except Refusal as refusal:
                if not _database_is_away(refusal):
                    raise
                await asyncio.sleep(POLL_SECONDS)  # An answer is worth keeping until the database is back.

    async def _release_claims(self) -> None:
        fences = {task_id: fence for task_id, (fence, _) in self._running.items()}
        self._running.clear()

        def release(transaction: TaskTransaction) -> None:
            for task_id, fence in fences.items():
                if (task := transaction.get(task_id)) and task.fence == fence:
                    task.release(self._clock())
                    transaction.save(task)

        with contextlib.suppress(Refusal):  # The claims then run out by themselves.
            if fences:
                await wait_at_most(_RELEASE_SECONDS, self._store.write(release))


def _database_is_away(error: Exception) -> bool:
    return isinstance(error, Refusal) and error.reason is Reason.DATABASE_UNAVAILABLE


def _check_checkpoint(checkpoint: Mapping[str, Any] | None) -> None:
    if json_size(checkpoint) > _MAX_CHECKPOINT_BYTES:
        raise ValueError(f"its checkpoint is larger than {_MAX_CHECKPOINT_BYTES} bytes")
