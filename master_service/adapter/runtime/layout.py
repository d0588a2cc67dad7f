"""Works out a sandbox's file system from its plan."""

import contextlib
import itertools
import json
import os
import stat
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from master_service.adapter.runtime.setup import HostSetup
from master_service.domain.paths import is_chat_path, within
from master_service.domain.policy import Home, Policy, policy_refusal
from master_service.usecase.ports.runtime import HostMounts, SandboxSpec
from sandward.wire.boot import (
    BASE_ENVIRONMENT,
    CHECKPOINTS,
    CODE_FOLDER,
    EGRESS_FOLDER,
    HOME,
    TOOLS,
    USER_HOME,
    WORKSPACE,
    WRITABLE_ROOTS_USER,
)
from sandward.wire.errors import Reason
from sandward.wire.variables import GIT_IDENTITY, filled_in

HOSTNAME = "sandbox"
HOSTS = f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n"
# All that a process sandbox sees of /sys.
HOSTS_PROCESSORS = "/sys/devices/system/cpu"
# What a backend enforces by mounting a layout in a network namespace of its own.
LAID_OUT = (
    "read_only",
    "read_write",
    "denied",
    "staged",
    "workspace_path",
    "home",
    "network",
    "allow",
    "upstreams",
    "unlisted",
)
_MAX_LINKS = 40


@dataclass(frozen=True)
class Bind:
    source: str
    writable: bool = False
    # If set, the source is the lower layer of an overlay, and writes go here.
    upper: str = ""

    def work_in(self, folder: Path) -> Path:
        """Each overlay needs an empty folder of its own, on the file system of its upper layer."""
        return folder / os.path.basename(self.upper)


@dataclass
class Layout:
    """Each is keyed by the path inside. Sources have their links resolved."""

    binds: dict[str, Bind] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    # Whether what is hidden is a folder.
    masks: dict[str, bool] = field(default_factory=dict)
    # Small files that the policy asks for, with their text.
    files: dict[str, str] = field(default_factory=dict)
    # Where the backend's own small files, such as /etc/passwd, must not be made.
    withheld: tuple[str, ...] = ()
    # Whether the backend can make a link. If not, a path is mounted under the name that the policy gave.
    can_link: bool = True
    home: Home = Home.CHAT

    def grant(self, name: str, source: str, *, writable: bool = False, upper: str = "") -> None:
        self.binds[source if self.can_link else name] = Bind(source, writable, upper)
        if self.can_link and name != source:
            self.links[name] = source

    def add_workspace(self, bind: Bind, path: str) -> None:
        """/workspace leads to `path`, or else is a second mount of it."""
        self.binds[path] = bind
        if self.can_link and path != WORKSPACE:
            self.links[WORKSPACE] = path
        else:
            self.binds[WORKSPACE] = bind

    def keep_read_only(self, host_path: str) -> None:
        for inside in list(self.views(host_path, writable_only=True)):
            self.binds[inside] = Bind(host_path)
            self.pin(inside)

    def hide(self, host_path: str, *, but: Container[str] = ()) -> None:
        """A path that is missing is left alone: a mount point for its mask would be a new file."""
        below = [
            inside
            for inside, bind in self.binds.items()
            if within(bind.source, host_path) and inside not in but
        ]
        for inside in [*self.views(host_path), *below]:
            self.masks[inside] = os.path.isdir(self._source_of(inside) or "")
            self.pin(inside)

    def restricted_path(self, attribute: str, inside: str, kept_folders: Container[str]) -> str | None:
        """The host path to restrict, found as the workload would find it: no link leads out to the host."""
        reached, remaining, links = "/", inside.split("/"), 0
        while remaining and links <= _MAX_LINKS:
            reached = os.path.normpath(os.path.join(reached, remaining.pop(0)))
            source, mount = self._source_of(reached), self.mount_of(reached) or ""
            target = self.links.get(reached)
            if source and os.path.islink(source):
                if self.binds[mount].source in kept_folders:
                    return None  # The workload made it, so it stands for nothing of the caller's.
                if self.binds[mount].writable:
                    problem = f"{reached} is a link that the workload could remove; name its target instead"
                    raise policy_refusal(attribute, problem, Reason.POLICY_UNENFORCEABLE)
                target = os.readlink(source)
            elif source and os.path.isdir(source) and not os.access(source, os.X_OK):
                return source  # A workload could lock a folder, and open it again after the next start.
            if target is not None:
                reached, links = "/" if target.startswith("/") else os.path.dirname(reached), links + 1
                remaining[:0] = target.split("/")
        return None if remaining else self._source_of(reached)

    def has_room_for(self, inside: str) -> bool:
        """Whether the backend may make a file of its own there."""
        return not self.mount_of(inside) and not any(within(inside, each) for each in self.withheld)

    def mount_of(self, inside: str) -> str | None:
        while inside and inside not in self.binds:
            inside = inside.rpartition("/")[0]
        return inside or None

    def _source_of(self, inside: str) -> str | None:
        mount = self.mount_of(inside)
        return mount and self.binds[mount].source + inside.removeprefix(mount)

    def views(self, host_path: str, *, writable_only: bool = False) -> Iterator[str]:
        """Each place where an existing host path shows."""
        for target, bind in self.binds.items():
            if within(host_path, bind.source) and (bind.writable or not writable_only):
                inside = target + host_path.removeprefix(bind.source)
                if self.mount_of(inside) == target and _may_exist(host_path):
                    yield inside

    def pin(self, inside: str) -> None:
        """Make each folder above a mount point too. Renamed, it would slip the policy at the next start."""
        for folder in map(str, reversed(PurePosixPath(inside).parents)):
            mount = self.mount_of(folder)
            # An overlay lets no lower folder be renamed, and a bind would open the real one to writes.
            if mount and self.binds[mount].writable and not self.binds[mount].upper:
                self.binds[folder] = Bind(self._source_of(folder) or "", writable=True)


