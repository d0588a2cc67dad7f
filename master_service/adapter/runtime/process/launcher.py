"""Starts one agent in a sandbox that bubblewrap builds, and waits until it is ready. Blocks."""

import contextlib
import json
import logging
import os
import select
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

from master_service.adapter.host import handle, kernel
from master_service.adapter.host.trees import BUBBLEWRAP_ATTEMPTS, may_have_lost_a_mount
from master_service.adapter.runtime.agent_code import agent_code, bundled_code
from master_service.adapter.runtime.layout import Bind, Layout, plan_layout
from master_service.adapter.runtime.limits import scratch_sizes
from master_service.adapter.runtime.process import cgroups
from master_service.adapter.runtime.process.bubblewrap import Arguments, privileged_proc_files
from master_service.adapter.runtime.process.id_maps import map_all_ids, shown_owner
from master_service.adapter.runtime.process.kept_code import kept_code
from master_service.adapter.runtime.process.parent import agents_parent
from master_service.adapter.runtime.process.run_folder import RunFolder
from master_service.adapter.runtime.process.system import add_public_config, beside_copies, system_layout
from master_service.adapter.runtime.setup import HostSetup
from master_service.adapter.runtime.swap_watch import unswapped
from master_service.domain.policy import NetworkMode, Policy
from master_service.usecase.ports.runtime import HostMounts, RootMount, SandboxSpec
from sandward.wire.boot import AGENT_CODE, PASSED_FD, READY_LINE, Boot, bundled
from sandward.wire.errors import Reason, Refusal

_READY_SECONDS, _EXIT_SECONDS = 60, 2
_FORK_FAILURES_BEFORE_GIVING_UP = 3
# /tmp and /dev/shm may take nearly all of a memory limit.
_LIMITED_SCRATCH_BYTES = 2**20

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Child:
    """The process to reap: a forked agent, or the bubblewrap that exits with its agent's status."""

    pid: int
    # Held open for as long as a tethered sandbox lives.
    stdin: IO[bytes]
    bubblewrap: "subprocess.Popen[bytes] | None" = None

    def reap(self) -> int | None:
        """Blocks until it has ended. Gives the status as a shell would."""
        self.stdin.close()
        if self.bubblewrap:
            return _ended(self.bubblewrap)
        with contextlib.suppress(ChildProcessError):
            code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            return code if code >= 0 else 128 - code
        return None


class Launcher:
    def __init__(self, setup: HostSetup, tether: int | None) -> None:
        self._setup = setup
        # Ends the sandbox when this process does. The descriptor stays open for as long as the sandbox.
        self._tether = tether
        self._forks_left = _FORK_FAILURES_BEFORE_GIVING_UP if setup.fork_agents else 0

    def launch(self, spec: SandboxSpec, folder: RunFolder) -> Child:
        mounts = spec.mounts
        assert isinstance(mounts, HostMounts)
        policy, code, owner = spec.plan.policy, agent_code(), mounts.owner
        if root := mounts.root:
            from master_service.adapter.runtime.bundle import kept_bundle
            from master_service.adapter.runtime.process import image_root

            bundle = kept_bundle(self._setup.home, folder.path)
            code = agents_parent(for_images=True).code = bundled_code(str(bundle))
            agents_parent(for_images=True).for_many = agents_parent().for_many
        elif not self._tether:
            code = agents_parent().code = kept_code(folder.path)
        if os.geteuid() == 0:
            os.chown(folder.path, *owner)
        layout = image_root.image_layout(spec.plan, root) if root else system_layout(spec.plan)
        plan_layout(layout, spec, mounts, self._setup, code.host_paths)
        lowers = [each.source for each in layout.binds.values() if each.upper]
        if lowers:
            from master_service.adapter.runtime.overlay import prepare_overlays  # Seldom needed.

            prepare_overlays(layout, folder.overlay_work)
        if self._setup.cache and not root:
            add_public_config(layout, self._setup.cache)
        layout.binds.update({inside: Bind(source) for inside, source in code.mounts.items()})
        memory_events = cgroups.make(f"sandward-{spec.id}", policy, folder.cgroups, layout)
        boot = Boot(
            spec.control_token_hash,
            None,
            self._setup.agent,
            policy.memory,
            policy.processes,
            spec.plan.working_directory,
        )
        scratch = scratch_sizes(policy, self._setup.tmp_bytes)
        for each in () if root and root.upper else beside_copies(mounts.layers, layout):
            scratch[each] = _LIMITED_SCRATCH_BYTES if policy.memory else scratch["/tmp"]
        if root:
            image_root.prepare(layout, policy, mounts, folder, scratch)
            boot = replace(
                boot,
                image_environment=dict(root.environment),
                user=root.user,
                writable_root_time=root.time if root.upper else 0,
            )
        launch = _Launch(policy, layout, folder, owner, scratch, boot, root)

        with contextlib.ExitStack() as stack:
            if lowers:
                stack.enter_context(unswapped(lowers))
            opened = {
                "socket_folder_fd": os.open(folder.path, os.O_PATH),
                "tether_fd": self._tether and os.dup(self._tether),
                "proc_fd": memory_events and os.open("/proc", os.O_PATH),
                "memory_events_fd": memory_events and os.open(memory_events, os.O_RDONLY),
                "sysctl_fd": None if policy.network == NetworkMode.OPEN else os.open("/proc/sys", os.O_PATH),
            }
            descriptors = {name: fd for name, fd in opened.items() if fd}
            for fd in descriptors.values():
                stack.callback(os.close, fd)
            if root:  # A cold agent's loader would look at the image's files while it had capabilities.
                return launch.start(descriptors, forked=True)
            if not self._forks_left:
                return launch.start(descriptors, forked=False)
            try:
                child = launch.start(descriptors, forked=True)
                self._forks_left = _FORK_FAILURES_BEFORE_GIVING_UP
            except (Refusal, OSError) as error:
                child = launch.start(descriptors, forked=False)
                logger.warning("a sandbox agent could not be forked, and was started cold: %s", error)
                self._forks_left = max(self._forks_left - 1, 0)
            return child


