"""One sandbox with no master and no database, which leaves nothing behind."""

import asyncio
import contextlib
import functools
import os
import secrets
import shutil
import signal
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, TypeVar

from google.protobuf import json_format

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.adapter.egress.proxies import Proxies
from master_service.adapter.grpc.policy_message import policy_from_message
from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import LocalPaths
from master_service.adapter.host.sockets import alias_of
from master_service.adapter.host.trees import remove_tree
from master_service.adapter.runtime.backends import build_runtimes
from master_service.adapter.runtime.process.runtime import ProcessRuntime
from master_service.adapter.settings.local import local_settings
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.images.folders import image_finder
from master_service.adapter.volumes.local import LocalVolumes
from master_service.domain.changes import Stage
from master_service.domain.identity import DEFAULT_TENANT, new_id
from master_service.domain.paths import within
from master_service.domain.policy import Policy as EffectivePolicy
from master_service.domain.sandbox import USUAL_SCOPES, Lease, Placement, Sandbox, State
from master_service.domain.tickets import AgentEvent, Cursor, Ticket, TicketState
from master_service.domain.tokens import TokenMint
from master_service.usecase.admission import Admission, unenforceable
from master_service.usecase.ports.files import Stages
from master_service.usecase.ports.runtime import Runtime
from master_service.usecase.supervision.backends import Backends
from sandward.agent.v1.verdict_pb2 import HeldAction
from sandward.master.v1.sandbox_pb2 import AgentTls
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.errors import Refusal
from sandward.wire.tokens import token_hash

T = TypeVar("T")
# Gives the reason for a rejection, or None to approve; and whether that is for the whole run.
_Question: TypeAlias = Callable[[HeldAction], tuple[str | None, bool]]

# The process that asked for the sandbox holds it for as long as it lives.
_LEASE_SECONDS = 10 * 365 * 86400
_MEMORY = "/dev/shm"
_CACHE_ROOM_BYTES = 2**28


@dataclass(frozen=True)
class OneShotSandbox:
    address: str
    token: str
    tls: AgentTls | None
    _sandbox: Sandbox
    _mint: TokenMint
    _home: Path
    _backends: Backends
    _volumes: LocalVolumes

    @property
    def policy(self) -> EffectivePolicy:
        return self._sandbox.plan.policy

    @property
    def stages(self) -> Stages:
        return self._volumes.stages

    @property
    def stage(self) -> Stage:
        return Stage(self._sandbox.storage_id, self._sandbox.plan.workspace)

    def stop(self) -> None:
        asyncio.run(self._backends.stop(self._sandbox.placement))

    def has_staged(self, path: str) -> bool:
        with Folder.at(str(self._upper), unlocking=True) as upper:
            return bool(upper and upper.has(path))

    def move_stage(self, target: Path) -> Path:
        """The last resort, for changes that no patch can hold. Deletions are lost."""
        with contextlib.suppress(shutil.Error):
            shutil.copytree(self._upper, target, symlinks=True)
        return target

    async def bundle(self, path: Path) -> Path:
        """Save the commits that the caller's repository lacks."""
        argv = [*await self.stages.bundle_command(self.stage, ""), "--branches", "--tags"]
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as unless_whole, path.open("wb") as file:
            unless_whole.callback(path.unlink)
            async with contextlib.aclosing(GrpcAgentLink(self._mint)) as link:
                async for data in link.run(self._sandbox, self.token, argv, b"", may_wait=False):
                    file.write(data)
            unless_whole.pop_all()
        return path

    def refused_destinations(self) -> set[str]:
        events = Proxies(self._home).events(self._sandbox.id)
        return {each.details["destination"] for each in events if each.kind == "egress"}

    def decide(self, ticket_id: str, ask: Callable[[HeldAction], str | None]) -> None:
        """Stand in for the master. `ask` gives the reason for a rejection, or None to approve."""
        batch = _with_link(self._mint, lambda link: link.pull(self._sandbox.id, self.address, Cursor()))
        for event in batch.events:
            if event.ticket_id == ticket_id and event.held:
                ticket = self._answered(event, batch.boot_id, lambda held: (ask(held), False))
                _with_link(
                    self._mint, functools.partial(GrpcAgentLink.decide, ticket=ticket, address=self.address)
                )

    def decide_for_proxy(self, answered: set[str], ask: _Question) -> None:
        """The same for each of the proxy's tickets that is not among the `answered`."""
        proxies = Proxies(self._home, link=GrpcAgentLink(self._mint))
        for event in proxies.events(self._sandbox.id):
            if event.held and event.ticket_id not in answered:
                answered.add(event.ticket_id)
                proxies.decide(self._answered(event, self._sandbox.id, ask))

    @property
    def _upper(self) -> Path:
        return ChatStorage.of(self._home, self._sandbox.storage_id).upper

    def _answered(self, event: AgentEvent, boot_id: str, ask: _Question) -> Ticket:
        held = event.held
        assert held
        objection, remember = ask(json_format.ParseDict(dict(held.subject.shown), HeldAction()))
        origin = (DEFAULT_TENANT, "", self._sandbox.id, boot_id, event.action_id)
        ticket = Ticket(event.ticket_id, *origin, held.digest, held.rule, held.subject, 0, 0, 0)
        state = TicketState.REJECTED if objection else TicketState.APPROVED
        ticket.close(state, 0, comment=objection or "", remember=remember)
        return ticket


def _with_link(mint: TokenMint, use: Callable[[GrpcAgentLink], Awaitable[T]]) -> T:
    async def run() -> T:
        async with contextlib.aclosing(GrpcAgentLink(mint)) as link:
            return await use(link)

    return asyncio.run(run())


