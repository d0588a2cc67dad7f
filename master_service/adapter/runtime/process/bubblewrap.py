"""bubblewrap's arguments for one sandbox."""

import contextlib
import functools
import os
import shutil
import stat
from collections.abc import Iterable, Mapping

from master_service.adapter.host import kernel
from master_service.adapter.host.paths import open_exactly
from master_service.adapter.host.trees import run_tool
from master_service.adapter.runtime.layout import HOSTNAME, Layout, file_mask, identity_files
from master_service.adapter.runtime.process.run_folder import RunFolder
from master_service.adapter.runtime.resolver import resolver_files

_PROBE_SECONDS = 10
_NAME_FILES = {
    "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


class Arguments:
    """Arguments, and the descriptors that they name, which stay open until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.words: list[str] = []
        self.fds: list[int] = []
        self._stack = stack
        self._folders: set[str] = set()

    def add(self, *words: str) -> None:
        self.words += words

    def passed(self, fd: int) -> str:
        self._stack.callback(os.close, fd)
        self.fds.append(fd)
        return str(fd)

    def data(self, content: bytes) -> str:
        fd = kernel.memory_file(b"bubblewrap")
        os.pwrite(fd, content, 0)
        return self.passed(fd)

    def isolate(self, *, share_network: bool, as_root: bool) -> None:
        # Not --unshare-all, which goes on without a user or cgroup namespace if it can't make one.
        self.add("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup")
        self.add(*([] if share_network else ["--unshare-net"]))
        self.add("--hostname", HOSTNAME, "--as-pid-1", "--new-session", "--chdir", "/", "--cap-drop", "ALL")
        # The agent gives these up before it serves. See agent_service/confine/privileges.py.
        for capability in ("SETPCAP", "SYS_ADMIN", *(("SETUID", "SETGID") if as_root else ())):
            self.add("--cap-add", f"CAP_{capability}")
        if not share_network:  # See agent_service/network/namespace.py.
            self.add("--cap-add", "CAP_NET_ADMIN")

    def mount_proc(self, masked: Iterable[str]) -> None:
        self.add("--proc", "/proc")
        for path in masked:
            self.add("--ro-bind", "/dev/null", path)
        self.add("--remount-ro", "/proc")

    def mount(
        self, layout: Layout, scratch_sizes: Mapping[str, int], uid: int, gid: int, run: RunFolder
    ) -> None:
        self.add("--dev", "/dev")
        for folder, size in scratch_sizes.items():
            self.add("--perms", "1777", "--size", str(size), "--tmpfs", folder)
        for path, text in (identity_files(uid, gid) | _NAME_FILES | resolver_files(layout)).items():
            if layout.has_room_for(path):
                self._make_parents(path, layout)
                self.add("--perms", "0644", "--file", self.data(text.encode()), path)
        for inside, bind in sorted(layout.binds.items()):
            self._make_parents(inside, layout)
            if bind.upper:
                work = str(bind.work_in(run.overlay_work))
                self.add("--overlay-src", bind.source, "--overlay", bind.upper, work, inside)
            else:
                option = "--bind-fd" if bind.writable else "--ro-bind-fd"
                self.add(option, self.passed(open_exactly(bind.source)), inside)
        linked = tuple(f"{each}/" for each in layout.links)
        for inside, target in layout.links.items():
            if not layout.mount_of(inside) and not (os.path.dirname(inside) + "/").startswith(linked):
                self._make_parents(inside, layout)
                self.add("--symlink", target, inside)
        for inside, is_folder in sorted(layout.masks.items(), reverse=True):
            if is_folder:
                self.add("--perms", "0555", "--tmpfs", inside, "--remount-ro", inside)
            else:
                self.add("--ro-bind", file_mask(run.path), inside)
        self.add("--remount-ro", "/dev", "--remount-ro", "/")

    def _make_parents(self, inside: str, layout: Layout) -> None:
        """bubblewrap would make them 0700, closed to a workload that is not the user who launched it."""
        parent = os.path.dirname(inside)
        if parent not in self._folders and not layout.mount_of(parent):
            self._folders.add(parent)
            self.add("--dir", parent)


@functools.cache
def can_overlay() -> bool:
    program = shutil.which("bwrap")
    return not program or b"--overlay-src" in run_tool(program, "--help", seconds=_PROBE_SECONDS).stdout


def launch_problem() -> str | None:
    """Only a real launch tells: a kernel or AppArmor may forbid what it needs."""
    if (program := shutil.which("bwrap")) is None:
        return "bubblewrap is not installed"
    argv = [program, "--unshare-user", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    try:
        done = run_tool(*argv, seconds=_PROBE_SECONDS)
    except OSError as error:
        return str(error)
    return (done.stderr.decode(errors="replace").strip() or "bubblewrap failed") if done.returncode else None


@functools.cache
def privileged_proc_files() -> list[str]:
    """A workload that is uid 0 would read these as their owner, with no capability."""
    files = (
        each
        for each in os.scandir("/proc")
        if not each.name.isdigit() and each.is_file(follow_symlinks=False)
    )
    return [
        each.path
        for each in files
        if each.name == "keys" or (os.geteuid() == 0 and not each.stat().st_mode & stat.S_IROTH)
    ]
