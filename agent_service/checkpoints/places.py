"""How paths inside the sandbox map to a checkpoint's, and which of them the policy keeps from it."""

import contextlib
import os
import stat
from collections.abc import Iterable

from agent_service.gate.file_view import within
from sandward.policy.v1.policy_pb2 import Filesystem
from sandward.wire.boot import HOME, WORKSPACE
from sandward.wire.checkpoints.trees import LAYER


class Places:
    def __init__(
        self, filesystem: Filesystem, workspace: str, host_folder: str, mount_points: Iterable[str]
    ) -> None:
        # In a writable root, /workspace may be a link that the workload has changed.
        is_reliable = filesystem.writable_root or filesystem.home == Filesystem.HOME_USER
        self.roots = {"chat": HOME, "workspace": workspace if is_reliable else os.path.realpath(WORKSPACE)}
        self._names = {HOME: "chat", WORKSPACE: "workspace", self.roots["workspace"]: "workspace"}
        if filesystem.writable_root:
            self.roots[LAYER], self._names[""] = "/.", LAYER
        self._host_folder = host_folder
        self.denied = self._all_of(filesystem.denied.values)
        self._protected = self._all_of(filesystem.read_only.values) | self.denied
        self._mounted: set[str] = set()
        # Restrictions are mounts, under whichever name the policy gave them; and so is Sandward's own code.
        for point in mount_points:
            with contextlib.suppress(OSError):
                path = self.stored_as(point) or ""
                if point != "/" and "/" in path and (path.startswith(f"{LAYER}/") or _is_restricted(point)):
                    self._protected.add(path)
                    self._mounted.add(path)
                    self.denied.update([path] * (_is_restricted(point) and _is_mask(point)))

    def stored_as(self, inside: str) -> str | None:
        for place, name in self._names.items():
            if within(inside, place):
                return name + inside.removeprefix(place)
        return None

    def is_protected(self, path: str) -> bool:
        return any(within(path, each) for each in self._protected)

    def at_risk(self, omitted: Iterable[str]) -> set[str]:
        """What a workload can destroy for good. A restricted path that came after the start has no mount."""
        paths = {*omitted, *self._protected}
        return {path for path in paths if not any(within(path, each) for each in self._mounted)}

    def _all_of(self, named: Iterable[str]) -> set[str]:
        found = set()
        for path in named:
            if self._host_folder and within(path, self._host_folder):
                path = WORKSPACE + path.removeprefix(self._host_folder)
            found.add(self.stored_as(path))
        return {each for each in found if each}


def _is_restricted(point: str) -> bool:
    return stat.S_ISSOCK(os.lstat(point).st_mode) or bool(os.statvfs(point).f_flag & os.ST_RDONLY)


def _is_mask(point: str) -> bool:
    """A denied file shows as a socket, and a denied folder as an empty one."""
    mode = os.lstat(point).st_mode
    empty = stat.S_ISDIR(mode) and not os.listdir(point)
    return stat.S_ISSOCK(mode) or empty
