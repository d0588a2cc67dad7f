"""Turns a database's failures into refusals, and logs an outage in a few lines, not one for each call."""

import logging
import math
import time

from sandward.wire.errors import Reason, Refusal

_QUIET_SECONDS = 60

logger = logging.getLogger(__name__)


class Outages:
    def __init__(self) -> None:
        self._logged_time = -math.inf
        self._failed_calls = 0
        self._awaiting_recovery = False

    def refusal(self, error: Exception) -> Refusal:
        message = f"the database failed: {getattr(error, 'orig', error)}"
        self._failed_calls += 1
        if time.monotonic() - self._logged_time >= _QUIET_SECONDS:
            logger.error("%s (failed calls since the last such line: %d)", message, self._failed_calls)
            self._logged_time, self._failed_calls, self._awaiting_recovery = time.monotonic(), 0, True
        return Refusal(Reason.DATABASE_UNAVAILABLE, message)

    def note_success(self) -> None:
        if self._awaiting_recovery:
            self._awaiting_recovery = False
            logger.info("the database answers again")
