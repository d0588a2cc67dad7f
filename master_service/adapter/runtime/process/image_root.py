"""A stored image as a sandbox's root: an overlay of its files, a layer of mount points, and the chat's
writes.

bubblewrap makes a missing mount point by its path, and so could be led to the host by a link that the image
or the workload made. So each is made here first, in a layer over the image, and checked against the chat's
layer. Being in a lower layer also keeps the folders above a mount from being renamed.
"""

import contextlib
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from master_service.adapter.host.folder import Folder, child_of
from master_service.adapter.host.paths import swapped
from master_service.adapter.host.trees import remove_tree
from master_service.adapter.runtime.layout import HOSTS_PROCESSORS, Bind, Layout, identity_files
from master_service.adapter.runtime.process.bubblewrap import small_files
from master_service.adapter.runtime.process.run_folder import RunFolder
from master_service.domain.paths import overlap
from master_service.domain.policy import Home, NetworkMode, Policy, policy_refusal
from master_service.domain.sandbox import Plan
from master_service.usecase.ports.runtime import HostMounts, RootMount
from sandward.wire.boot import AGENT_CODE, BASE_ENVIRONMENT, HIDDEN_IMAGE, HIDDEN_LAYER
from sandward.wire.errors import Reason, Refusal

_HOSTS_NETWORK = ("/etc/hosts", "/etc/resolv.conf")
_MAX_LINKS = 40


def image_layout(plan: Plan, root: RootMount) -> Layout:
    """What such a sandbox has of the host, before its policy adds to that."""
    layout, policy = Layout(), plan.policy
    for path in (HOSTS_PROCESSORS, *_HOSTS_NETWORK * (policy.network == NetworkMode.OPEN)):
        if os.path.exists(path):
            layout.binds[path] = Bind(os.path.realpath(path))
    if policy.home == Home.USER and not root.upper and root.user.name == BASE_ENVIRONMENT["USER"]:
        for path, text in identity_files(root.user.uid, root.user.gid, policy.home).items():
            layout.files[path] = text + Path(root.files + path).read_text(errors="replace")
    if not root.upper and stat.S_ISDIR(_mode(root.files, "/var")):
        named = (*plan.host_paths, *(policy.denied or ()), plan.working_directory)
        layout.links.update({} if any(overlap("/var/tmp", each) for each in named) else {"/var/tmp": "/tmp"})
    return layout


def prepare(
    layout: Layout, policy: Policy, mounts: HostMounts, run: RunFolder, scratch: Iterable[str]
) -> None:
    """Call when the layout is otherwise whole."""
    root = mounts.root
    assert root
    if root.upper:
        os.chmod(root.upper, os.stat(root.upper).st_mode | stat.S_IRWXU)
    _hide_denied(layout, policy, root)
    if run.mount_points.exists():  # From a launch that failed.
        remove_tree(run.mount_points)
    run.overlay_work.mkdir(exist_ok=True)
    if root.upper:
        Bind("", upper=root.upper).work_in(run.overlay_work).mkdir(exist_ok=True)
    if root.upper and mounts.checkpoints:
        layout.binds[HIDDEN_IMAGE] = Bind(root.folder)
        layout.binds[HIDDEN_LAYER] = Bind(root.upper, writable=True)
    _MountPoints(root, run.mount_points, mounts.owner).make(layout, scratch, small_files(layout, {}))


def _hide_denied(layout: Layout, policy: Policy, root: RootMount) -> None:
    """Those that are the root's own. The image's links are followed as they would be inside."""
    for denied in policy.denied or ():
        path = _resolved(root.files, denied)
        if not (layout.mount_of(denied) or layout.mount_of(path) or path.startswith("/tmp/")):
            if path == "/" or any(overlap(path, each) for each in ("/proc", "/dev", "/tmp", AGENT_CODE)):
                raise policy_refusal(
                    "denied", f"in the image, {denied} leads to {path}, which a sandbox needs"
                )
            if mode := _written_mode(root.upper, path) if root.upper else None:
                layout.masks.update({} if stat.S_ISCHR(mode) else {path: stat.S_ISDIR(mode)})
            elif mode := _mode(root.files, path):
                layout.masks[path] = stat.S_ISDIR(mode)


