"""Readies a chat's stage to be mounted."""

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import swapped
from master_service.adapter.volumes.folders import ChatStorage, make_upper
from master_service.adapter.volumes.staging.applying import finish_applying
from master_service.adapter.volumes.staging.baseline import renew_baseline


def prepare_stage(storage: ChatStorage, source: str, uid: int, gid: int) -> None:
    finish_applying(storage, source)
    make_upper(storage.upper, source, uid, gid)
    with Folder.at(source, unlocking=False) as lower, Folder.at(str(storage.upper), unlocking=True) as upper:
        if not (lower and upper):
            raise swapped(source)
        renew_baseline(storage.stage, source, lower, upper)
