"""What differs between two checkpoints, in the form that staged changes have."""

import itertools
import os
import stat

from master_service.adapter.volumes.staging.diffs import NOT_SHOWN, unified_diff
from master_service.domain import changes
from master_service.domain.changes import MAX_SHOWN_BYTES, Change, EntryType
from sandward.wire.checkpoints.layers import changes_since
from sandward.wire.checkpoints.objects import EMPTY, Objects
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import Difference, Entry, shown_path

_MAX_PAGE_BYTES, _MAX_LINK_BYTES = 2**20, 4096


def changes_page(
    store: Store, checkpoint: str, base: str, skip: int, size: int, diffs: bool
) -> tuple[list[Change], bool]:
    new = store.find(checkpoint)
    earlier = [each for each in store.records.values() if each.sequence < new.sequence]
    old = store.find(base) if base else earlier[-1] if earlier else None
    shown = changes_since(store.objects, old, new.tree, new.base)
    page, page_bytes = list[Change](), 0
    for difference in itertools.islice(shown, skip, None):
        if len(page) == size or page_bytes > _MAX_PAGE_BYTES:
            return page, True
        sides = (_entry(store.objects, each) for each in (difference.old, difference.new))
        diff = _diff(store.objects, difference) if diffs else ""
        page.append(Change(shown_path(difference.path), next(sides), next(sides), diff=diff))
        page_bytes += len(difference.path.encode(errors="replace")) * 4 + len(diff.encode())
    return page, False


def _entry(objects: Objects, entry: Entry | None) -> changes.Entry | None:
    if entry is None:
        return None
    kind, size = EntryType.of_mode(entry.kind), entry.content.size
    target = objects.read(entry.content) if kind == EntryType.SYMLINK and size <= _MAX_LINK_BYTES else b""
    return changes.Entry(
        kind, entry.mode & 0o777, min(size, 2**62) * (kind != EntryType.DIRECTORY), os.fsdecode(target)
    )


def _diff(objects: Objects, difference: Difference) -> str:
    _, old, new = difference
    if old and new and old.kind != new.kind:  # As in git, one goes and another comes.
        return _diff(objects, difference._replace(new=None)) + _diff(objects, difference._replace(old=None))
    blobs = [each.content if each and each.kind != stat.S_IFDIR else EMPTY for each in (old, new)]
    if blobs[0] == blobs[1]:
        return ""
    # An image's files are not in the store.
    if any(each.size > MAX_SHOWN_BYTES or not objects.has(each) for each in blobs):
        return NOT_SHOWN
    return unified_diff(*map(objects.read, blobs))
