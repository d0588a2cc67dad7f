"""Takes entries out of an upper layer that is not mounted."""

import os
import stat
from pathlib import Path

from master_service.adapter.host.folder import Folder, child_of
from master_service.adapter.host.trees import remove_tree
from master_service.adapter.volumes.staging.layers import MAX_DEPTH, is_folder, place_in
from sandward.wire.errors import field_refusal


def prune(lower: Folder, upper: Folder, depth: int = 0) -> None:
    """Remove what no longer differs, which would otherwise hide what the host does next."""
    for name in upper.names():
        place = place_in(lower, upper, name)
        if not is_folder(place.new):
            if not place.differs() and not (place.old is None and _is_special(upper, name)):
                os.unlink(name, dir_fd=upper.fd)
        elif is_folder(place.old) and depth < MAX_DEPTH:
            with lower.child(name) as below, upper.child(name) as above:
                if not (below and above):
                    continue
                _spell_out(below, above)
                prune(below, above, depth + 1)
                empty = not above.names()
            if empty and not place.differs():
                os.rmdir(name, dir_fd=upper.fd)


def undo(lower: Folder | None, upper: Folder, path: str, reached: str = "") -> None:
    """Let the host's entry show again."""
    name, _, rest = path.partition("/")
    if (status := upper.status(name)) is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        if rest:
            raise field_refusal("paths", f"the folder {reached}{name} is gone as a whole; name that")
        os.unlink(name, dir_fd=upper.fd)
    elif not rest:
        remove_tree(Path(f"/proc/{os.getpid()}/fd/{upper.fd}", name))
    else:
        with child_of(lower, name) as below, upper.child(name) as above:
            if above:
                if below:
                    _spell_out(below, above)
                undo(below, above, rest, f"{reached}{name}/")


def _spell_out(lower: Folder, upper: Folder) -> None:
    """Make an opaque folder hide each entry by name. No step changes what it shows."""
    if upper.is_opaque():
        for name in lower.names():
            if upper.status(name) is None:
                os.mknod(name, stat.S_IFCHR, 0, dir_fd=upper.fd)
            with upper.child(name) as inner:
                if inner:
                    inner.set_opaque(True)
        upper.set_opaque(False)


def _is_special(upper: Folder, name: str) -> bool:
    """A pipe or a socket of the workload's."""
    status = upper.status(name)
    return status is not None and not stat.S_ISCHR(status.st_mode)
