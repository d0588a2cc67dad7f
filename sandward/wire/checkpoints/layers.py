"""A writable root in a checkpoint.

Its tree has the whole root, so that it is compared, merged and restored as any folder is. But what is as the
image has it costs nothing: those folders' objects come with the image, and those files are marked IN_IMAGE
and not stored. A record's `base` is the root as the image has it.
"""

from collections.abc import Iterator

from sandward.wire.checkpoints.objects import EMPTY, Blob, Objects
from sandward.wire.checkpoints.records import Record
from sandward.wire.checkpoints.trees import (
    LAYER,
    Difference,
    Entry,
    differences,
    entries_of,
    is_folder,
    root_entry,
)

# Beside an image's files: a store whose one record has its `base`.
LISTING = "listing"


def layer_of(objects: Objects, record: Record) -> Iterator[tuple[str, Entry | None]]:
    """What a layer over the image must hold, each folder before its entries. None marks a deletion."""
    if not is_folder(root := entries_of(objects, root_entry(record.tree)).get(LAYER)):
        return
    yield LAYER, root
    folders = {LAYER}
    for path, _, new in differences(objects, root_entry(record.base), root, LAYER):
        if path.rpartition("/")[0] in folders:
            folders.update([path] * is_folder(new))
            yield path, new


def changes_since(objects: Objects, old: Record | None, tree: Blob, base: Blob) -> Iterator[Difference]:
    """Of substance. A root is compared with its image, if `old` was not on that image."""
    olds, news = (entries_of(objects, root_entry(each)) for each in (old.tree if old else EMPTY, tree))
    if (old.base if old else EMPTY) != base:
        olds.pop(LAYER, None)
        if root := news.get(LAYER):
            olds[LAYER] = root._replace(content=base)
    for name in sorted(olds.keys() | news.keys()):
        top = Difference(name, olds.get(name), news.get(name))
        if top.old and top.new and top.is_of_substance:
            yield top
        yield from (each for each in differences(objects, top.old, top.new, name) if each.is_of_substance)
