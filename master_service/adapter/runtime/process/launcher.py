"""Starts one agent under bubblewrap, and waits until it is ready. Blocks."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from master_service.adapter.runtime.endings import LAST_WORDS_BYTES, last_words
from master_service.adapter.runtime.layout import Bind, plan_layout
from master_service.adapter.runtime.limits import scratch_sizes
from master_service.adapter.runtime.process import cgroups, handle
from master_service.adapter.runtime.process.agent_code import agent_code
from master_service.adapter.runtime.process.bubblewrap import Arguments
from master_service.adapter.runtime.process.system import system_layout
from master_service.adapter.runtime.setup import HostSetup
from master_service.adapter.runtime.storage import ChatStorage, workload_owner
from master_service.adapter.runtime.swap_watch import unswapped
from master_service.adapter.staging.preparing import prepare_stage
from master_service.domain.policy import NetworkMode, Policy, policy_refusal
from master_service.usecase.ports import SandboxSpec
from sandward.wire.boot import READY_LINE, SOCKET_NAME, WORKSPACE, Boot
from sandward.wire.errors import Reason, Refusal

_READY_SECONDS = 60


@dataclass(frozen=True)
class RunFolder:
    """What the backend keeps of one sandbox. The workload can't see it."""

    path: Path

    @property
    def socket(self) -> Path:
        return self.path / SOCKET_NAME

    @property
    def handle(self) -> Path:
        return self.path / "process"

    @property
    def cgroups(self) -> Path:
        return self.path / "cgroups"

    @property
    def overlay_work(self) -> Path:
        return self.path / "work"

    @property
    def log(self) -> Path:
        return self.path / "agent.log"

    def last_words(self) -> str:
        with contextlib.suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - LAST_WORDS_BYTES))
            return last_words(log.read(LAST_WORDS_BYTES))
        return ""


@dataclass(frozen=True)
class Launcher:
    setup: HostSetup
    # Ends the sandbox when this process does. The descriptor stays open for as long as the sandbox.
    tether: int | None = None

    def launch(
        self, spec: SandboxSpec, storage: ChatStorage, folder: RunFolder, egress: str | None
    ) -> "subprocess.Popen[bytes]":
        bubblewrap = shutil.which("bwrap")
        if bubblewrap is None:
            raise Refusal(Reason.LAUNCH_FAILED, "bubblewrap is not installed; `sandward doctor` says how")
        policy, as_root = spec.plan.policy, os.geteuid() == 0
        uid, gid = workload_owner(spec.plan)
        if as_root:
            storage.give_to(uid, gid)
            os.chown(folder.path, uid, gid)
        folder.socket.unlink(missing_ok=True)
        code = agent_code()
        layout = plan_layout(system_layout(policy), spec.plan, storage, self.setup, code.host_paths, egress)
        if policy.staged:
            prepare_stage(storage, spec.plan, layout, folder.overlay_work, uid, gid)
        layout.binds.update({inside: Bind(source) for inside, source in code.mounts.items()})
        memory_events = _make_cgroups(spec.id, policy, folder)

        with contextlib.ExitStack() as ours:
            if policy.staged:
                ours.enter_context(unswapped([layout.binds[WORKSPACE].source]))
            info_fd, info_end = os.pipe()
            info = ours.enter_context(open(info_fd, "rb"))
            unblock_end, unblock_fd = os.pipe()
            unblock = ours.enter_context(open(unblock_fd, "wb", buffering=0))
            with contextlib.ExitStack() as theirs:
                arguments = Arguments(theirs)
                arguments.add("--info-fd", arguments.passed(info_end))
                arguments.add("--userns-block-fd" if as_root else "--block-fd", arguments.passed(unblock_end))
                arguments.isolate(share_network=policy.network == NetworkMode.OPEN, as_root=as_root)
                arguments.mount(
                    layout, scratch_sizes(policy, self.setup.tmp_bytes), uid, gid, str(folder.overlay_work)
                )
                for name, value in code.environment.items():
                    arguments.add("--setenv", name, value)
                descriptors = {
                    "socket_folder_fd": os.open(folder.path, os.O_PATH),
                    "tether_fd": self.tether and os.dup(self.tether),
                    "proc_fd": memory_events and os.open("/proc", os.O_PATH),
                    "memory_events_fd": memory_events and os.open(memory_events, os.O_RDONLY),
                }
                passed: dict[str, Any] = {
                    name: int(arguments.passed(fd)) for name, fd in descriptors.items() if fd
                }
                packed = arguments.data(b"".join(os.fsencode(word) + b"\0" for word in arguments.words))
                process = subprocess.Popen(
                    [bubblewrap, "--args", packed, "--", *code.argv, f"sandward-agent-{spec.id}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=theirs.enter_context(folder.log.open("wb")),
                    bufsize=0,
                    cwd="/",
                    env={},
                    pass_fds=arguments.fds,
                    start_new_session=True,
                )
            owner = (uid, gid) if as_root else None
            boot = Boot(
                spec.control_token_hash, owner, self.setup.agent, policy.memory, policy.processes, **passed
            )
            if not _boot(process, info, unblock, boot, folder):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise Refusal(Reason.LAUNCH_FAILED, folder.last_words() or "the agent did not become ready")
        return process


def _make_cgroups(sandbox_id: str, policy: Policy, folder: RunFolder) -> Path | None:
    parents = {}
    for limit, controller in cgroups.CONTROLLERS.items():
        if getattr(policy, limit):
            if (parent := cgroups.find_parent(controller)) is None:
                raise policy_refusal(limit, "the master's cgroup has changed", Reason.POLICY_UNENFORCEABLE)
            parents[limit] = parent
    return cgroups.make(f"sandward-{sandbox_id}", policy, parents, folder.cgroups) if parents else None


def _boot(
    process: "subprocess.Popen[bytes]", info: IO[bytes], unblock: IO[bytes], boot: Boot, folder: RunFolder
) -> bool:
    assert process.stdin and process.stdout
    with contextlib.ExitStack() as pipes:
        pipes.enter_context(process.stdout)
        if boot.tether_fd is None:
            pipes.enter_context(process.stdin)
        try:
            pid = json.loads(info.read())["child-pid"]
            # Recorded before the agent gets its boot line, without which it exits: so none is ever lost.
            handle.record(folder.handle, pid)
            cgroups.attach(folder.cgroups, pid)
            if boot.owner:
                _map_all_ids(pid)
            unblock.write(b"\n")
            process.stdin.write(boot.to_line())
        except (ValueError, BrokenPipeError, FileNotFoundError, ProcessLookupError):
            return False  # bubblewrap has failed, and its log says why.
        ready = select.poll()
        ready.register(process.stdout, select.POLLIN)
        return bool(ready.poll(_READY_SECONDS * 1000)) and process.stdout.readline() == READY_LINE


def _map_all_ids(pid: int) -> None:
    """Left alone, bubblewrap maps only root, and the agent could become no other user."""
    for name in ("uid_map", "gid_map"):
        ranges = (line.split() for line in Path(f"/proc/self/{name}").read_text().splitlines())
        Path(f"/proc/{pid}/{name}").write_text("".join(f"{first} {first} {n}\n" for first, _, n in ranges))
