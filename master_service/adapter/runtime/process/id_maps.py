"""Under a master that is root: which user and group a workload sees, for those that it is on the host.

Some programs refuse to run as root, and others try what only root can do. So root's ids are shown as 65532.
"""

import functools
import itertools
from pathlib import Path

from sandward.wire.boot import ROOT_STAND_IN

_MAPS = ("uid_map", "gid_map")


def shown_owner(owner: tuple[int, int]) -> tuple[int, int]:
    uid, gid = (ROOT_STAND_IN if _swaps(*each) else each[1] for each in zip(_MAPS, owner, strict=True))
    return uid, gid


def map_all_ids(pid: int, owner: tuple[int, int], shown: tuple[int, int]) -> None:
    """Left alone, bubblewrap maps only root, and the agent could become no other user."""
    for name, own, other in zip(_MAPS, owner, shown, strict=True):
        swapped = {own: other, other: own}
        lines = []
        for ids in _ranges(name):
            cuts = sorted({ids.start, ids.stop, *(n + k for n in swapped if n in ids for k in (0, 1))})
            lines += [f"{swapped.get(a, a)} {a} {b - a}\n" for a, b in itertools.pairwise(cuts)]
        Path(f"/proc/{pid}/{name}").write_text("".join(lines))


def _swaps(name: str, own: int) -> bool:
    """A master in a small user namespace may have no such id to give."""
    return own == 0 and any(ROOT_STAND_IN in each for each in _ranges(name))


@functools.cache
def _ranges(name: str) -> list[range]:
    lines = (map(int, line.split()) for line in Path(f"/proc/self/{name}").read_text().splitlines())
    return [range(first, first + count) for first, _, count in lines]
