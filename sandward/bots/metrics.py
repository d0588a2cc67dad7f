"""What a bot counts. No label holds a chat, a person or any words."""

import time

from opentelemetry.metrics import Meter, Observation


class Metrics:
    def __init__(self, meter: Meter, platform: str) -> None:
        self._labels = labels = {"platform": platform}
        # How many messages are owed, and since when. A scrape's thread can't use the store.
        self.backlog: tuple[int, float | None] = (0, None)
        self._messages = meter.create_counter("sandward.bot.messages", description="Messages taken and sent")
        self._errors = meter.create_counter("sandward.bot.errors", description="Calls that failed")
        meter.create_observable_gauge(
            "sandward.bot.outbox.size",
            [lambda _: [Observation(self.backlog[0], labels)]],
            description="Messages that wait to be sent",
        )
        meter.create_observable_gauge(
            "sandward.bot.outbox.oldest_age",
            [lambda _: [Observation(self._oldest_age(), labels)]],
            unit="s",
            description="How long the oldest of them has waited",
        )

    def count_message(self, direction: str) -> None:
        self._messages.add(1, {**self._labels, "direction": direction})

    def count_error(self, operation: str) -> None:
        self._errors.add(1, {**self._labels, "operation": operation})

    def _oldest_age(self) -> float:
        since = self.backlog[1]
        return max(0, time.time() - since) if since else 0
