"""The Runtime port on bubblewrap. A sandbox's label is its folder: run/INSTALLATION/SANDBOX."""

import asyncio
import contextlib
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

from master_service.adapter.runtime.endings import how_it_ended
from master_service.adapter.runtime.limits import limits_out_of_range
from master_service.adapter.runtime.process import cgroups, handle
from master_service.adapter.runtime.process.launcher import Launcher, RunFolder
from master_service.adapter.runtime.setup import HostSetup
from master_service.adapter.runtime.storage import ChatStorage
from master_service.adapter.sockets import socket_address
from master_service.domain.paths import AGENT_CODE, overlap
from master_service.domain.policy import Isolation, NetworkMode, Policy
from master_service.usecase.ports import NotRunning, Running, SandboxSpec
from sandward.wire.errors import Reason, Refusal

_STOP_SECONDS = 30
_ESSENTIAL_FOLDERS = ("/tmp", "/usr", "/usr/bin", "/usr/lib", "/bin", "/lib", "/lib64")


class ProcessRuntime:
    name = "process"
    isolations: tuple[Isolation, ...] = (Isolation.PROCESS,)

    def __init__(self, home: Path, installation: str, setup: HostSetup, tether: int | None = None) -> None:
        self._home = home
        self._root = home / "run" / installation
        self._launcher = Launcher(setup, tether)
        # The bubblewrap processes that are this master's children, and so its to reap.
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def unenforceable(self, policy: Policy) -> dict[str, str]:
        problems = limits_out_of_range(policy)
        for limit, controller in cgroups.CONTROLLERS.items():
            if getattr(policy, limit) and not cgroups.find_parent(controller):
                problems[limit] = f"the master may make no {controller} cgroup here; see docs/deployment.md"
        for path in policy.denied or ():
            if path in _ESSENTIAL_FOLDERS or any(
                overlap(path, each) for each in ("/proc", "/dev", AGENT_CODE)
            ):
                problems["denied"] = f"the sandbox has a {path} of its own, which it needs"
        if policy.image:
            problems["image"] = "it runs the host's own tools, not an image"
        if policy.staged:
            problems["staged"] = "it does not stage a workspace"
        if policy.network == NetworkMode.ALLOWLIST:
            problems["network"] = "its network is none or open"
        return problems

    async def provision(self, spec: SandboxSpec) -> None:
        self._storage(spec).prepare(self._folder(spec.id).path)

    async def start(self, spec: SandboxSpec) -> str:
        if isinstance(observed := await self.inspect(spec.id), Running):
            return observed.address
        folder = self._folder(spec.id)
        try:
            child = await asyncio.to_thread(self._launcher.launch, spec, self._storage(spec), folder)
        except OSError as error:
            raise Refusal(Reason.LAUNCH_FAILED, str(error)) from error
        self._children[spec.id] = child
        return socket_address(self._home, folder.socket)

    async def stop(self, sandbox_id: str) -> None:
        folder = self._folder(sandbox_id)
        if (pidfd := handle.open_pidfd(folder.handle)) is not None:
            # When PID 1 ends, the kernel ends every other process of its namespace.
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            try:
                await asyncio.wait_for(_exit_of(pidfd), _STOP_SECONDS)
            except TimeoutError:
                raise Refusal(
                    Reason.BACKEND_UNAVAILABLE, "the sandbox's processes have not ended yet"
                ) from None
        await self._reap(sandbox_id)
        try:
            cgroups.remove(folder.cgroups)
        except OSError as error:
            raise Refusal(Reason.BACKEND_UNAVAILABLE, f"its cgroup can't be removed yet: {error}") from None
        folder.handle.unlink(missing_ok=True)
        folder.socket.unlink(missing_ok=True)

    async def deprovision(self, sandbox_id: str) -> None:
        await self.stop(sandbox_id)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._folder(sandbox_id).path)

    async def inspect(self, sandbox_id: str) -> Running | NotRunning:
        folder = self._folder(sandbox_id)
        if (pidfd := handle.open_pidfd(folder.handle)) is not None:
            ended = select.poll()
            ended.register(pidfd, select.POLLIN)
            running = not ended.poll(0)
            os.close(pidfd)
            if running:
                return Running(socket_address(self._home, folder.socket))
        reason = how_it_ended(await self._reap(sandbox_id))
        return NotRunning(": ".join(filter(None, (reason, folder.last_words()))))

    async def wait(self, sandbox_id: str) -> None:
        if (pidfd := handle.open_pidfd(self._folder(sandbox_id).handle)) is not None:
            await _exit_of(pidfd)

    async def list_ids(self) -> set[str]:
        return {folder.name for folder in self._root.glob("*")}

    def _folder(self, sandbox_id: str) -> RunFolder:
        return RunFolder(self._root / sandbox_id)

    def _storage(self, spec: SandboxSpec) -> ChatStorage:
        return ChatStorage.of(self._home, spec.storage_id)

    async def _reap(self, sandbox_id: str) -> int | None:
        """bubblewrap exits with its agent's status, just after it."""
        child = self._children.pop(sandbox_id, None)
        if child is None:
            return None
        if child.stdin:
            child.stdin.close()
        if child.poll() is None:
            await _exit_of(os.pidfd_open(child.pid))
        return child.wait()


async def _exit_of(pidfd: int) -> None:
    """Closes the descriptor."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pidfd, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)
