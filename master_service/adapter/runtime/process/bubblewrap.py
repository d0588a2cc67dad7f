"""bubblewrap's arguments for one sandbox.

Distributions ship versions back to 0.4, and patch options into them, so what one can do is read from its
--help. A mount for which it lacks the option is left to premounter.py.
"""

import contextlib
import functools
import os
import re
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence

from master_service.adapter.host import kernel
from master_service.adapter.host.paths import open_exactly
from master_service.adapter.host.trees import run_bubblewrap, run_tool
from master_service.adapter.runtime.agent_code import agent_code
from master_service.adapter.runtime.layout import HOSTNAME, HOSTS, Bind, Layout, file_mask, identity_files
from master_service.adapter.runtime.process.run_folder import RunFolder
from master_service.adapter.runtime.resolver import resolver_files
from master_service.usecase.ports.runtime import RootMount

_PROBE_SECONDS = 10
_PREMOUNTER = os.path.join(os.path.dirname(__file__), "premounter.py")
_FIRST_LINUX_WITH_USER_OVERLAYS = [5, 11]
_SYSTEM = "/usr"
_NAME_FILES = {
    "/etc/hosts": HOSTS,
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


class Arguments:
    """Arguments, and the descriptors that they name, which stay open until `stack` closes."""

    def __init__(self, program: str, run: RunFolder, stack: contextlib.ExitStack) -> None:
        self._program, self._options, self._run = program, _options_of(program), run
        self._words: list[str] = []
        self._premounts: list[tuple[str, ...]] = []
        self.fds: list[int] = []
        self._stack = stack
        self._folders: set[str] = set()
        self._root: RootMount | None = None

    def add(self, *words: str) -> None:
        self._words += words

    def command(self, argv: Sequence[str]) -> list[str]:
        """Call last."""
        packed = self.data(os.fsencode("\0".join([*self._words, ""])))
        inner = [self._program, "--args", packed, "--", *argv]
        if not self._premounts:
            return inner
        # Where AppArmor restricts user namespaces, bubblewrap may be the only program that can make one.
        privileges = ("--unshare-user", "--cap-add", "ALL") if os.geteuid() else ()
        folder = os.path.realpath(self._run.premounts)
        outer = [self._program, *privileges, "--dev-bind", "/", "/", "--tmpfs", folder, "--"]
        mounts = (word for each in self._premounts for word in each)
        return [*outer, *agent_code().host_python, _PREMOUNTER, folder, *mounts, "--", *inner]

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

    def mount_root(self, root: RootMount) -> None:
        """Call before any other mount. See image_root.py."""
        self._root, points = root, os.path.realpath(self._run.mount_points)
        self.add(*self._overlay((root.files, points), root.upper), "/")

    def mount_proc(self, masked: Iterable[str]) -> None:
        self.add("--proc", "/proc")
        for path in masked:
            self.add("--ro-bind", "/dev/null", path)
        self.add("--remount-ro", "/proc")

    def mount(self, layout: Layout, scratch_sizes: Mapping[str, int], uid: int, gid: int) -> None:
        self.add("--dev", "/dev")
        for folder, size in scratch_sizes.items():
            self._make_parents(folder, layout)
            if "--size" in self._options:
                self.add("--perms", "1777", "--size", str(size), "--tmpfs", folder)
            else:
                self.add("--bind", self._premounted("tmpfs", str(size)), folder)
        of_the_host = {} if self._root else identity_files(uid, gid, layout.home) | _NAME_FILES
        for path, text in small_files(layout, of_the_host).items():
            self._make_parents(path, layout)
            self.add(
                *self._mode("0644"),
                "--ro-bind-data" if self._root else "--file",
                self.data(text.encode()),
                path,
            )
        for inside, bind in sorted(layout.binds.items()):
            if inside.startswith(f"{_SYSTEM}/") and _shows_already(layout, inside):
                continue
            self._make_parents(inside, layout)
            self.add(*(self._overlay((bind.source,), bind.upper) if bind.upper else self._bind(bind)), inside)
        linked = tuple(f"{each}/" for each in layout.links)
        for inside, target in () if self._root else layout.links.items():
            if not layout.mount_of(inside) and not inside.startswith(linked):
                self._make_parents(inside, layout)
                self.add("--symlink", target, inside)
        for inside, is_folder in sorted(layout.masks.items(), reverse=True):
            if is_folder:
                self.add(*self._mode("0555"), "--tmpfs", inside, "--remount-ro", inside)
            else:
                self.add("--ro-bind", file_mask(self._run.path), inside)
        self.add("--remount-ro", "/dev", *(() if self._root and self._root.upper else ("--remount-ro", "/")))

    def _bind(self, bind: Bind) -> tuple[str, ...]:
        option, source = "--bind" if bind.writable else "--ro-bind", open_exactly(bind.source)
        if f"{option}-fd" in self._options:
            return f"{option}-fd", self.passed(source)
        os.close(source)
        # Given the path, bubblewrap would follow a link that was swapped into it meanwhile.
        return option, self._premounted("bind", bind.source)

    def _overlay(self, lowers: Sequence[str], upper: str) -> tuple[str, ...]:
        """The lowest first. With no `upper` it is read-only."""
        work = upper and os.path.realpath(Bind("", upper=upper).work_in(self._run.overlay_work))
        if "--overlay" not in self._options:
            return "--bind", self._premounted("overlay", str(len(lowers)), *lowers[::-1], upper, work)
        sources = (word for each in lowers for word in ("--overlay-src", each))
        return *sources, *(("--overlay", upper, work) if upper else ("--ro-overlay",))

    def _premounted(self, *words: str) -> str:
        self._premounts.append(words)
        return f"{self._run.premounts}/{len(self._premounts) - 1}"

    def _mode(self, mode: str) -> tuple[str, ...]:
        """For what ends up on a read-only mount, where the default mode gives nothing away."""
        return ("--perms", mode) if "--perms" in self._options else ()

    def _make_parents(self, inside: str, layout: Layout) -> None:
        """bubblewrap would make them 0700, closed to a workload that is not the user who launched it."""
        parent = os.path.dirname(inside)
        if not self._root and parent not in self._folders and not layout.mount_of(parent):
            self._folders.add(parent)
            self.add("--dir", parent)


def _shows_already(layout: Layout, inside: str) -> bool:
    """As /usr/bin does, which /bin leads to. Each mount slows a start."""
    return (
        layout.mount_of(os.path.dirname(inside)) == _SYSTEM
        and layout.binds[_SYSTEM] == Bind(_SYSTEM)
        and layout.binds[inside] == Bind(inside)
    )


def small_files(layout: Layout, others: Mapping[str, str]) -> dict[str, str]:
    written = {**others, **resolver_files(layout), **layout.files}
    return {path: text for path, text in written.items() if layout.has_room_for(path)}


@functools.cache
def _options_of(program: str) -> frozenset[str]:
    usage = run_tool(program, "--help", seconds=_PROBE_SECONDS).stdout.decode(errors="replace")
    return frozenset(line.split()[0] for line in usage.splitlines() if line.strip())


def overlay_problem() -> str | None:
    release = os.uname().release
    if [*map(int, re.findall(r"\d+", release)[:2])] < _FIRST_LINUX_WITH_USER_OVERLAYS:
        return f"an overlay in a user namespace needs Linux 5.11 or later, and this is {release}"
    return None


def launch_problem() -> str | None:
    """Only a real launch tells: a kernel or AppArmor may forbid what it needs."""
    if (program := shutil.which("bwrap")) is None:
        return "bubblewrap is not installed"
    argv = [program, "--unshare-user", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    try:
        done = run_bubblewrap(*argv, seconds=_PROBE_SECONDS)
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
