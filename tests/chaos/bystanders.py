"""Chats that no racing caller uses. While a fault is held, they do the work that it must not disturb."""

import collections
import contextlib
import itertools
import threading
import time
from dataclasses import dataclass

from sandward.client import NotFoundError, SandwardError, UnavailableError
from sandward.escalation.v1.task_pb2 import Task
from tests.support.processes import eventually

# Each holds one lease through all the faults, unless its sandbox is among a fault's victims.
RESIDENTS = {
    "bystander": {},
    "bystander-contained": {"isolation": "container"},
    "bystander-open": {"isolation": "container", "network": {"mode": "open"}},
}
# Each is created during a fault, and then left to expire.
NEWCOMERS = {"newcomer": {}, "newcomer-contained": {"isolation": "container"}}
SUBMITTER = "bystander-with-tasks"
WORK = {
    **dict.fromkeys(RESIDENTS, ("command", "write", "renewal", "approval")),
    **dict.fromkeys(NEWCOMERS, ("create", "expiry")),
    SUBMITTER: ("task",),
}
ON_DOCKER = {chat for chat, policy in (RESIDENTS | NEWCOMERS).items() if policy}
EVERYTHING = frozenset((chat, work) for chat, kinds in WORK.items() for work in kinds)
# Less than the 10 s for which a master waits for an agent, so one that makes others wait too misses it.
DEADLINE_SECONDS = 8

_SHORT_TTL = 0.3
_PAUSE_SECONDS = 0.1
_RECOVERY_SECONDS = 90


def only(*kinds, chats=WORK):
    return frozenset((chat, work) for chat, work in EVERYTHING if work in kinds and chat in chats)


@dataclass(frozen=True)
class Effect:
    """What a fault may do. By default no bystander may notice it."""

    # The chats or the part that it strikes, in words.
    touches: str
    # Pairs of a chat and a kind of work. Each must go on, with no error, and within the deadline.
    owed: frozenset = EVERYTHING
    deadline: float = DEADLINE_SECONDS
    # Reasons for which a call may be refused at first. Its repeats must still succeed within the deadline.
    excused: frozenset = frozenset()

    def __and__(self, other):
        return Effect(
            f"{self.touches}; {other.touches}",
            self.owed & other.owed,
            max(self.deadline, other.deadline),
            self.excused | other.excused,
        )


class Bystanders:
    def __init__(self, site, history):
        self.site, self.history = site, history
        self.chats = [chat for chat in WORK if site.with_docker or chat not in ON_DOCKER]
        self.client = site.master.client()
        self.threads = []
        self._marks = map("bystander-{}".format, itertools.count())
        self._leased = {}
        # The residents whose sandboxes may rightly be gone, or have yet to be made.
        self._displaced = set(RESIDENTS)

    def get_ready(self):
        """The last fault must be over for each of them, or its effects would be blamed on the next."""
        eventually(self._are_idle, _RECOVERY_SECONDS)
        for chat in RESIDENTS.keys() & self.chats:
            eventually(lambda chat=chat: self._is_ready(chat), _RECOVERY_SECONDS)

    def work_through(self, faults, effect, seconds):
        """Returns when `seconds` have passed and all that is owed is done, or when a call is overdue."""
        owed = {chat: [each for each in WORK[chat] if (chat, each) in effect.owed] for chat in self.chats}
        self._displaced |= {chat for chat in RESIDENTS if (chat, "command") not in effect.owed}
        terms = {"touches": effect.touches, "owed": owed, "deadline": effect.deadline}
        self.history.record("fault", "", faults, lambda: self._work(owed, effect, seconds), lambda _: terms)

    def command(self, chat):
        mark = next(self._marks)
        done = self._leased[chat].execute(["echo", mark]).wait()
        assert done.text == f"{mark}\n", done

    def write(self, chat):
        files, mark = self._leased[chat].files, next(self._marks)
        files.write(f"/chat/{mark}", mark)
        assert files.read(f"/chat/{mark}") == mark.encode()

    def renewal(self, chat):
        self._leased[chat].renew()

    def approval(self, chat):
        process = self._leased[chat].execute("rm -f victim")
        ticket = process.action.ticket_id or process.next_state().ticket_id
        # As a person would: it takes a moment to reach the master.
        while ticket not in (each.ticket_id for each in self.client.list_tickets(chat_id=chat)):
            time.sleep(_PAUSE_SECONDS)
        self.client.approve(ticket)
        done = process.wait()
        assert done.exit_code == 0, done

    def create(self, chat):
        self._leased[chat] = self.site.create(self.client, chat, NEWCOMERS[chat])
        self.command(chat)
        self.write(chat)

    def expiry(self, chat):
        """Once its long lease is given up, only the master's own clock can end the sandbox."""
        self.client.connect(chat, ttl=_SHORT_TTL)
        self.client.revoke_lease(chat, self._leased[chat].lease.lease_id)
        with contextlib.suppress(NotFoundError):
            while self.client.get(chat):
                time.sleep(_PAUSE_SECONDS)
        self._leased.pop(chat).close()

    def task(self, chat):
        submitted = self.client.submit_task(next(self._marks), chat_id=chat)
        task = self.client.wait_for_task(submitted.task_id, until_human=True)
        assert task.state == Task.STATE_COMPLETED, task

    def _work(self, owed, effect, seconds):
        enough, since = threading.Event(), len(self.history.calls)
        self.threads = [
            threading.Thread(target=self._rounds, args=(chat, kinds, effect, enough), name=chat, daemon=True)
            for chat, kinds in owed.items()
            if kinds
        ]
        for each in self.threads:
            each.start()
        enough.wait(seconds)
        enough.set()

        def is_overdue(call):
            return call.name == "bystander" and call.ended is None and call.seconds > effect.deadline

        eventually(
            lambda: self._are_idle() or any(map(is_overdue, self.history.calls[since:])), _RECOVERY_SECONDS
        )

    def _are_idle(self):
        return not any(each.is_alive() for each in self.threads)

    def _rounds(self, chat, kinds, effect, enough):
        with contextlib.suppress(SandwardError, AssertionError):  # The history has it.
            while True:
                for work in kinds:
                    self.history.record(
                        "bystander", chat, work, lambda work=work: self._do(work, chat, effect), dict
                    )
                if enough.wait(5 * _PAUSE_SECONDS):
                    return

    def _do(self, work, chat, effect):
        refusals = collections.Counter()
        while True:
            try:
                getattr(self, work)(chat)
                return refusals
            except SandwardError as error:
                if error.reason not in effect.excused:
                    raise
                refusals[error.reason] += 1
                time.sleep(_PAUSE_SECONDS)

    def _move_in(self, chat):
        if old := self._leased.pop(chat, None):
            old.close()
        self._leased[chat] = self.site.create(self.client, chat, RESIDENTS[chat])

    def _is_ready(self, chat):
        try:
            for step in (*[self._move_in] * (chat in self._displaced), self.renewal, self.command):
                self.history.record("recovery", chat, step.__name__.strip("_"), lambda step=step: step(chat))
        except UnavailableError:
            return False
        except SandwardError as error:
            if chat not in self._displaced:
                self.history.note("casualty", chat, error=repr(error))
            self._displaced.add(chat)
            return False
        self._displaced.discard(chat)
        return True
