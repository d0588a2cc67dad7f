"""What one tenant may have at once."""

import math
from dataclasses import dataclass

from sandward.wire.errors import Reason, Refusal, field_refusal

CREATES_WINDOW_SECONDS = 60
# Something may be freed at any moment, so a caller is never told to wait longer.
_LONGEST_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Usage:
    sandboxes: int
    memory: int
    # When the first live sandbox ends, unless it is renewed.
    soonest_expiry: float | None
    # When the oldest of the last `creates_per_minute` was created, if there were that many.
    window_start: float | None


@dataclass(frozen=True)
class Quotas:
    """None stands for no limit."""

    sandboxes: int | None = None
    memory: int | None = None
    open_tasks: int | None = None
    creates_per_minute: int | None = None

    @property
    def limit_sandboxes(self) -> bool:
        return (self.sandboxes, self.memory, self.creates_per_minute) != (None, None, None)

    def admit_sandbox(self, memory: int | None, usage: Usage, now: float) -> None:
        if self.memory is not None and not 0 < (memory or 0) <= self.memory:
            problem = f"must be set, and within the tenant's memory quota of {self.memory} bytes"
            raise field_refusal("policy.limits.memory", problem, Reason.POLICY_TOO_WIDE)
        wait = min((usage.soonest_expiry or math.inf) - now, _LONGEST_WAIT_SECONDS)
        if self.sandboxes is not None and usage.sandboxes >= self.sandboxes:
            raise _exceeded("sandboxes", f"{self.sandboxes} live sandboxes", wait)
        if self.memory is not None and usage.memory + (memory or 0) > self.memory:
            raise _exceeded(
                "memory", f"{self.memory} bytes of memory, of which {usage.memory} are taken", wait
            )
        if usage.window_start and (wait := usage.window_start + CREATES_WINDOW_SECONDS - now) > 0:
            raise _exceeded("creates_per_minute", f"{self.creates_per_minute} new sandboxes a minute", wait)

    def admit_task(self, open_tasks: int) -> None:
        if self.open_tasks is not None and open_tasks >= self.open_tasks:
            raise _exceeded("open_tasks", f"{self.open_tasks} open tasks", _LONGEST_WAIT_SECONDS)


def _exceeded(quota: str, allowance: str, wait: float) -> Refusal:
    seconds = max(math.ceil(wait), 1)
    problem = f"quota {quota}: the tenant may have {allowance}; try again in {seconds} s"
    return Refusal(Reason.QUOTA_EXCEEDED, problem, quota=quota, retry_after=str(seconds))
