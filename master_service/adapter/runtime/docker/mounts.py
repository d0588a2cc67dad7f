"""A sandbox's layout, as bind mounts of paths that the engine can see."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from master_service.adapter.runtime.docker import id_mapping
from master_service.adapter.runtime.layout import Bind, Layout, file_mask, identity_files
from master_service.adapter.runtime.resolver import resolver_files
from master_service.domain.paths import within
from sandward.wire.boot import SOCKET_FOLDER, SOCKET_NAME
from sandward.wire.errors import Reason, Refusal


@dataclass(frozen=True)
class RunFolder:
    """What the backend keeps of one sandbox on the host."""

    path: Path

    @property
    def socket(self) -> Path:
        return self.path / "socket" / SOCKET_NAME

    @property
    def mapped(self) -> Path:
        """Holds mount points while the container starts."""
        return self.path / "mapped"

    @property
    def overlay_work(self) -> Path:
        return self.path / "work"

    @property
    def image_record(self) -> Path:
        return self.path / "image"

    def mask(self, is_folder: bool) -> Bind:
        return Bind(str(self.path / "closed-folder") if is_folder else file_mask(self.path))

    def fill(self, layout: Layout, uid: int, gid: int) -> dict[str, Bind]:
        """Gives the mounts of what it made."""
        self.clear()
        self.mapped.mkdir()
        os.mkdir(self.mask(True).source)
        os.chmod(self.mask(True).source, 0o555)
        self.socket.parent.mkdir(0o700)
        os.chown(self.socket.parent, uid, gid)
        binds = {SOCKET_FOLDER: Bind(str(self.socket.parent), writable=True)}
        for inside, text in (
            identity_files(uid, gid, layout.home) | resolver_files(layout) | layout.files
        ).items():
            if layout.has_room_for(inside):
                binds[inside] = self.file(os.path.basename(inside), text.encode())
        return binds

    def file(self, name: str, content: bytes) -> Bind:
        """On the host, the folder keeps it private."""
        (self.path / name).write_bytes(content)
        (self.path / name).chmod(0o644)
        return Bind(str(self.path / name))

    def clear(self) -> None:
        for target in self.mapped.glob("*"):
            id_mapping.release(target)
        for entry in (*self.socket.parent.glob("*"), *self.path.glob("*")):
            (entry.rmdir if entry.is_dir() and not entry.is_symlink() else entry.unlink)()


def masked(binds: Mapping[str, Bind], masks: Mapping[str, bool], folder: RunFolder) -> dict[str, Bind]:
    """The engine mounts from the top down, so nothing may be left below a mask."""
    merged = {**binds, **{inside: folder.mask(is_folder) for inside, is_folder in masks.items()}}
    return {
        inside: bind
        for inside, bind in merged.items()
        if not any(inside != mask and within(inside, mask) for mask in masks)
    }


def mount_config(
    inside: str, bind: Bind, folder: RunFolder, own_mounts: list[dict[str, Any]] | None
) -> dict[str, Any]:
    """`own_mounts` are the master's, if it is itself in a container."""
    source = _on_engines_host(bind.source, own_mounts, writable=bind.writable)
    if not bind.upper:
        # Before Docker 25, what is mounted below a read-only folder would stay writable.
        options = {"ReadOnly": not bind.writable, "BindOptions": {"NonRecursive": not bind.writable}}
        return {"Type": "bind", "Source": source, "Target": inside, **options}
    # Through a link, as a caller's path could hold a comma, and so an option.
    (folder.path / "lower").symlink_to(source)
    work = bind.work_in(folder.overlay_work)
    paths = {"lowerdir": folder.path / "lower", "upperdir": bind.upper, "workdir": work}
    layers = {name: _on_engines_host(str(path), own_mounts, writable=True) for name, path in paths.items()}
    if any(set(path) & set(",:\\") for path in layers.values()):
        raise Refusal(Reason.LAUNCH_FAILED, "staging on Docker needs a SANDWARD_HOME with no comma or colon")
    # So that the upper layer is in the same plain form as an ordinary user's.
    flags = "userxattr,index=off,metacopy=off,nosuid,nodev"
    overlay = {"type": "overlay", "device": "overlay", "o": ",".join([*map("=".join, layers.items()), flags])}
    volume = {"NoCopy": True, "DriverConfig": {"Name": "local", "Options": overlay}}
    return {"Type": "volume", "Target": inside, "VolumeOptions": volume}


def _on_engines_host(path: str, own_mounts: list[dict[str, Any]] | None, *, writable: bool) -> str:
    if own_mounts is None:
        return path
    holders = [each for each in own_mounts if each["Source"] and within(path, each["Destination"])]
    if not holders:
        problem = f"{path} is only in the master's container; mount it there from the host"
        raise Refusal(Reason.INVALID_HOST_PATH, problem)
    nearest = max(holders, key=lambda each: len(each["Destination"]))
    if writable and not nearest["RW"]:
        raise Refusal(Reason.INVALID_HOST_PATH, f"{path} is read-only in the master's container")
    return str(nearest["Source"]) + path.removeprefix(nearest["Destination"])