@dataclass(frozen=True)
class _MountPoints:
    """Makes the layer in `folder`."""

    root: RootMount
    folder: Path
    owner: tuple[int, int]

    def make(self, layout: Layout, scratch: Iterable[str], files: Iterable[str]) -> None:
        points = {inside: os.path.isdir(bind.source) for inside, bind in layout.binds.items()}
        points |= (
            dict.fromkeys(("/proc", "/dev", *scratch), True) | dict.fromkeys(files, False) | layout.masks
        )
        self.folder.mkdir()
        made: dict[str, os.stat_result | None] = {}
        for inside, is_folder in points.items():
            if not _is_below(inside, points):
                self._require_uncovered(inside, is_folder)
                self._make(inside, is_folder, made)
        for inside, target in layout.links.items():
            if not (inside in points or _is_below(inside, {*points, *layout.links})):
                self._make(os.path.dirname(inside), True, made, always=True)
                with contextlib.suppress(FileExistsError):
                    os.symlink(target, f"{self.folder}{inside}")
        for inside, status in {**made, "": os.stat(self.root.files)}.items():
            if os.geteuid() == 0:
                os.chown(f"{self.folder}{inside}", *self.owner)
            os.chmod(f"{self.folder}{inside}", (status.st_mode & 0o1777 | 0o700) if status else 0o755)
            if status:
                os.utime(f"{self.folder}{inside}", ns=(status.st_mtime_ns, status.st_mtime_ns))

    def _make(
        self, inside: str, is_folder: bool, made: dict[str, os.stat_result | None], *, always: bool = False
    ) -> None:
        if not always and stat.S_IFMT(_mode(self.root.files, inside)) == (
            stat.S_IFDIR if is_folder else stat.S_IFREG
        ):
            return
        reached = ""
        for name in filter(None, inside.split("/")):
            if (reached := f"{reached}/{name}") in made:
                continue
            mode = _mode(self.root.files, reached)
            if mode and not stat.S_ISDIR(mode) and (always or reached != inside):
                problem = f"{inside} can't be mounted, as in the image {reached} is a link or a file"
                raise Refusal(Reason.POLICY_UNENFORCEABLE, problem)
            (os.mkdir if is_folder or reached != inside else os.mknod)(f"{self.folder}{reached}")
            made[reached] = os.stat(self.root.files + reached) if stat.S_ISDIR(mode) else None

    def _require_uncovered(self, inside: str, is_folder: bool) -> None:
        mode = _written_mode(self.root.upper, inside, strictly=True) if self.root.upper else 0
        if stat.S_IFMT(mode) not in (0, stat.S_IFDIR if is_folder else stat.S_IFREG):
            problem = (
                f"{inside} can't be mounted, as the chat has removed or replaced it, or a folder above it"
            )
            raise Refusal(
                Reason.CHANGES_PENDING, f"{problem}; undo that first, under a policy that doesn't name it"
            )


def _is_below(inside: str, others: Mapping[str, object] | set[str]) -> bool:
    return any(str(each) in others for each in Path(inside).parents)


def _mode(files: str, inside: str) -> int:
    """In the image, with no link followed. 0 if there is nothing, or no way there but through one."""
    mode, reached = stat.S_IFDIR, files
    for name in filter(None, inside.split("/")):
        try:
            mode = os.lstat(reached := f"{reached}/{name}").st_mode if stat.S_ISDIR(mode) else 0
        except (FileNotFoundError, PermissionError):
            return 0
    return mode


def _resolved(files: str, inside: str) -> str:
    reached, remaining = "/", inside.split("/")
    for _ in range(_MAX_LINKS):
        while remaining and not stat.S_ISLNK(_mode(files, reached)):
            reached = os.path.normpath(os.path.join(reached, remaining.pop(0)))
        if not stat.S_ISLNK(_mode(files, reached)):
            return reached
        target = os.readlink(files + reached)
        reached, remaining = (
            "/" if target.startswith("/") else os.path.dirname(reached),
            target.split("/") + remaining,
        )
    raise policy_refusal("denied", f"in the image, {inside} leads round in links")


def _written_mode(upper: str, inside: str, *, strictly: bool = False) -> int:
    """In the chat's layer. A path that something above it hides counts as deleted.

    `strictly`, so does one below a folder that was made anew, which the workload could rename. And each
    folder on the way that the workload has locked is opened, as a mount needs.
    """
    *above, name = inside.strip("/").split("/")
    with contextlib.ExitStack() as stack:
        if (folder := stack.enter_context(Folder.at(upper, unlocking=True))) is None:
            raise swapped(upper)
        hides = False
        for each in above:
            if (status := folder.status(each)) is None:
                return stat.S_IFCHR * hides
            if strictly and stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
                folder.chmod(each, status.st_mode & 0o777 | stat.S_IRWXU)
            if (folder := stack.enter_context(child_of(folder, each))) is None:
                return stat.S_IFCHR
            hides |= folder.is_opaque()
        status = None if hides and strictly else folder.status(name)
        return status.st_mode if status else stat.S_IFCHR * hides
