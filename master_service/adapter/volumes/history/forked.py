"""A fork's workspace is an overlay on its seed's, until a start needs it as a plain folder. Blocks."""

import contextlib
import dataclasses
import functools
import os
import stat
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.trees import copy_tree, remove_tree, run_tool
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.history.seeds import seed_of
from master_service.domain.identity import new_id
from master_service.domain.paths import within
from master_service.domain.sandbox import Plan
from master_service.usecase.ports.runtime import Runtime
from sandward.wire.boot import WORKSPACE

# As `stat` names them. An upper layer needs extended attributes and whiteouts.
_FOR_UPPER_LAYERS = (b"ext2/ext3", b"xfs", b"btrfs", b"f2fs")


def shared_layer(home: Path, storage: ChatStorage, plan: Plan, runtime: Runtime, uid: int) -> str | None:
    """The overlay's lower folder; or None, having made the workspace a folder of its own."""
    lower, policy = seed_of(home, storage.seed_pin.read_text().strip()).workspace, plan.policy
    # A backend looks for what a policy restricts in one folder, and would miss what the layer holds.
    restricted = any(
        within(path, each)
        for path in (*(policy.denied or ()), *(policy.read_only or ()))
        for each in (WORKSPACE, plan.working_directory)
    )
    if not (
        policy.staged
        or restricted
        or storage.workspace.exists()
        or lower.stat().st_uid != uid
        or not _can_hold_layers(home)
        or runtime.objections(dataclasses.replace(policy, staged=True))
    ):
        return str(lower)
    _flatten(storage, lower)
    return None


@functools.cache
def _can_hold_layers(folder: Path) -> bool:
    return run_tool("stat", "-f", "-c", "%T", folder).stdout.strip() in _FOR_UPPER_LAYERS


def _flatten(storage: ChatStorage, lower: Path) -> None:
    """Each step moves an entry out of the layer, so a repeat after a crash goes on from there."""
    scrap = storage.folder / "scrap"
    remove_tree(scrap)
    scrap.mkdir()
    if not storage.workspace.exists():
        copy_tree(lower, scrap / "copy")
        (scrap / "copy").rename(storage.workspace)
    with (
        Folder.at(str(storage.folder), unlocking=True) as top,
        Folder.at(str(scrap), unlocking=True) as waste,
    ):
        assert top and waste
        _merge(top, storage.forked.name, top, storage.workspace.name, waste)
    storage.seed_pin.unlink()
    remove_tree(scrap)
    remove_tree(storage.forked)


def _merge(above: Folder, name: str, above_target: Folder, target_name: str, waste: Folder) -> None:
    status = above.status(name)
    with above.child(name) as layer, above_target.child(target_name) as target:
        assert status and layer and target
        for each in layer.names():
            entry, present = layer.status(each), target.status(each)
            assert entry
            with layer.child(each) as child:
                descends = child and present and stat.S_ISDIR(present.st_mode) and not child.is_opaque()
            if descends:
                _merge(layer, each, target, each, waste)
                continue
            if present:
                _move(target, each, waste, new_id())
            if not stat.S_ISCHR(entry.st_mode):  # That marks a deletion.
                _move(layer, each, target, each)
    above_target.chmod(target_name, status.st_mode & 0o777)
    os.utime(
        target_name,
        ns=(status.st_atime_ns, status.st_mtime_ns),
        dir_fd=above_target.fd,
        follow_symlinks=False,
    )


def _move(source: Folder, name: str, target: Folder, new_name: str) -> None:
    with source.child(name), contextlib.suppress(FileNotFoundError):  # A folder must be writable to be moved.
        os.rename(name, new_name, src_dir_fd=source.fd, dst_dir_fd=target.fd)
