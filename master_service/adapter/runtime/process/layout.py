"""Works out a sandbox's file system from its plan."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from master_service.adapter.runtime.process.agent_code import AgentCode
from master_service.adapter.runtime.setup import HostSetup
from master_service.domain.paths import is_chat_path, within
from master_service.domain.policy import NetworkMode
from master_service.domain.sandbox import Plan
from sandward.wire.boot import HOME, WORKSPACE

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32"
# What tools need in order to work. The rest of /etc describes the host, or holds its secrets.
_SYSTEM_CONFIG = """
    alternatives ca-certificates crypto-policies fonts inputrc java-* ld.so.cache localtime magic mime.types
    os-release perl pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3* services ssl/cert.pem
    ssl/certs ssl/openssl.cnf terminfo vim
"""
_NETWORK_CONFIG = "hosts resolv.conf"
_MAX_LINKS = 40


@dataclass(frozen=True)
class Bind:
    source: str
    writable: bool = False


@dataclass
class Layout:
    """Each is keyed by the path inside. Sources have their links resolved."""

    binds: dict[str, Bind] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    # Whether what is hidden is a folder.
    masks: dict[str, bool] = field(default_factory=dict)

    def grant(self, name: str, source: str, *, writable: bool = False) -> None:
        self.binds[source] = Bind(source, writable)
        if name != source:
            self.links[name] = source

    def keep_read_only(self, host_path: str) -> None:
        for inside in list(self._views(host_path)):
            self.binds[inside] = Bind(host_path)
            self._pin(inside)

    def hide(self, host_path: str) -> None:
        """A path that is missing is left alone: a mount point for its mask would be a new file."""
        below = [inside for inside, bind in self.binds.items() if within(bind.source, host_path)]
        for inside in [*self._views(host_path, writable_only=False), *below]:
            self.masks[inside] = os.path.isdir(self._source_of(inside) or "")
            self._pin(inside)

    def host_path(self, inside: str) -> str | None:
        """Where a path leads, as the workload would resolve it; links never lead out to the host."""
        reached, remaining, links = "/", inside.split("/"), 0
        while remaining:
            reached = os.path.normpath(os.path.join(reached, remaining.pop(0)))
            source = self._source_of(reached)
            target = os.readlink(source) if source and os.path.islink(source) else self.links.get(reached)
            if target is not None:
                if (links := links + 1) > _MAX_LINKS:
                    return None
                reached = "/" if target.startswith("/") else os.path.dirname(reached)
                remaining[:0] = target.split("/")
        return self._source_of(reached)

    def mount_of(self, inside: str) -> str | None:
        return max((target for target in self.binds if within(inside, target)), key=len, default=None)

    def _source_of(self, inside: str) -> str | None:
        mount = self.mount_of(inside)
        return mount and self.binds[mount].source + inside.removeprefix(mount)

    def _views(self, host_path: str, *, writable_only: bool = True) -> Iterator[str]:
        """Each place where an existing host path shows."""
        for target, bind in self.binds.items():
            if within(host_path, bind.source) and (bind.writable or not writable_only):
                inside = target + host_path.removeprefix(bind.source)
                if self.mount_of(inside) == target and _may_exist(host_path):
                    yield inside

    def _pin(self, inside: str) -> None:
        """Make each folder above a mount point too. Renamed, it would slip the policy at the next start."""
        for folder in map(str, reversed(PurePosixPath(inside).parents)):
            mount = self.mount_of(folder)
            if mount and self.binds[mount].writable:
                self.binds[folder] = Bind(self._source_of(folder) or "", writable=True)


def plan_layout(plan: Plan, workspace: str, home: str, setup: HostSetup, code: AgentCode) -> Layout:
    policy, layout = plan.policy, Layout()
    for path in filter(os.path.exists, _SYSTEM.split()):
        layout.grant(path, os.path.realpath(path))
    config = _SYSTEM_CONFIG + (_NETWORK_CONFIG if policy.network == NetworkMode.OPEN else "")
    for path in _existing(f"/etc/{pattern}" for pattern in config.split()):
        layout.binds[path] = Bind(os.path.realpath(path))
    layout.binds.update({inside: Bind(source) for inside, source in setup.shared_folders.items()})
    for paths, writable in ((policy.read_write, True), (policy.read_only, False)):
        for path in paths or ():
            if not is_chat_path(path):
                layout.grant(path, plan.host_paths[path], writable=writable)
    for path in setup.private_paths:
        layout.hide(path)
    layout.binds[WORKSPACE] = Bind(workspace, writable=True)
    layout.binds[HOME] = Bind(home, writable=True)

    for path in policy.read_only or ():
        if host_path := (layout.host_path(path) if is_chat_path(path) else plan.host_paths[path]):
            layout.keep_read_only(host_path)
    for host_path in (*code.host_paths, *setup.shared_folders.values()):
        layout.keep_read_only(host_path)
    for path in policy.denied or ():
        if host_path := layout.host_path(path):
            layout.hide(host_path)
        if not is_chat_path(path):
            # It may also name a place on the host, which shows inside under another name.
            layout.hide(os.path.realpath(path))
    layout.binds.update({inside: Bind(source) for inside, source in code.mounts.items()})
    return layout


def _existing(patterns: Iterable[str]) -> Iterator[str]:
    return (path for pattern in patterns for path in glob.glob(pattern) if os.path.exists(path))


def _may_exist(path: str) -> bool:
    """Any other error is raised: a workload could lock a folder, and open it again once started."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True
