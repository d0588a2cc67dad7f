"""The Runtime port on Docker. A container lives from start to stop: all that lasts is in its mounts."""

import asyncio
import contextlib
from pathlib import Path

from master_service.adapter.host.sockets import socket_address
from master_service.adapter.host.state_folder import make_run_folder
from master_service.adapter.runtime.containers import answers, guest_objections
from master_service.adapter.runtime.docker.engine import Deaths, Engine, Rejected
from master_service.adapter.runtime.docker.launcher import Launcher
from master_service.adapter.runtime.docker.mounts import RunFolder
from master_service.adapter.runtime.endings import ON_STOP, how_it_ended, last_words
from master_service.adapter.runtime.layout import LAID_OUT
from master_service.adapter.runtime.limits import CGROUP_LIMITS, limits_out_of_range
from master_service.adapter.runtime.setup import DockerSettings, HostSetup
from master_service.domain.paths import BUNDLE, overlap
from master_service.domain.policy import Home, Isolation, NetworkMode, Policy, WorkspacePath
from master_service.usecase.background import wait_at_most
from master_service.usecase.ports.runtime import Description, NotRunning, Running, SandboxSpec
from sandward.wire.boot import AGENT_CODE, AGENT_PORT, ROOT_STAND_IN
from sandward.wire.errors import Reason, Refusal, failure_reason

_INSTALLATION_LABEL, _SANDBOX_LABEL = "sandward.installation", "sandward.sandbox"
_READY_SECONDS = 60
_POLL_SECONDS = 0.01
_POLLS_FOR_AN_INSPECTION = 25
_RETRY_SECONDS = 5


class DockerRuntime:
    name, local, mounts_images, root_stand_in = "docker", True, False, ROOT_STAND_IN
    enforces = frozenset(("image", *LAID_OUT, *CGROUP_LIMITS))

    def __init__(self, home: Path, installation: str, setup: HostSetup) -> None:
        self._settings = setup.docker or DockerSettings()
        virtualized = [Isolation.VIRTUALIZED] if self._settings.virtualized_runtime else []
        self.isolations: tuple[Isolation, ...] = (Isolation.CONTAINER, *virtualized)
        self._home = home
        self._installation = installation
        self._root = home / self.name / installation
        self._label = f"{_INSTALLATION_LABEL}={installation}"
        self._engine = Engine(self._settings)
        self._deaths = Deaths(self._engine, self._label)
        self._launcher = Launcher(self._engine, setup, self._settings)

    def objections(self, policy: Policy) -> dict[str, str]:
        problems = limits_out_of_range(policy) | guest_objections(policy)
        for attribute in ("read_only", "read_write", "denied"):
            for path in getattr(policy, attribute) or ():
                if path == "/tmp" or any(
                    overlap(path, each) for each in ("/proc", "/dev", AGENT_CODE, BUNDLE)
                ):
                    problems[attribute] = f"the sandbox has a {path} of its own, which it needs"
        if policy.staged and policy.workspace_path == WorkspacePath.HOST:
            problems["workspace_path"] = "the engine can't mount a staged workspace at two paths"
        if policy.staged and policy.home == Home.USER:
            problems["home"] = "the engine can't mount a staged workspace at two paths"
        if policy.network == NetworkMode.OPEN and not self._settings.network:
            problems["network"] = "an open network needs docker.network in the master's config"
        return problems

    def describe(self, isolation: Isolation) -> Description:
        if isolation == Isolation.VIRTUALIZED:
            return Description(
                f"a container on {self._settings.virtualized_runtime}, with its own kernel", ON_STOP
            )
        return Description("a container with a seccomp filter, on the host's kernel", ON_STOP)

    async def problem(self) -> str | None:
        try:
            await self._engine.call(lambda api: api.ping())
        except Refusal as refusal:
            return str(refusal)
        return None

    async def provision(self, sandbox_id: str) -> None:
        make_run_folder(self._folder(sandbox_id).path)

    async def start(self, spec: SandboxSpec) -> str:
        # One that an interrupted start left was never checked, so it is not taken over.
        await self.stop(spec.id)
        try:
            await self._launcher.launch(spec, _name(spec.id), self._labels(spec.id), self._folder(spec.id))
            async with asyncio.timeout(_READY_SECONDS):
                return await self._ready(spec.id)
        except OSError as error:
            raise Refusal(
                failure_reason(error, Reason.LAUNCH_FAILED),
                str(error) or "the sandbox agent did not become ready",
            ) from error

    async def stop(self, sandbox_id: str) -> None:
        try:
            await self._engine.call(lambda api: api.remove_container(_name(sandbox_id), v=True, force=True))
        except Rejected as error:
            if not error.missing:
                raise
        folder = self._folder(sandbox_id)
        await self._launcher.remove_overlay_work(_name(sandbox_id), self._labels(sandbox_id), folder)
        folder.clear()

    async def deprovision(self, sandbox_id: str) -> None:
        await self.stop(sandbox_id)
        with contextlib.suppress(FileNotFoundError):
            self._folder(sandbox_id).path.rmdir()

    async def inspect(self, sandbox_id: str) -> Running | NotRunning:
        try:
            found = await self._engine.call(lambda api: api.inspect_container(_name(sandbox_id)))
            if found["State"]["Running"]:
                networks = found["NetworkSettings"]["Networks"].values()
                if ip := next((each["IPAddress"] for each in networks if each["IPAddress"]), None):
                    return Running(f"{ip}:{AGENT_PORT}")
                return Running(socket_address(self._home, self._folder(sandbox_id).socket))
        except Rejected as error:
            if error.missing:
                return NotRunning("its container is gone")
            raise
        state, log = found["State"], b""
        with contextlib.suppress(Rejected):
            log = await self._engine.call(lambda api: api.logs(found["Id"], stdout=False, tail=1))
        reason = "it ran out of memory" if state["OOMKilled"] else how_it_ended(state["ExitCode"])
        return NotRunning(": ".join(filter(None, (reason, last_words(log)))))

    async def wait(self, sandbox_id: str) -> None:
        while True:
            may_have_ended = self._deaths.hint(_name(sandbox_id))
            try:
                if isinstance(await self.inspect(sandbox_id), NotRunning):
                    return
                await may_have_ended.wait()
            except Refusal:
                await wait_at_most(_RETRY_SECONDS, may_have_ended.wait())

    async def list_ids(self) -> set[str]:
        if not self._root.exists():
            return set()  # It has never made a container, so the engine need not even be there.
        found = await self._engine.call(lambda api: api.containers(all=True, filters={"label": self._label}))
        return {each["Labels"][_SANDBOX_LABEL] for each in found} | {
            each.name for each in self._root.iterdir()
        }

    def _labels(self, sandbox_id: str) -> dict[str, str]:
        return {_INSTALLATION_LABEL: self._installation, _SANDBOX_LABEL: sandbox_id}

    def _folder(self, sandbox_id: str) -> RunFolder:
        return RunFolder(self._root / sandbox_id)

    async def _ready(self, sandbox_id: str) -> str:
        while isinstance(observed := await self.inspect(sandbox_id), Running):
            for _ in range(_POLLS_FOR_AN_INSPECTION):
                if await answers(observed.address):
                    return observed.address
                await asyncio.sleep(_POLL_SECONDS)
        raise Refusal(Reason.LAUNCH_FAILED, observed.reason)


def _name(sandbox_id: str) -> str:
    return f"sandward-{sandbox_id}"
