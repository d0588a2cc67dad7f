"""Whose task an agent gets next.

Each tenant has a queue for each agent, in which its chats take turns. The tenants take turns in the order of
their names, going on from the one that any worker served last.
"""

import copy
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from master_service.domain.tasks import AgentLimits, Task, pool_of
from master_service.usecase.escalation.ports import TaskTransaction


@dataclass
class Claims:
    """Those that one transaction makes."""

    transaction: TaskTransaction
    now: float
    until: float
    # Given this, no other task is claimed.
    only: str | None
    claimed: list[Task] = field(default_factory=list)
    # Attempts that were interrupted too often, as they were before they failed for it.
    given_up: list[Task] = field(default_factory=list)

    def fill(self, agent: str, pools: Mapping[str, AgentLimits], tenants: Collection[str]) -> None:
        """Claim as many of these tenants' tasks as the agents of that name have room for."""
        running, sharing = self.transaction.running(agent, self.now), dict[str, list[str]]()
        for tenant in tenants:
            sharing.setdefault(pool_of(pools, tenant, agent), []).append(tenant)
        for pool, its_tenants in sharing.items():
            limits = pools.get(pool, AgentLimits())
            busy = sum(count for tenant, count in running.items() if pool_of(pools, tenant, agent) == pool)
            self._fill_pool(agent, pool, limits, its_tenants, limits.concurrency - busy)

    def _fill_pool(self, agent: str, pool: str, limits: AgentLimits, tenants: list[str], room: int) -> None:
        last = self.transaction.last_served(pool)
        waiting = sorted(tenants, key=lambda tenant: (tenant <= last, tenant))
        while room > 0 and waiting:
            # Several turns in one query, where there is room for each tenant to have that many.
            share, shares = max(room // len(waiting), 1), {}
            for tenant in waiting:
                if room > 0 and (tasks := self._due(agent, limits, tenant, share)):
                    shares[tenant], room = tasks, room - len(tasks)
                    self.transaction.set_last_served(pool, tenant)
            for task in filter(None, itertools.chain(*itertools.zip_longest(*shares.values()))):
                self._claim(task, limits)
            waiting = [tenant for tenant, tasks in shares.items() if len(tasks) == share]

    def _due(self, agent: str, limits: AgentLimits, tenant: str, most: int) -> list[Task]:
        may_begin = limits.concurrency + limits.max_deferred - self.transaction.begun(agent, tenant)
        most = min(most, may_begin) if may_begin > 0 else most
        return self.transaction.due(agent, tenant, self.now, most, self.only, only_begun=may_begin <= 0)

    def _claim(self, task: Task, limits: AgentLimits) -> None:
        before = copy.copy(task)
        if task.claim(self.now, self.until, limits):
            self.claimed.append(task)
        else:
            self.given_up.append(before)
        self.transaction.save(task)
