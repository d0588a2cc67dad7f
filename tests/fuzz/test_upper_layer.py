"""Any upper layer, made by hand and so stranger than a kernel's, against a model of the overlay."""

import contextlib
import os
import random
import stat
from pathlib import Path

import pytest

from master_service.adapter.grpc.change_messages import change_message, held_changes
from master_service.adapter.host.folder import Folder
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.local import LocalVolumes
from master_service.adapter.volumes.staging.baseline import Baseline
from master_service.domain.changes import Selection, Stage
from tests.fuzz.mutation import SCALE
from tests.policy.conftest import fill, snapshot

NAMES = ["a", "b", ".git", "-rf", "new\nline", "\udcff", ".wh.a", "x" * 255]
OPAQUE = "user.overlay.opaque"


def grow(folder, choices, outside, *, upper, depth=0):
    folder.mkdir(parents=True, exist_ok=True)
    for place in (folder / name for name in choices.sample(NAMES, choices.randint(0, 6))):
        kind = choices.choice(["file", "folder", "folder", "link", *["whiteout", "pipe", "opaque"] * upper])
        if kind in ("folder", "opaque") and depth < 2:
            grow(place, choices, outside, upper=upper, depth=depth + 1)
            if kind == "opaque":
                os.setxattr(place, OPAQUE, b"y")
        elif kind == "link":
            place.symlink_to(choices.choice([outside, outside / "a", "..", "a", "\udcfe"]))
        elif kind in ("whiteout", "pipe"):
            os.mknod(place, stat.S_IFCHR if kind == "whiteout" else stat.S_IFIFO | 0o644)
        else:
            place.write_bytes(choices.choice([b"", b"text\n", b"no end", b"\0\xff", b"\xff\n"]))
            place.chmod(choices.choice([0o644, 0o755, 0o400, *[0o6755] * upper]))


def merged(lower, upper):
    """What a sandbox would see, less what is never carried over."""
    seen = snapshot(lower)
    for path, (mode, content) in sorted(snapshot(upper).items()):
        joins = stat.S_ISDIR(mode) and OPAQUE not in os.listxattr(upper / path)
        seen = {each: entry for each, entry in seen.items() if joins or not Path(each).is_relative_to(path)}
        if not (stat.S_ISCHR(mode) or stat.S_ISFIFO(mode)):
            seen[path] = (mode & ~0o6000, content)
    return seen


@pytest.mark.long
@pytest.mark.parametrize("part", range(2))
async def test_applying_any_upper_layer_gives_what_the_sandbox_saw(scratch, part):
    outside = fill(scratch / "outside", {"a": "untouched"})
    before, applied = snapshot(outside, times=True), 0
    for seed in range(part, 80 * SCALE, 2):
        choices, stage = random.Random(seed), Stage(str(seed), "")
        storage, stages = ChatStorage.of(scratch, str(seed)), LocalVolumes(scratch, 0).stages
        grow(storage.workspace, choices, outside, upper=False)
        storage.upper.mkdir(parents=True)
        with contextlib.ExitStack() as stack:
            layers = (
                stack.enter_context(Folder.at(str(each), unlocking=True))
                for each in (storage.workspace, storage.upper)
            )
            Baseline.read(storage.stage).renew(
                str(storage.workspace), *layers, with_bases=False, is_callers=False
            )
        grow(storage.upper, choices, outside, upper=True)
        expected = merged(storage.workspace, storage.upper)

        changes, *_ = await stages.page(stage, Selection(), after="", size=1000, diffs=True)
        assert all(change_message(each).SerializeToString() for each in changes)
        if changes:
            proposal, applied = await stages.propose(stage, Selection()), applied + 1
            assert held_changes(Selection(), stage, proposal)["digest"]
            assert await stages.apply(stage, Selection(), proposal.digest, "t", mounted=False) == [], seed
        assert snapshot(storage.workspace) == expected, seed
        assert not await stages.has_changes(stage), seed
    assert applied > 20 and snapshot(outside, times=True) == before
