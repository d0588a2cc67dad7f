"""What a backend checks before it mounts a workspace that is an overlay."""

import contextlib
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import swapped
from master_service.adapter.runtime.layout import Layout
from sandward.wire.boot import WORKSPACE
from sandward.wire.errors import Reason, Refusal


def prepare_overlay(layout: Layout, work: Path) -> None:
    work.mkdir(exist_ok=True)
    with Folder.at(layout.binds[WORKSPACE].upper, unlocking=True) as upper:
        if upper is None:
            raise swapped(layout.binds[WORKSPACE].upper)
        for inside in (*layout.binds, *layout.masks):
            if inside.startswith(f"{WORKSPACE}/"):
                _require_uncovered(upper, inside)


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
