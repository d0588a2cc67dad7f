"""What a sandbox's start needs of the stored images. Every such start waits for this, so it imports little.

An image is held by its names, by each sandbox that runs on it, and by each chat that has a layer over it.
"""

import fcntl
import json
import os
from pathlib import Path

from master_service.adapter.volumes.images.folders import DESCRIPTION, ImageFolders, root_folder
from master_service.usecase.ports.runtime import RootMount
from sandward.wire.accounts import Account
from sandward.wire.boot import IMAGES_FILES


def hold(home: Path, key: str, sandbox_id: str, *, while_this_runs: bool) -> None:
    """Until the sandbox's run folder is gone from `home`; or for one that has none there, this process."""
    with (folders := ImageFolders.of_key(home, key)).in_use():
        folders.require(key)
        if not (folders.holds / sandbox_id).exists():
            (folders.holds / sandbox_id).write_text(key)
        if while_this_runs:
            fcntl.flock(os.open(folders.holds / sandbox_id, os.O_RDONLY), fcntl.LOCK_SH)


def root_mount(home: Path, key: str, owner: tuple[int, int], upper: str) -> RootMount:
    image = (folders := ImageFolders.of_key(home, key)).require(key)
    if not (root := root_folder(image, owner, writable=bool(upper))).exists():
        from master_service.adapter.volumes.images.roots import write_root

        with folders.in_use():
            for each in ((os.geteuid(), os.getegid()), owner):
                write_root(folders, image, key, each, writable=bool(upper))
    environment, agents, default = json.loads((root / DESCRIPTION).read_bytes())
    written = (root / DESCRIPTION).stat().st_mtime
    return RootMount(
        str(root), str(root / IMAGES_FILES), upper, environment, Account(*agents), Account(*default), written
    )
