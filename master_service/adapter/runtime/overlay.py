"""What a backend checks before it mounts an overlay."""

import contextlib
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.paths import swapped
from master_service.adapter.runtime.layout import Layout
from sandward.wire.errors import Reason, Refusal


def prepare_overlays(layout: Layout, work: Path) -> None:
    for mount, bind in layout.binds.items():
        if not bind.upper:
            continue
        bind.work_in(work).mkdir(parents=True, exist_ok=True)
        with Folder.at(bind.upper, unlocking=True) as upper:
            if upper is None:
                raise swapped(bind.upper)
            for inside in (*layout.binds, *layout.masks):
                if inside.startswith(f"{mount}/"):
                    _require_uncovered(upper, mount, inside)


def _require_uncovered(upper: Folder, mount: str, inside: str) -> None:
    """A mount point was found in the host's folder. In the layer, an earlier workload may have put a link."""
    with contextlib.ExitStack() as stack:
        for name in inside.removeprefix(f"{mount}/").split("/"):
            if upper.status(name) is None:
                return
            child = stack.enter_context(upper.child(name))
            if child is None or child.is_opaque():
                problem = (
                    f"the policy restricts {inside}, which the chat has changed; apply or discard that first"
                )
                raise Refusal(Reason.CHANGES_PENDING, problem)
            upper = child