@contextlib.contextmanager
def one_shot_sandbox(
    home: Path, config_path: Path | None, policy: Policy, workspace: str, pull: Callable[[str], object]
) -> Iterator[OneShotSandbox]:
    """Enter before this process has used gRPC or started a thread, as it forks. `pull` gets an image."""
    setup, tenants = local_settings(home, config_path)
    installation = new_id()
    scratch = Path(tempfile.gettempdir()).resolve() / f"sandward-run-{installation}"
    # A run must leave no home folder behind, so without one it fills a cache of its own.
    cache = None if _is_own(home) else _place_for_cache(scratch, workspace)
    setup = replace(setup, state_paths=(*setup.state_paths, str(scratch)), cache=cache or home)
    effective = policy_from_message(policy).inheriting(tenants[DEFAULT_TENANT].profile(policy.profile))
    if not (
        effective.isolation
        or effective.image
        or effective.backend
        or unenforceable(ProcessRuntime(scratch, "", setup), effective)
    ):
        setup = replace(setup, backends=setup.backends or ("process",))  # Saves loading the others.
    with _janitor(scratch, cache, lambda: build_runtimes(scratch, installation, setup)) as tether:
        runtimes = {each.name: each for each in build_runtimes(scratch, installation, setup, tether)}
        admission = Admission(
            tenants, [*runtimes.values()], LocalPaths(), setup.private_paths, image_finder(home)
        )
        plan = admission.admit(DEFAULT_TENANT, policy_from_message(policy), workspace, admin=True)
        if (name := plan.policy.image) and runtimes[plan.policy.backend or ""].mounts_images:
            if not admission.find_image(DEFAULT_TENANT, name):
                pull(name)
            plan = admission.with_image(DEFAULT_TENANT, plan)
        for folder in {scratch, cache or scratch}:
            folder.mkdir(mode=0o700)
        placement, mint = Placement(new_id(), "only", plan), TokenMint(secrets.token_hex(32))
        link = GrpcAgentLink(mint)
        volumes = LocalVolumes(scratch, 0, images_home=home)
        backends = Backends(
            [*runtimes.values()], volumes, Proxies(scratch, setup.parent_proxy, link), link, mint
        )
        try:
            sandbox, access = asyncio.run(_start(backends, volumes, link, mint, placement, scratch))
            with contextlib.ExitStack() as stack:
                if plan.policy.disk:
                    from master_service.adapter.volumes.unsupervised import held_to_disk_limit

                    stack.enter_context(
                        held_to_disk_limit(backends, volumes, mint, placement, access.address)
                    )
                if plan.policy.entrypoint:
                    _with_link(mint, lambda link: link.await_entrypoint(sandbox, access.address))
                yield access
        finally:
            asyncio.run(backends.remove(placement.backend, placement.id))


def _is_own(folder: Path) -> bool:
    return os.path.isdir(folder) and folder.stat().st_uid == os.geteuid()


def _place_for_cache(scratch: Path, workspace: str) -> Path:
    """In memory if it can be: on a disk, making and removing its files takes a tenth of a run."""
    if os.environ.get("TMPDIR"):
        return scratch
    with contextlib.suppress(OSError):
        memory, room = os.path.realpath(_MEMORY), os.statvfs(_MEMORY)
        is_usable = os.access(memory, os.W_OK) and not room.f_flag & os.ST_NOEXEC
        is_in_reach = workspace and within(memory, os.path.realpath(workspace))
        if is_usable and not is_in_reach and room.f_bavail * room.f_frsize > _CACHE_ROOM_BYTES:
            return Path(memory, f"sandward-run-{new_id()}")
    return scratch


async def _remove_sandboxes(scratch: Path, runtimes: list[Runtime]) -> None:
    for runtime in runtimes:
        with contextlib.suppress(Refusal):
            for sandbox_id in await runtime.list_ids():
                await Proxies(scratch).remove(sandbox_id)
                await runtime.deprovision(sandbox_id)


async def _start(
    backends: Backends,
    volumes: LocalVolumes,
    link: GrpcAgentLink,
    mint: TokenMint,
    placement: Placement,
    home: Path,
) -> tuple[Sandbox, OneShotSandbox]:
    sandbox_id, now, lease_id = placement.id, time.time(), new_id()
    token, end = mint.lease_token(sandbox_id, lease_id), now + _LEASE_SECONDS
    sandbox = Sandbox(
        sandbox_id, DEFAULT_TENANT, "", "", placement.storage_id, placement.plan, State.STARTING, now, end
    )
    sandbox.add_lease(Lease(lease_id, "", token_hash(token), USUAL_SCOPES, _LEASE_SECONDS, now, end))
    async with contextlib.aclosing(link):
        # The signer's library takes a while to load, which costs nothing while the agent starts.
        address, _ = await asyncio.gather(backends.start(placement), asyncio.to_thread(lambda: link.signer))
        await link.sync(sandbox, address)
        sandbox.address, tls = address, link.tls_of(sandbox_id, address)
        return sandbox, OneShotSandbox(address, token, tls, sandbox, mint, home, backends, volumes)


@contextlib.contextmanager
def _janitor(scratch: Path, cache: Path | None, runtimes: Callable[[], list[Runtime]]) -> Iterator[int]:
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
            asyncio.run(_remove_sandboxes(scratch, runtimes()))
            alias_of(scratch).unlink(missing_ok=True)
            remove_tree(scratch, cache or scratch)
        finally:
            os._exit(0)
    os.close(ended)
    try:
        yield tether
    finally:
        os.close(tether)
        os.waitpid(pid, 0)
