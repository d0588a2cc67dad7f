"""Every call of a campaign, with when it began and how it ended."""

import itertools
import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sandward.client import SandwardError


@dataclass
class Call:
    name: str
    chat: str
    # What it is about: a lease, a ticket, or the mark that its effect leaves.
    subject: str
    # On one counter for all threads, so they order the calls exactly.
    begun: int
    ended: int | None = None
    # A call that failed may still have had its effect.
    error: str = ""
    facts: dict = field(default_factory=dict)
    # By the clock of the services' logs.
    begin_time: float = field(default_factory=time.time)
    end_time: float | None = None

    def __str__(self):
        began = datetime.fromtimestamp(self.begin_time, UTC).time().isoformat("milliseconds")
        what = " ".join(filter(None, (self.name, self.subject, self.chat and f"in chat {self.chat}")))
        return f"{what} (at {began} for {self.seconds:.1f} s: {self.error or self.facts or 'no result'})"

    @property
    def seconds(self):
        return (self.end_time or time.time()) - self.begin_time

    @property
    def acknowledged(self):
        return self.ended is not None and not self.error


class History:
    def __init__(self):
        self.calls = []
        self._ticks = itertools.count()

    def record(self, name, chat, subject, work, facts=lambda result: {}):
        call = Call(name, chat, subject, next(self._ticks))
        self.calls.append(call)
        try:
            result = work()
            call.facts = facts(result)
            return result
        except Exception as error:
            kind = error.reason if isinstance(error, SandwardError) else "UNTYPED"
            call.error = f"{kind or type(error).__name__}: {error!r}"
            raise
        finally:
            call.end_time, call.ended = time.time(), next(self._ticks)

    def note(self, name, subject, **facts):
        self.record(name, "", subject, dict, lambda _: facts)

    def named(self, *names):
        return [call for call in self.calls if call.name in names]

    def acknowledged(self, *names):
        return [call for call in self.named(*names) if call.acknowledged]

    def save(self, path):
        path.write_text("".join(json.dumps(vars(call)) + "\n" for call in self.calls))
