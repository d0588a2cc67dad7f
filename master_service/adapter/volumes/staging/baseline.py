"""The host's folder as the sandbox was shown it, by which a change there meanwhile is told."""

import contextlib
import json
import os
from pathlib import Path

from master_service.adapter.host.folder import Folder
from master_service.adapter.host.state_folder import write_private
from master_service.adapter.volumes.staging.layers import mark_of, walk
from master_service.domain.policy import policy_refusal
from sandward.wire.errors import Reason, Refusal

_MAX_ENTRIES = 1_000_000
_FILE = "baseline.json"


def read_baseline(stage: Path) -> dict[str, str]:
    with contextlib.suppress(FileNotFoundError):
        return dict(json.loads((stage / _FILE).read_text()))
    return {}


def renew_baseline(stage: Path, source: str, lower: Folder, upper: Folder) -> None:
    """At each start. What the stage has changed keeps the mark that it had when it was changed."""
    before, marks = read_baseline(stage), _survey(source)
    try:
        for place in walk(lower, upper):
            if place.differs():
                marks.pop(place.path, None)
                marks.update({place.path: before[place.path]} if place.path in before else {})
    except Refusal:
        marks = before  # Too deep to walk. The sandbox must still start, if only to remove that.
    write_private(stage / _FILE, json.dumps(marks))


def _survey(source: str) -> dict[str, str]:
    marks, pending = {}, [source]
    while pending:
        # What has no mark counts as changed, so what can't be read here fails closed.
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                marks[entry.path[len(source) + 1 :]] = mark_of(entry.stat(follow_symlinks=False))
                pending += [entry.path] * entry.is_dir(follow_symlinks=False)
        if len(marks) > _MAX_ENTRIES:
            problem = f"the folder holds more than {_MAX_ENTRIES} entries"
            raise policy_refusal("staged", problem, Reason.POLICY_UNENFORCEABLE)
    return marks
