"""Discarding under a running sandbox. A mounted layer must not be changed from outside, so the sandbox puts
the host's entries back itself, and the master then checks that it did.
"""

import io
import os
import tarfile
from collections.abc import Sequence

from master_service.adapter.volumes.staging.comparing import Layers
from master_service.adapter.volumes.staging.diffs import content_of
from master_service.adapter.volumes.staging.layers import Place, is_folder
from master_service.domain.changes import EntryType, Reversal, Selection, folders_above

# What one command and its input can hold.
_MAX_NAMES_BYTES, _MAX_ARCHIVE_BYTES = 32 * 1024, 3 * 2**19
_SCRIPT = 'rm -rf -- "$@" && tar -xmpf -'
_TAR_TYPES = {
    EntryType.FILE: tarfile.REGTYPE,
    EntryType.DIRECTORY: tarfile.DIRTYPE,
    EntryType.SYMLINK: tarfile.SYMTYPE,
}


def paths_to_discard(layers: Layers, selection: Selection) -> list[str] | None:
    """The fewest that cover the selection and nothing that it excludes. Empty for all, and None for none."""
    if not selection.exclude:
        return layers.named(selection.paths)
    changed = [each.path for each in _differing(layers, selection.paths)]
    kept = {each for each in changed if any(map(selection.excludes, (each, *folders_above(each))))}
    dropped = set(changed) - kept - {folder for path in kept for folder in folders_above(path)}
    return [each for each in changed if each in dropped and dropped.isdisjoint(folders_above(each))] or None


def reversal(layers: Layers, paths: Sequence[str]) -> Reversal | None:
    """None if there is too much to put back, or something that can't be."""
    removed, restored, archive = set[str](), [], io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for place in _differing(layers, paths):
            old, new = place.old, place.new
            if (
                new
                and not (is_folder(old) and is_folder(new))
                and removed.isdisjoint(folders_above(place.path))
            ):
                removed.add(place.path)
            if old:
                if (
                    old.type not in _TAR_TYPES
                    or (content := content_of(layers.lower, place.path, old)) is None
                ):
                    return None
                entry = tarfile.TarInfo(place.path)
                entry.type, entry.mode, entry.linkname = _TAR_TYPES[old.type], old.mode, old.link_target
                entry.size = len(content) if old.type == EntryType.FILE else 0
                tar.addfile(entry, io.BytesIO(content))
                restored.append(place.path)
            if archive.tell() > _MAX_ARCHIVE_BYTES or len(removed) > _MAX_NAMES_BYTES:
                return None
    names = "".join(removed)
    if len(os.fsencode(names)) > _MAX_NAMES_BYTES or not names.isprintable():
        return None
    argv = ["bash", "-c", _SCRIPT, "discard", *sorted(removed)] if removed or restored else []
    return Reversal(argv, archive.getvalue(), restored)


def is_reverted(layers: Layers, paths: Sequence[str]) -> bool:
    return next(_differing(layers, paths), None) is None


def _differing(layers: Layers, paths: Sequence[str]) -> "filter[Place]":
    named = Selection(tuple(layers.named(paths)))
    return filter(lambda place: named.includes(place.path) and place.differs(), layers.differences(named))
