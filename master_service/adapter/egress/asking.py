"""Holds a connection or a request until a person's signed decision comes.

The proxy reaches the master only through files: it puts each ticket in its spool, and finds the decision in a
folder beside that. So it goes on waiting while the master is away. An approval for the whole sandbox stays in
that folder, for the proxies that follow this one.
"""

import asyncio
import collections
import contextlib
import hashlib
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.message import DecodeError

from master_service.adapter.egress.routing import Asker, Stopped
from master_service.adapter.egress.spool import Spool
from sandward.agent.v1.control_pb2 import DecideRequest, Decision
from sandward.agent.v1.verdict_pb2 import Finding, HeldAction, HeldRequest, Verdict
from sandward.policy.v1.policy_pb2 import CommandRule
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire.boot import UNLISTED_RULE, UPSTREAM_RULE
from sandward.wire.decisions import verified
from sandward.wire.errors import Refusal
from sandward.wire.hosts import host_and_port, is_inner_address

_MAX_PENDING, _MAX_A_MINUTE = 8, 30
_POLL_SECONDS = 0.05


@dataclass
class _Ticket:
    digest: str
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    waiting: int = 0
    decision: Decision | None = None


class Asks:
    def __init__(self, spool: Spool, decisions: Path, public_key: bytes, sandbox_id: str) -> None:
        self._spool, self._folder = spool, decisions
        self._public_key, self._sandbox_id = public_key, sandbox_id
        # By destination, or for a request by a key of its own.
        self._pending: dict[str, _Ticket] = {}
        self._opened: collections.deque[float] = collections.deque(maxlen=_MAX_A_MINUTE)
        # Approvals that found nobody waiting, kept until they expire for a client that tries again.
        self._approved_once: dict[str, float] = {}
        self._remembered: set[str] = set()
        self._read: set[str] = set()

    async def for_host(self, destination: str, asker: Asker) -> None:
        """Returns if it is approved. The ticket outlasts its clients, which give up sooner than a person."""
        self._take_decisions()
        rule = f"{UNLISTED_RULE} {destination}"
        if rule in self._remembered or self._approved_once.pop(destination, 0) > time.time():
            return
        if not (ticket := self._pending.get(destination)):
            inner = is_inner_address(host_and_port(destination)[0])
            reason = "is not in the policy's network.allow"
            reason += ", and is an inner address: of the master's host or its own networks" * inner
            request = HeldRequest(destination=destination, inner=inner)
            ticket = self._open(destination, _held(asker, rule, destination, reason, request))
        await self._wait(ticket, asker, destination)

    async def for_request(self, request: HeldRequest, digest: str, asker: Asker) -> None:
        """Returns if it is approved. `digest` is of all that will be sent."""
        self._take_decisions()
        words = f"{request.method} {request.path}"[:300]
        reason = f"is a request that upstream {request.upstream} asks about"
        key = os.urandom(8).hex()  # Two that are alike are still two requests.
        ticket = self._open(key, _held(asker, UPSTREAM_RULE, words, reason, request), digest)
        try:
            await self._wait(ticket, asker, request.destination)
        finally:
            if self._pending.pop(key, None):
                self._spool.put({"withdrawn": ticket.id})

    def _open(self, key: str, held: HeldAction, digest: str = "") -> _Ticket:
        destination, now = held.request.destination, time.monotonic()
        if len(self._pending) >= _MAX_PENDING:
            raise Stopped(429, f"{_MAX_PENDING} tickets are waiting already, which is the limit", destination)
        if len(self._opened) == _MAX_A_MINUTE and now - self._opened[0] < 60:
            raise Stopped(
                429, f"{_MAX_A_MINUTE} tickets were opened in a minute, which is the limit", destination
            )
        held.digest = hashlib.sha256(held.request.SerializeToString() + digest.encode()).hexdigest()
        ticket = _Ticket(held.digest)
        if not self._spool.put({"ticket": ticket.id, "held": held.SerializeToString().hex()}):
            raise Stopped(503, f"{destination} needs an approval, and no ticket can be opened now")
        self._opened.append(now)
        self._pending[key] = ticket
        return ticket

    async def _wait(self, ticket: _Ticket, asker: Asker, destination: str) -> None:
        ticket.waiting += 1
        try:
            while not (decision := ticket.decision):
                await asyncio.sleep(_POLL_SECONDS)
                if asker.has_left() and not ticket.decision:
                    raise ConnectionResetError
                self._take_decisions()
        finally:
            ticket.waiting -= 1
        if not decision.approved:
            why = (decision.decider and f" by {decision.decider}") + (
                decision.comment and f": {decision.comment}"
            )
            raise Stopped(403, f"{destination}: ticket {ticket.id} was rejected{why}")

    def _take_decisions(self) -> None:
        for name in set(os.listdir(self._folder)) - self._read:
            with contextlib.suppress(OSError, DecodeError, Refusal):
                if not name.startswith("."):
                    signed = DecideRequest.FromString((self._folder / name).read_bytes())
                    self._read.add(name)
                    self._take(verified(signed, self._public_key), name)

    def _take(self, decision: Decision, name: str) -> None:
        if decision.boot_id != self._sandbox_id:
            return
        if decision.approved and decision.remembered_rule:
            self._remembered.add(decision.remembered_rule)
        else:
            (self._folder / name).unlink()
            self._read.remove(name)
        for key, ticket in list(self._pending.items()):
            if (ticket.id, ticket.digest) == (decision.ticket_id, decision.digest):
                ticket.decision = decision
                del self._pending[key]
                if decision.approved and not ticket.waiting:
                    self._approved_once[key] = decision.expire_time.seconds


def _held(asker: Asker, rule: str, words: str, reason: str, request: HeldRequest) -> HeldAction:
    finding = Finding(risk=Risk.RISK_P1, rule=rule, words=words, reason=reason)
    verdict = Verdict(decision=CommandRule.DECISION_ASK, wall=Verdict.WALL_PROXY, finding=finding)
    return HeldAction(action_id=asker.action_id, command=asker.command, verdict=verdict, request=request)
