"""One sandbox with no master and no database, which leaves nothing behind."""

import asyncio
import contextlib
import functools
import os
import secrets
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from google.protobuf import json_format

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.egress.proxies import Proxies
from master_service.adapter.grpc.policy_message import policy_from_message
from master_service.adapter.host.paths import LocalPaths
from master_service.adapter.host.sockets import alias_of
from master_service.adapter.runtime.backends import build_runtimes
from master_service.adapter.settings.local import local_settings
from master_service.adapter.volumes.storage import remove_tree
from master_service.domain.identity import DEFAULT_TENANT, new_id
from master_service.domain.sandbox import Lease, Plan, Sandbox, Scope, State
from master_service.domain.tickets import Cursor, Ticket, TicketState
from master_service.domain.tokens import TokenMint
from master_service.usecase.admission import Admission
from master_service.usecase.ports import Runtime, SandboxSpec
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.master.v1.sandbox_pb2 import AgentTls
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.errors import Refusal
from sandward.wire.tokens import token_hash

T = TypeVar("T")

# The process that asked for the sandbox holds it for as long as it lives.
_LEASE_SECONDS = 10 * 365 * 86400
# What the process backend can do wherever it runs at all.
_ON_ANY_HOST = frozenset(
    (
        "profile",
        "read_only",
        "read_write",
        "denied",
        "network",
        "allow",
        "upstreams",
        "tools",
        "entrypoint",
        "commands",
        "rules",
    )
)


@dataclass(frozen=True)
class AgentAccess:
    address: str
    token: str
    tls: AgentTls | None
    _sandbox_id: str
    _mint: TokenMint
    _home: Path

    def refused_destinations(self) -> set[str]:
        return {each.details["destination"] for each in Proxies(self._home).refusals(self._sandbox_id)}

    def decide(self, ticket_id: str, ask: Callable[[HeldAction], str | None]) -> None:
        """Stand in for the master. `ask` gives the reason for a rejection, or None to approve."""
        batch = _with_link(self._mint, lambda link: link.pull(self._sandbox_id, self.address, Cursor()))
        for event in batch.events:
            if event.ticket_id == ticket_id and (held := event.held):
                objection = ask(json_format.ParseDict(dict(held.subject), HeldAction()))
                origin = (DEFAULT_TENANT, "", self._sandbox_id, batch.boot_id, event.action_id)
                ticket = Ticket(ticket_id, *origin, held.digest, held.rule, held.subject, 0, 0, 0)
                ticket.close(
                    TicketState.REJECTED if objection else TicketState.APPROVED, 0, comment=objection or ""
                )
                _with_link(
                    self._mint, functools.partial(GrpcAgentLink.decide, ticket=ticket, address=self.address)
                )


def _with_link(mint: TokenMint, use: Callable[[GrpcAgentLink], Awaitable[T]]) -> T:
    async def run() -> T:
        async with contextlib.aclosing(GrpcAgentLink(mint)) as link:
            return await use(link)

    return asyncio.run(run())


@contextlib.contextmanager
def one_shot_sandbox(
    home: Path, config_path: Path | None, policy: Policy, workspace: str
) -> Iterator[AgentAccess]:
    """Enter before this process has used gRPC or started a thread, as it forks."""
    setup, tenants = local_settings(home, config_path)
    installation = new_id()
    scratch = Path(tempfile.gettempdir()).resolve() / f"sandward-run-{installation}"
    setup = replace(setup, state_paths=(*setup.state_paths, str(scratch)))
    effective = policy_from_message(policy).inheriting(tenants[DEFAULT_TENANT].profile(policy.profile))
    if _ON_ANY_HOST.issuperset(effective.demands()):
        setup = replace(setup, backends=setup.backends or ("process",))  # Saves loading the others.
    with _janitor(scratch, lambda: build_runtimes(scratch, installation, setup)) as tether:
        runtimes = {each.name: each for each in build_runtimes(scratch, installation, setup, tether)}
        admission = Admission(tenants, [*runtimes.values()], LocalPaths(), setup.private_paths)
        plan = admission.admit(DEFAULT_TENANT, policy_from_message(policy), workspace, admin=True)
        scratch.mkdir(mode=0o700)
        runtime, sandbox_id = runtimes[plan.policy.backend or ""], new_id()
        try:
            yield asyncio.run(_start(runtime, sandbox_id, plan, scratch))
        finally:
            asyncio.run(runtime.deprovision(sandbox_id))


async def _remove_sandboxes(runtimes: list[Runtime]) -> None:
    for runtime in runtimes:
        with contextlib.suppress(Refusal):
            for sandbox_id in await runtime.list_ids():
                await runtime.deprovision(sandbox_id)


async def _start(runtime: Runtime, sandbox_id: str, plan: Plan, home: Path) -> AgentAccess:
    mint, now, lease_id = TokenMint(secrets.token_hex(32)), time.time(), new_id()
    token, end = mint.lease_token(sandbox_id, lease_id), now + _LEASE_SECONDS
    sandbox = Sandbox(sandbox_id, DEFAULT_TENANT, "", "", "only", plan, State.STARTING, now, end)
    sandbox.add_lease(Lease(lease_id, "", token_hash(token), frozenset(Scope), _LEASE_SECONDS, now, end))
    async with contextlib.aclosing(GrpcAgentLink(mint)) as link:
        control, issue = (
            token_hash(mint.control_token(sandbox_id)),
            functools.partial(link.issue_certificate, sandbox_id),
        )
        spec = SandboxSpec(sandbox_id, sandbox.storage_id, plan, control, issue)
        await runtime.provision(spec)
        address = await runtime.start(spec)
        await link.sync(sandbox, address)
        await link.await_entrypoint(sandbox, address)
        return AgentAccess(address, token, link.tls_of(sandbox_id, address), sandbox_id, mint, home)


@contextlib.contextmanager
def _janitor(scratch: Path, runtimes: Callable[[], list[Runtime]]) -> Iterator[int]:
    """A process that removes all that is left once every holder of the descriptor has ended."""
    ended, tether = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
            os.close(tether)
            os.read(ended, 1)
            asyncio.run(_remove_sandboxes(runtimes()))
            alias_of(scratch).unlink(missing_ok=True)
            remove_tree(scratch)
        finally:
            os._exit(0)
    os.close(ended)
    try:
        yield tether
    finally:
        os.close(tether)
        os.waitpid(pid, 0)
