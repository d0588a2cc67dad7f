"""Readies a chat's stage to be mounted."""

import contextlib

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import swapped
from master_service.adapter.host.trees import remove_tree
from master_service.adapter.volumes.folders import ChatStorage, make_upper
from master_service.adapter.volumes.staging.applying import finish_applying
from master_service.adapter.volumes.staging.baseline import Baseline
from master_service.adapter.volumes.staging.git import require_git
from master_service.adapter.volumes.staging.layers import walk
from master_service.adapter.volumes.staging.pruning import prune, undo
from sandward.wire.errors import Refusal


def prepare_stage(storage: ChatStorage, source: str, uid: int, gid: int, *, as_git: bool) -> None:
    if as_git:
        require_git()
    finish_applying(storage, source)
    make_upper(storage.upper, source, uid, gid)
    storage.git_review_mark.touch() if as_git else storage.git_review_mark.unlink(missing_ok=True)
    for left_by_a_crash in storage.stage.glob("scratch-*"):
        remove_tree(left_by_a_crash)
    with Folder.at(source, unlocking=False) as lower, Folder.at(str(storage.upper), unlocking=True) as upper:
        if not (lower and upper):
            raise swapped(source)
        if (baseline := Baseline.read(storage.stage)).bases:
            _drop_stale_copies(baseline, lower, upper)
        baseline.renew(source, lower, upper, with_bases=as_git, is_callers=source != str(storage.workspace))


def _drop_stale_copies(baseline: Baseline, lower: Folder, upper: Folder) -> None:
    """Those that were applied, or only touched, would hide what the host has done since."""
    with contextlib.suppress(Refusal):  # Too deep to walk.
        stale = [
            each.path for each in walk(lower, upper) if baseline.is_as_shown(each.path, each.upper, each.new)
        ]
        for path in stale:
            with contextlib.suppress(Refusal):  # Its folder is gone as a whole.
                undo(lower, upper, path)
        prune(lower, upper)
