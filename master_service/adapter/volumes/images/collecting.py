"""Removes the images and layers that nothing holds. Blocks."""

import contextlib
import fcntl
import json
from pathlib import Path

from master_service.adapter.host.locks import locked
from master_service.adapter.host.trees import remove_tree
from master_service.adapter.volumes.images.folders import CONFIG, FOLDER, ImageFolders
from master_service.adapter.volumes.images.manifests import Config, parsed
from master_service.domain.identity import new_id

_RESUMABLE_SECONDS = 86400


def collect(home: Path, now: float) -> None:
    """It passes over a tenant whose images are being added to, for the next call."""
    for folders in map(ImageFolders, (home / FOLDER).glob("*")):
        with contextlib.suppress(BlockingIOError):
            with locked(folders.folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                for unused in _unused(home, folders, now):
                    unused.rename(folders.drafts / new_id())
                waste = list(folders.drafts.glob("*"))
            for each in waste:
                remove_tree(each)


def _unused(home: Path, folders: ImageFolders, now: float) -> list[Path]:
    images = {each.name: each for each in folders.images.glob("*")}
    unused = images.keys() - {each.key for each in folders.all_named()}
    sandboxes = {each.name for each in home.glob("run/*/*")}
    for hold in list(folders.holds.glob("*")):
        if hold.name in sandboxes or _is_locked(hold):
            unused.discard(hold.read_text())
        else:
            hold.unlink()
    for chats in ("chats/*", "chats/seeds/*") if unused else ():
        unused -= {each.name for each in home.glob(f"{chats}/roots/*")}
    stale = [each for each in folders.unfinished.glob("*") if each.stat().st_mtime < now - _RESUMABLE_SECONDS]
    needed = set[str]()
    for key in images.keys() - unused:
        needed.update(parsed(Config, (images[key] / CONFIG).read_bytes(), CONFIG).layers)
    for marker in set(folders.unfinished.glob("*.json")) - set(stale):
        with contextlib.suppress(ValueError):  # A crash cut it short, before any layer came.
            needed.update(json.loads(marker.read_bytes()))
    layers = [each for each in folders.layers.glob("*") if each.name not in needed]
    return [*stale, *(images[key] for key in unused), *layers]


def _is_locked(hold: Path) -> bool:
    with contextlib.suppress(BlockingIOError), locked(hold, fcntl.LOCK_EX | fcntl.LOCK_NB):
        return False
    return True
