"""The Runtime port on bubblewrap. A sandbox's label is its folder: run/INSTALLATION/SANDBOX."""

import contextlib
import os
import shutil
from pathlib import Path

from master_service.adapter.host import handle
from master_service.adapter.host.sockets import socket_address
from master_service.adapter.host.state_folder import make_run_folder
from master_service.adapter.host.trees import remove_tree
from master_service.adapter.runtime.endings import ON_STOP, how_it_ended
from master_service.adapter.runtime.kept_copies import PIN
from master_service.adapter.runtime.layout import LAID_OUT
from master_service.adapter.runtime.limits import CGROUP_LIMITS, limits_out_of_range
from master_service.adapter.runtime.process import cgroups
from master_service.adapter.runtime.process.bubblewrap import launch_problem, overlay_problem
from master_service.adapter.runtime.process.launcher import Child, Launcher
from master_service.adapter.runtime.process.run_folder import RunFolder
from master_service.adapter.runtime.setup import HostSetup
from master_service.domain.paths import ESSENTIAL_FOLDERS, overlap
from master_service.domain.policy import Isolation, Policy
from master_service.usecase.background import Threads
from master_service.usecase.ports.runtime import Description, NotRunning, Running, SandboxSpec
from sandward.wire.boot import AGENT_CODE
from sandward.wire.errors import Reason, Refusal, failure_reason

# Only a file system that hangs takes this long. A late launch is ended by the next stop or start.
_LAUNCH_SECONDS = 300
_AT_ONCE = (os.cpu_count() or 1) + 4


class ProcessRuntime:
    name, local, mounts_images, root_stand_in = "process", True, True, 0
    enforces = frozenset(("copy_on_write", "image", "writable_root", *LAID_OUT, *CGROUP_LIMITS))
    isolations: tuple[Isolation, ...] = (Isolation.PROCESS,)

    def __init__(self, home: Path, installation: str, setup: HostSetup, tether: int | None = None) -> None:
        self._home = home
        self._root = home / "run" / installation
        self._launcher = Launcher(setup, tether)
        self._launches, self._cleaning = Threads("launches", _AT_ONCE), Threads("cleaning", _AT_ONCE)
        self._children: dict[str, Child] = {}

    def objections(self, policy: Policy) -> dict[str, str]:
        problems = limits_out_of_range(policy) | cgroups.objections(policy)
        for path in policy.denied or ():
            if path in ESSENTIAL_FOLDERS or any(
                overlap(path, each) for each in ("/proc", "/dev", AGENT_CODE)
            ):
                problems["denied"] = f"the sandbox has a {path} of its own, which it needs"
        if policy.writable_root and not policy.image:
            problems["writable_root"] = "it is a layer over an image, and the policy names none"
        for attribute in ("staged", "copy_on_write", "image"):
            if getattr(policy, attribute) and (problem := overlay_problem()):
                problems[attribute] = problem
        return problems

    def describe(self, isolation: Isolation) -> Description:
        return Description("Linux namespaces and a seccomp filter, on the host's kernel", ON_STOP)

    async def problem(self) -> str | None:
        return await self._launches.run(launch_problem)

    async def provision(self, sandbox_id: str) -> None:
        make_run_folder(self._folder(sandbox_id).path)

    async def start(self, spec: SandboxSpec) -> str:
        if (folder := self._folder(spec.id)).handle.exists():
            await self.stop(spec.id)  # One that no record knew of may hold other leases, and other mounts.
        try:
            child = await self._launches.run(self._launcher.launch, spec, folder, seconds=_LAUNCH_SECONDS)
        except OSError as error:
            raise Refusal(failure_reason(error, Reason.LAUNCH_FAILED), str(error)) from error
        self._children[spec.id] = child
        return socket_address(self._home, folder.socket)

    async def stop(self, sandbox_id: str) -> None:
        folder = self._folder(sandbox_id)
        # When PID 1 ends, the kernel ends every other process of its namespace.
        await handle.kill(folder.handle)
        await self._reap(sandbox_id)
        try:
            cgroups.remove(folder.cgroups)
        except OSError as error:
            raise Refusal(Reason.BACKEND_UNAVAILABLE, f"its cgroup can't be removed yet: {error}") from None
        folder.handle.unlink(missing_ok=True)
        folder.socket.unlink(missing_ok=True)
        (folder.path / PIN).unlink(missing_ok=True)
        if folder.overlay_work.exists():
            await self._cleaning.run(remove_tree, folder.overlay_work)

    async def deprovision(self, sandbox_id: str) -> None:
        await self.stop(sandbox_id)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._folder(sandbox_id).path)

    async def inspect(self, sandbox_id: str) -> Running | NotRunning:
        folder = self._folder(sandbox_id)
        if handle.is_running(folder.handle):
            return Running(socket_address(self._home, folder.socket))
        reason = how_it_ended(await self._reap(sandbox_id))
        return NotRunning(": ".join(filter(None, (reason, folder.last_words()))))

    async def wait(self, sandbox_id: str) -> None:
        if (pidfd := handle.open_pidfd(self._folder(sandbox_id).handle)) is not None:
            await handle.exit_of(pidfd)

    async def list_ids(self) -> set[str]:
        return {folder.name for folder in self._root.glob("*")}

    def _folder(self, sandbox_id: str) -> RunFolder:
        return RunFolder(self._root / sandbox_id)

    async def _reap(self, sandbox_id: str) -> int | None:
        child = self._children.pop(sandbox_id, None)
        return await self._launches.run(child.reap) if child else None
