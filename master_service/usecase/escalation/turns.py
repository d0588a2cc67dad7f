"""Whose task an agent gets next.

Each tenant has a queue for each agent, in which its chats take turns. The tenants take turns in the order of
their names, going on from the one that any worker served last.
"""

import copy
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field

from master_service.domain.tasks import AgentLimits, Task
from master_service.usecase.escalation.ports import TaskPage


@dataclass
class Claims:
    """Those that one transaction makes."""

    page: TaskPage
    now: float
    until: float
    # Given this, no other task is claimed.
    only: str | None
    claimed: list[Task] = field(default_factory=list)
    # Attempts that were interrupted too often, as they were before they failed for it.
    given_up: list[Task] = field(default_factory=list)

    def fill(self, agent: str, limits: AgentLimits, tenants: Collection[str]) -> None:
        """Claim as many of these tenants' tasks as the agent has room for."""
        room, last = limits.concurrency - self.page.running(agent, self.now), self.page.last_served(agent)
        waiting = sorted(tenants, key=lambda tenant: (tenant <= last, tenant))
        while room > 0 and waiting:
            # Several turns in one query, where there is room for each tenant to have that many.
            share, shares = max(room // len(waiting), 1), {}
            for tenant in waiting:
                if room > 0 and (tasks := self._due(agent, limits, tenant, share)):
                    shares[tenant], room = tasks, room - len(tasks)
                    self.page.set_last_served(agent, tenant)
            for task in filter(None, itertools.chain(*itertools.zip_longest(*shares.values()))):
                self._claim(task, limits)
            waiting = [tenant for tenant, tasks in shares.items() if len(tasks) == share]

    def _due(self, agent: str, limits: AgentLimits, tenant: str, most: int) -> list[Task]:
        may_begin = limits.concurrency + limits.max_deferred - self.page.begun(agent, tenant)
        most = min(most, may_begin) if may_begin > 0 else most
        return self.page.due(agent, tenant, self.now, most, self.only, only_begun=may_begin <= 0)

    def _claim(self, task: Task, limits: AgentLimits) -> None:
        before = copy.copy(task)
        if task.claim(self.now, self.until, limits):
            self.claimed.append(task)
        else:
            self.given_up.append(before)
        self.page.save(task)
