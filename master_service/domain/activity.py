"""How busy a tenant was, interval by interval."""

from typing import NamedTuple

INTERVALS = 48


class Interval(NamedTuple):
    start_time: float
    sandboxes: int
    tickets: int
    tasks: int
    # In seconds, for each ticket that was decided in it.
    times_to_decision: list[float]