@dataclass(frozen=True)
class _Launch:
    policy: Policy
    layout: Layout
    folder: RunFolder
    owner: tuple[int, int]
    scratch_sizes: Mapping[str, int]
    boot: Boot
    root: RootMount | None

    @property
    def shown_owner(self) -> tuple[int, int]:
        if self.root:
            return self.root.agents_user.uid, self.root.agents_user.gid
        return shown_owner(self.owner) if os.geteuid() == 0 else self.owner

    def start(self, descriptors: Mapping[str, int], *, forked: bool) -> Child:
        attempt = self._forked if forked else self._cold
        for _ in range(BUBBLEWRAP_ATTEMPTS - 1):
            try:
                return attempt(descriptors)
            except (Refusal, OSError):
                if not (self.folder.log.exists() and may_have_lost_a_mount(self.folder.log.read_bytes())):
                    raise
        return attempt(descriptors)

    def _cold(self, descriptors: Mapping[str, int]) -> Child:
        code = agent_code()
        argv = [*code.argv, "sandward-agent"]
        with self._bubblewrap(argv, privileged_proc_files(), [*descriptors.values()]) as (process, pid):
            assert process.stdin and process.stdout
            self._adopt(pid)
            self._boot(process.stdin, process.stdout, descriptors)
        return Child(process.pid, process.stdin, process)

    def _forked(self, descriptors: Mapping[str, int]) -> Child:
        """bubblewrap runs only `cat`, which holds the namespaces until the agent is in them."""
        cat = bundled(AGENT_CODE, "cat") if self.root else ["/bin/cat"]
        parent = agents_parent(for_images=True) if self.root else agents_parent()
        with self._bubblewrap(cat, (), ()) as (holder, holder_pid), contextlib.ExitStack() as stack:
            assert holder.stdin and holder.stdout
            holder.stdin.write(READY_LINE)
            (stdin_end, stdin), (stdout, stdout_end) = _pipe(), _pipe()
            stack.enter_context(stdout)
            with stdin_end, stdout_end, self.folder.log.open("ab") as log:
                own = [stdin_end.fileno(), stdout_end.fileno(), log.fileno(), *descriptors.values()]
                own.append(holder.stdin.fileno())  # The agent closes it once it is inside, which ends `cat`.
                share_network = self.policy.network == NetworkMode.OPEN
                pid = parent.fork(holder_pid, own, privileged_proc_files(), share_network=share_network)
            child = Child(pid, stdin)
            holder.stdin.close()
            try:
                self._adopt(pid)
                self._await_ready(holder.stdout)
                self._boot(stdin, stdout, {name: PASSED_FD + n for n, name in enumerate(descriptors)})
            except BaseException:
                os.kill(child.pid, signal.SIGKILL)
                child.reap()
                raise
        _ended(holder)
        return child

    @contextlib.contextmanager
    def _bubblewrap(
        self, argv: Sequence[str], masked: Sequence[str], passed: Sequence[int]
    ) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
        """Gives it, and the id of its PID 1. If the body fails, both are ended."""
        if (program := shutil.which("bwrap")) is None:
            raise Refusal(Reason.LAUNCH_FAILED, "bubblewrap is not installed; `sandward doctor` says how")
        self.folder.socket.unlink(missing_ok=True)
        as_root, (info, info_end), (unblock_end, unblock) = os.geteuid() == 0, _pipe(), _pipe()
        with info, unblock:
            with info_end, unblock_end, contextlib.ExitStack() as theirs:
                arguments = Arguments(program, self.folder, theirs)
                arguments.add("--info-fd", str(info_end.fileno()))
                arguments.add("--userns-block-fd" if as_root else "--block-fd", str(unblock_end.fileno()))
                arguments.isolate(share_network=self.policy.network == NetworkMode.OPEN, as_root=as_root)
                if self.root:
                    uid, gid = map(str, self.shown_owner)
                    arguments.add(*() if as_root else ("--uid", uid, "--gid", gid))
                    arguments.mount_root(self.root)
                arguments.mount_proc(masked)
                arguments.mount(self.layout, self.scratch_sizes, *self.shown_owner)
                # With a locale, the C library would read the image's.
                for name, value in () if self.root else agent_code().environment.items():
                    arguments.add("--setenv", name, value)
                command = arguments.command(argv)
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=theirs.enter_context(self.folder.log.open("wb")),
                    bufsize=0,
                    cwd="/",
                    env={},
                    pass_fds=[*arguments.fds, *passed, info_end.fileno(), unblock_end.fileno()],
                    start_new_session=True,
                )
            assert process.stdin and process.stdout
            try:
                pid = json.loads(_read_to_end(info))["child-pid"]
                if as_root:
                    map_all_ids(pid, self.owner, self.shown_owner)
                unblock.write(b"\n")
                yield process, pid
            except BaseException as error:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                process.stdin.close()
                if isinstance(error, ValueError | BrokenPipeError | FileNotFoundError | ProcessLookupError):
                    raise self._failure() from None  # It has failed, and its log says why.
                raise
            finally:
                process.stdout.close()

    def _adopt(self, pid: int) -> None:
        """Call before the agent gets its boot line, without which it exits: so none is ever lost."""
        handle.record(self.folder.handle, pid)
        cgroups.attach(self.folder.cgroups, pid)

    def _boot(self, stdin: IO[bytes], stdout: IO[bytes], descriptors: Mapping[str, Any]) -> None:
        owner = self.shown_owner if os.geteuid() == 0 else None
        stdin.write(replace(self.boot, owner=owner, **descriptors).to_line())
        if "tether_fd" not in descriptors:
            stdin.close()
        self._await_ready(stdout)

    def _await_ready(self, stdout: IO[bytes]) -> None:
        if not _has_input(stdout) or stdout.read(len(READY_LINE)) != READY_LINE:
            raise self._failure()

    def _failure(self) -> Refusal:
        return Refusal(
            Reason.LAUNCH_FAILED, self.folder.last_words() or "the sandbox agent did not become ready"
        )


def _has_input(pipe: IO[bytes], seconds: float = _READY_SECONDS) -> bool:
    ready = select.poll()
    ready.register(pipe, select.POLLIN)
    return bool(ready.poll(seconds * 1000))


def _read_to_end(pipe: IO[bytes]) -> bytes:
    """Or as much as has come, once its writer has been silent for too long."""
    content = b""
    while _has_input(pipe) and (more := pipe.read(4096)):
        content += more
    return content


def _ended(bubblewrap: "subprocess.Popen[bytes]") -> int:
    """For one whose command is ending. If it has been stopped, it would never follow."""
    if bubblewrap.poll() is None:
        # Popen.wait would poll for a timeout, and so slow every launch.
        pidfd = kernel.pidfd_open(bubblewrap.pid)
        with open(pidfd, "rb", 0) as ending:
            if not _has_input(ending, _EXIT_SECONDS):
                os.killpg(bubblewrap.pid, signal.SIGKILL)
    return bubblewrap.wait()


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return open(reading, "rb", 0), open(writing, "wb", 0)
