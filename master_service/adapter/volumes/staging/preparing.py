"""Readies a chat's stage to be mounted."""

import os

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import swapped
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.staging.applying import finish_applying
from master_service.adapter.volumes.staging.baseline import renew_baseline


def prepare_stage(storage: ChatStorage, source: str, uid: int, gid: int) -> None:
    finish_applying(storage, source)
    storage.upper.mkdir(parents=True, exist_ok=True)
    # The overlay's root shows the upper folder's owner and mode.
    storage.upper.chmod(os.stat(source).st_mode & 0o2777 | 0o700)
    if os.geteuid() == 0:
        os.chown(storage.upper, uid, gid)
    with Folder.at(source, unlocking=False) as lower, Folder.at(str(storage.upper), unlocking=True) as upper:
        if not (lower and upper):
            raise swapped(source)
        renew_baseline(storage.stage, source, lower, upper)
