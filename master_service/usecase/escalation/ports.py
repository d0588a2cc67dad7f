"""What escalation needs from the world."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from master_service.domain.tasks import Deferral, EarlierTask, Failure, Success, Task, TaskState
from master_service.domain.tickets import AuditEntry

T = TypeVar("T")


@dataclass(frozen=True)
class Delivery:
    task: Task
    # The chat's last completed tasks, oldest first.
    earlier: list[EarlierTask]
    seconds: float
    # Stores a checkpoint, which any later delivery of this attempt gets.
    save: Callable[[Mapping[str, Any]], Awaitable[None]]


class Handler(Protocol):
    async def handle(self, delivery: Delivery) -> Success | Failure | Deferral: ...

    async def abandon(self, task: Task) -> None:
        """The task's attempt is over, though not by the handler's own answer: end what it left running."""


class TaskTransaction(Protocol):
    """One transaction. No two overlap, even between workers."""

    def get(self, task_id: str) -> Task | None: ...

    def by_request(self, tenant: str, request_id: str) -> Task | None: ...

    def save(self, task: Task) -> None:
        """With its transitions."""

    def save_file(self, task_id: str, file_id: str, data: bytes) -> None: ...

    def audit(self, tenant: str, entry: AuditEntry) -> None: ...

    def delete(self, tenant: str, chat_id: str, task_ids: Collection[str], now: float) -> None:
        """With their files and transitions. Watchers are told."""

    def ids_in_chat(self, tenant: str, chat_id: str, limit: int) -> list[str]: ...

    def deleted_from_chat(self, tenant: str, chat_id: str) -> list[str]: ...

    def open_tasks(self, tenant: str) -> int: ...

    def queues_due(self, now: float) -> dict[str, list[str]]:
        """By agent, the tenants that have a task due. Agent "" stands for people."""

    def last_served(self, agent: str) -> str:
        """The tenant whose turn with this agent came last."""

    def set_last_served(self, agent: str, tenant: str) -> None: ...

    def running(self, agent: str, now: float) -> dict[str, int]:
        """By tenant, how many of its tasks are under a claim that has not run out."""

    def begun(self, agent: str, tenant: str) -> int:
        """How many of the tenant's attempts are running or deferred."""

    def due(
        self, agent: str, tenant: str, now: float, limit: int, only: str | None, *, only_begun: bool
    ) -> list[Task]:
        """Taking the tenant's chats in turn."""

    def overdue(self, now: float, limit: int, only: str | None) -> list[Task]:
        """Those that no person has settled in time."""

    def extend(self, fences: Mapping[str, int], until: float) -> set[str]:
        """Renew claims. Gives the tasks whose fence still held."""

    def next_due(self, now: float) -> float | None: ...

    def earlier(self, task: Task, limit: int) -> list[EarlierTask]: ...


class TaskStore(Protocol):
    async def write(self, change: Callable[[TaskTransaction], T]) -> T: ...

    async def get(self, task_id: str) -> Task | None: ...

    async def page(
        self,
        tenant: str,
        states: Collection[TaskState],
        chat_id: str,
        *,
        after: int,
        size: int,
        newest_first: bool = False,
    ) -> tuple[list[tuple[int, Task]], int]:
        """Tasks with their positions, and the number of the latest transition that they reflect."""

    async def transitions(
        self, tenant: str, task_id: str, after: int, *, steps: bool = False
    ) -> list[tuple[int, str, Task]]:
        """The next few: each one's number and status, and its task as it is now."""

    async def file_part(self, task_id: str, file_id: str, part: int) -> bytes | None:
        """Counting from 0."""

    def next_change(self) -> Callable[[], Awaitable[object]]:
        """What waits for this process to change a task after this call."""
