"""Readies a chat's stage to be mounted."""

import contextlib
import os
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.runtime.layout import Layout, swapped
from master_service.adapter.volumes.staging.applying import finish_applying
from master_service.adapter.volumes.staging.baseline import renew_baseline
from master_service.adapter.volumes.storage import ChatStorage
from master_service.domain.sandbox import Plan
from sandward.wire.boot import WORKSPACE
from sandward.wire.errors import Reason, Refusal


def prepare_stage(storage: ChatStorage, plan: Plan, layout: Layout, work: Path, uid: int, gid: int) -> None:
    source = plan.workspace or str(storage.workspace)
    finish_applying(storage, source)
    storage.upper.mkdir(parents=True, exist_ok=True)
    work.mkdir(exist_ok=True)
    # The overlay's root shows the upper folder's owner and mode.
    storage.upper.chmod(os.stat(source).st_mode & 0o2777 | 0o700)
    if os.geteuid() == 0:
        os.chown(storage.upper, uid, gid)
    with Folder.at(source, unlocking=False) as lower, Folder.at(str(storage.upper), unlocking=True) as upper:
        if not (lower and upper):
            raise swapped(source)
        for inside in (*layout.binds, *layout.masks):
            if inside.startswith(f"{WORKSPACE}/"):
                _require_uncovered(upper, inside)
        renew_baseline(storage.stage, source, lower, upper)


def _require_uncovered(upper: Folder, inside: str) -> None:
    """A mount point was found in the host's folder. In the stage, an earlier workload may have put a link."""
    with contextlib.ExitStack() as stack:
        for name in inside.removeprefix(f"{WORKSPACE}/").split("/"):
            if upper.status(name) is None:
                return
            child = stack.enter_context(upper.child(name))
            if child is None or child.is_opaque():
                problem = (
                    f"the policy restricts {inside}, which the chat has changed; apply or discard that first"
                )
                raise Refusal(Reason.CHANGES_PENDING, problem)
            upper = child
