"""Claims tasks, calls their handlers, and stores the answers. Any number of workers can share a database."""

import asyncio
import contextlib
import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any

from master_service.domain.tasks import AgentLimits, Deferral, Failure, Success, Task, json_size
from master_service.usecase.background import log_setback, wait_at_most
from master_service.usecase.escalation.ports import Delivery, Handler, TaskPage, TaskStore
from sandward.wire.errors import Reason, Refusal

POLL_SECONDS = 0.5
_EARLIER_TURNS = 10
_MAX_CHECKPOINT_BYTES = 2**20
_OVERDUE_AT_ONCE = 100
_ABANDON_SECONDS = 10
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
        self._background: set[asyncio.Task[None]] = set()
        self._renewed = 0.0

    async def run(self, only: str | None = None) -> None:
        """Until cancelled. Given `only`, it works on that task alone."""
        try:
            while True:
                changed = self._store.next_change()
                try:
                    pause = await self.step(only)
                except Exception as error:
                    log_setback(logger, "tasks could not be claimed", error)
                    pause = POLL_SECONDS
                await wait_at_most(pause, changed())
        finally:
            await self._let_go()

    async def step(self, only: str | None = None) -> float:
        """Renew claims, make new ones, and fail what is overdue. Gives the seconds until the next step."""
        fences = {task_id: fence for task_id, (fence, _) in self._running.items()}
        renewing = self._clock() - self._renewed >= min(self._claim_ttl / 3, 1)
        given_up: list[Task] = []

        def step(page: TaskPage) -> tuple[set[str], list[tuple[Task, list[Task]]], float]:
            now = self._clock()
            until = now + self._claim_ttl
            lost = set(fences) - page.extend(fences, until) if renewing else set()
            claimed = []
            for agent in page.agents_due(now):
                limits = self._limits.get(agent, AgentLimits())
                room = limits.concurrency - page.running(agent, now) if agent else _OVERDUE_AT_ONCE
                fresh = limits.concurrency + limits.max_deferred - page.begun(agent)
                for task in page.due(agent, now, max(room, 0), only, fresh=fresh):
                    before = copy.copy(task)
                    if not agent:
                        task.expire(now)
                    elif task.claim(now, until, limits):
                        claimed.append((task, page.earlier(task, _EARLIER_TURNS)))
                    else:
                        given_up.append(before)
                    page.save(task)
            return lost, claimed, (page.next_due(now) or until) - now

        lost, claimed, pause = await self._store.write(step)
        self._renewed = self._clock() if renewing else self._renewed
        for task_id in lost | {task.id for task, _ in claimed}:
            self._stop(task_id)
        for task, earlier in claimed:
            self._running[task.id] = (task.fence, self._spawn(self._deliver(task, earlier)))
        for task in given_up:
            self._spawn(self.abandon(task))
        return min(pause, POLL_SECONDS, self._claim_ttl / 3)

    async def abandon(self, task: Task) -> None:
        """For an attempt that is over though its handler gave no answer."""
        self._stop(task.id)
        await self._clean_up(task)

    async def _clean_up(self, task: Task) -> None:
        try:
            if handler := self._handlers.get(task.agent):
                async with asyncio.timeout(_ABANDON_SECONDS):
                    await handler.abandon(task)
        except Exception as error:
            logger.warning("task %s: what its attempt left running could not be ended: %r", task.id, error)

    def _spawn(self, work: Any) -> "asyncio.Task[None]":
        started = asyncio.create_task(work)
        self._background.add(started)
        started.add_done_callback(self._background.discard)
        return started

    def _stop(self, task_id: str) -> None:
        if running := self._running.pop(task_id, None):
            running[1].cancel()

    async def _deliver(self, task: Task, earlier: list[Task]) -> None:
        assert task.progress
        limits, started, saved = self._limits.get(task.agent, AgentLimits()), self._clock(), False

        async def save(checkpoint: Mapping[str, Any]) -> None:
            nonlocal saved
            _check_checkpoint(checkpoint)
            if not await self._if_still_ours(
                task, lambda latest: setattr(latest.progress, "checkpoint", checkpoint)
            ):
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
        finally:
            if self._running.get(task.id, (None,))[0] == task.fence:
                del self._running[task.id]

    async def _call(self, delivery: Delivery, limits: AgentLimits) -> Success | Failure | Deferral:
        if (handler := self._handlers.get(delivery.task.agent)) is None:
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
        except Exception as error:
            await self._clean_up(delivery.task)
            return Failure(
                f"it timed out after {limits.timeout:g} s" if deadline.expired() else f"it crashed: {error!r}"
            )

    async def _if_still_ours(self, task: Task, change: Callable[[Task], None]) -> bool:
        def apply(page: TaskPage) -> bool:
            latest = page.get(task.id)
            if latest is None or latest.fence != task.fence:
                return False
            change(latest)
            page.save(latest)
            return True

        while True:
            try:
                return await self._store.write(apply)
            except Refusal as refusal:
                if refusal.reason != Reason.DATABASE_UNAVAILABLE:
                    raise
                await asyncio.sleep(POLL_SECONDS)  # An answer is worth keeping until the database is back.

    async def _let_go(self) -> None:
        fences = {task_id: fence for task_id, (fence, _) in self._running.items()}
        for each in self._background:
            each.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

        def release(page: TaskPage) -> None:
            for task_id, fence in fences.items():
                if (task := page.get(task_id)) and task.fence == fence:
                    task.release(self._clock())
                    page.save(task)

        with contextlib.suppress(Refusal):  # The claims then run out by themselves.
            await self._store.write(release)


def _check_checkpoint(checkpoint: Mapping[str, Any] | None) -> None:
    if json_size(checkpoint) > _MAX_CHECKPOINT_BYTES:
        raise ValueError(f"its checkpoint is larger than {_MAX_CHECKPOINT_BYTES} bytes")
