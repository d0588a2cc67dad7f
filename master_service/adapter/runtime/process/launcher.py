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
from typing import IO

from master_service.adapter.runtime.process import handle
from master_service.adapter.runtime.process.agent_code import agent_code
from master_service.adapter.runtime.process.bubblewrap import Arguments
from master_service.adapter.runtime.process.layout import plan_layout
from master_service.adapter.runtime.setup import HostSetup
from master_service.adapter.runtime.storage import ChatStorage
from master_service.domain.policy import NetworkMode
from master_service.usecase.ports import SandboxSpec
from sandward.wire.boot import READY_LINE, SOCKET_NAME, Boot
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
    def log(self) -> Path:
        return self.path / "agent.log"

    def last_words(self) -> str:
        with contextlib.suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 500))
            line = log.read(500).decode(errors="replace").strip().rpartition("\n")[2]
            return "".join(filter(str.isprintable, line))
        return ""


@dataclass(frozen=True)
class Launcher:
    setup: HostSetup
    # Ends the sandbox when this process does. The descriptor stays open for as long as the sandbox.
    tether: int | None = None

    def launch(self, spec: SandboxSpec, storage: ChatStorage, folder: RunFolder) -> "subprocess.Popen[bytes]":
        bubblewrap = shutil.which("bwrap")
        if bubblewrap is None:
            raise Refusal(Reason.LAUNCH_FAILED, "bubblewrap is not installed; `sandward doctor` says how")
        workspace = spec.plan.workspace or str(storage.workspace)
        as_root = os.geteuid() == 0
        uid, gid = os.geteuid(), os.getegid()
        if as_root:
            # Without capabilities, only the folder's owner can work in it.
            status = os.stat(workspace)
            uid, gid = status.st_uid, status.st_gid
            storage.give_home_to(uid, gid)
            os.chown(folder.path, uid, gid)
        folder.socket.unlink(missing_ok=True)
        code = agent_code()

        with contextlib.ExitStack() as ours:
            info_fd, info_end = os.pipe()
            info = ours.enter_context(open(info_fd, "rb"))
            unblock_end, unblock_fd = os.pipe()
            unblock = ours.enter_context(open(unblock_fd, "wb", buffering=0))
            with contextlib.ExitStack() as theirs:
                arguments = Arguments(theirs)
                arguments.add("--info-fd", arguments.passed(info_end))
                arguments.add("--userns-block-fd" if as_root else "--block-fd", arguments.passed(unblock_end))
                arguments.isolate(share_network=spec.plan.policy.network == NetworkMode.OPEN, as_root=as_root)
                arguments.mount(
                    plan_layout(spec.plan, workspace, str(storage.home), self.setup, code), uid, gid
                )
                for name, value in code.environment.items():
                    arguments.add("--setenv", name, value)
                tether_fd = None if self.tether is None else int(arguments.passed(os.dup(self.tether)))
                socket_folder_fd = int(arguments.passed(os.open(folder.path, os.O_PATH)))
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
            boot = Boot(spec.control_token_hash, socket_folder_fd, owner, tether_fd, self.setup.agent)
            if not _boot(process, info, unblock, boot, folder):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise Refusal(Reason.LAUNCH_FAILED, folder.last_words() or "the agent did not become ready")
        return process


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