def plan_layout(
    layout: Layout, spec: SandboxSpec, mounts: HostMounts, setup: HostSetup, own_code: Iterable[str]
) -> Layout:
    """Adds to what the backend has put in `layout`."""
    plan, policy, workspace, home = spec.plan, spec.plan.policy, mounts.workspace, mounts.home
    layout.binds.update({inside: Bind(source) for inside, source in setup.shared_folders.items()})
    if policy.tools is not None and (tools := layout.binds.pop(TOOLS, None)):
        for path in filter(os.path.isdir, (f"{tools.source}/{name}" for name in policy.tools)):
            layout.binds[f"{TOOLS}/{os.path.basename(path)}"] = Bind(os.path.realpath(path))
    for path in policy.copy_on_write or ():
        layout.grant(path, plan.host_paths[path], writable=True, upper=mounts.layers[plan.host_paths[path]])
    for paths, writable in ((policy.read_write, True), (policy.read_only, False)):
        for path in paths or ():
            if not is_chat_path(path):
                layout.grant(path, plan.host_paths[path], writable=writable)
    for path in setup.private_paths:
        layout.hide(path)
    layout.add_workspace(Bind(workspace, writable=True, upper=mounts.upper), plan.working_directory)
    if plan.working_directory == USER_HOME and policy.home == Home.USER:
        if layout.can_link:
            layout.links[CODE_FOLDER] = USER_HOME
        else:
            layout.binds[CODE_FOLDER] = layout.binds[WORKSPACE]
    layout.binds[HOME] = Bind(home, writable=True)
    for path in (plan.working_directory, *(plan.host_paths.values() if layout.can_link else plan.host_paths)):
        layout.pin(path)

    kept = {home} if plan.workspace else {home, workspace}
    # All are found before any is applied, as a restriction changes what looks writable.
    read_only = [
        layout.restricted_path("read_only", path, kept) if is_chat_path(path) else plan.host_paths[path]
        for path in policy.read_only or ()
    ]
    denied = [layout.restricted_path("denied", path, kept) for path in policy.denied or ()]
    for path in itertools.filterfalse(is_chat_path, policy.denied or ()):
        # It may also name a place on the host, which shows inside under another name.
        by_name = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        denied += [layout.restricted_path("denied", view, kept) for view in layout.views(by_name)]
        denied.append(os.path.realpath(path))
    for host_path in filter(None, (*read_only, *own_code, *setup.shared_folders.values())):
        layout.keep_read_only(host_path)
    for host_path in filter(None, denied):
        layout.hide(host_path, but=(WORKSPACE, plan.working_directory, HOME, CODE_FOLDER))
    for mask in layout.masks:
        if plan.working_directory.startswith(f"{mask}/"):
            raise policy_refusal(
                "workspace_path", f"the workspace's own path lies in {mask}, which is denied"
            )
    if mounts.checkpoints:
        layout.binds[CHECKPOINTS] = Bind(mounts.checkpoints, writable=True)
    if spec.proxy_folder:
        layout.binds[EGRESS_FOLDER] = Bind(spec.proxy_folder)
    layout.files, layout.withheld = layout.files | _git_config(policy), policy.denied or ()
    layout.home = policy.home or Home.CHAT
    return layout


def identity_files(uid: int, gid: int, home: Home | None) -> dict[str, str]:
    name, folder = (WRITABLE_ROOTS_USER, USER_HOME) if home == Home.USER else (BASE_ENVIRONMENT["USER"], HOME)
    return {
        "/etc/passwd": f"{name}:x:{uid}:{gid}::{folder}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
        "/etc/group": f"{name}:x:{gid}:\nnogroup:x:65534:\n",
    }


def _git_config(policy: Policy) -> dict[str, str]:
    """A file, since git's own variables would override a repository's settings."""
    variables = filled_in(dict(policy.environment or ()), {})
    lines = [
        f"\t{key} = {json.dumps(' '.join(variables[name].split()), ensure_ascii=False)}\n"
        for key, name in GIT_IDENTITY.items()
        if name in variables
    ]
    return {"/etc/gitconfig": "".join(["[user]\n", *lines])} if lines else {}


def file_mask(folder: Path) -> str:
    """What a denied file shows as: a socket that nobody may open. tar passes over a socket."""
    with contextlib.suppress(FileExistsError):
        os.mknod(folder / "closed-file", stat.S_IFSOCK)
    return str(folder / "closed-file")


def _may_exist(path: str) -> bool:
    """Any other error is raised: a workload could lock a folder, and open it again once started."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True
