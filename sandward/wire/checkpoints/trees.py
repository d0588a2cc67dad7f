"""A folder as an object, and what differs between two. Paths are relative, and start with a root's name."""

import os
import stat
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sandward.wire.checkpoints.objects import EMPTY, Blob, Objects
from sandward.wire.checkpoints.shelves import damaged

ROOTS = ("chat", "workspace")
# The third, in a sandbox with a writable root. See layers.py.
LAYER = "root"
# In place of a link group: the file is the image's at that path, and its bytes are not stored.
IN_IMAGE = 2**64 - 1
# A scan takes six of Python's thousand frames for each level.
MAX_DEPTH, MAX_ENTRIES = 120, 1_000_000
_MAX_TREE_BYTES = 2**27
# The mode, the time in seconds and nanoseconds, the size, the digest, the link group, and the name's length.
_ENTRY = struct.Struct(">IqIQ32sQH")
_KINDS = (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)
_NANOSECONDS = 10**9


class Entry(NamedTuple):
    # With the type's bits.
    mode: int
    mtime_ns: int
    # A file's bytes, a link's target, or a folder's entries.
    content: Blob
    # The same for files that are hard links of each other, and otherwise 0.
    group: int = 0

    @property
    def kind(self) -> int:
        return self.mode & 0o170000

    @property
    def is_linked(self) -> bool:
        return self.group not in (0, IN_IMAGE)

    def encoded(self, name: str) -> bytes:
        raw = os.fsencode(name)
        return (
            _ENTRY.pack(self.mode, *divmod(self.mtime_ns, _NANOSECONDS), *self.content, self.group, len(raw))
            + raw
        )


# Stands where something is that was not stored. Whatever is there is left alone.
OMITTED = Entry(0, 0, EMPTY)


class Difference(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None

    @property
    def is_of_substance(self) -> bool:
        """More than a time, or than what a folder holds."""
        if not (self.old and self.new) or self.old.mode != self.new.mode:
            return True
        return not is_folder(self.old) and self.old.content != self.new.content


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == stat.S_IFDIR


def root_entry(tree: Blob) -> Entry:
    return Entry(stat.S_IFDIR, 0, tree)


def put_tree(objects: Objects, entries: Mapping[str, Entry]) -> Blob:
    return objects.put(b"".join(entries[name].encoded(name) for name in sorted(entries, key=os.fsencode)))


def entries_of(objects: Objects, folder: Entry | None) -> dict[str, Entry]:
    """Empty for what is not a folder."""
    if not (folder and is_folder(folder)):
        return {}
    problem = f"object {folder.content.digest.hex()} is not a folder"
    if folder.content.size > _MAX_TREE_BYTES:
        raise damaged(problem)
    data, entries, at = objects.read(folder.content), {}, 0
    while at < len(data):
        if at + _ENTRY.size > len(data):
            raise damaged(problem)
        mode, seconds, nanoseconds, size, digest, group, length = _ENTRY.unpack_from(data, at)
        at += _ENTRY.size + length
        name = data[at - length : at]
        if name in (b"", b".", b"..") or b"/" in name or b"\0" in name or mode & ~0o7777 not in _KINDS:
            raise damaged(problem)
        entries[os.fsdecode(name)] = Entry(
            mode, seconds * _NANOSECONDS + nanoseconds, Blob(size, digest), group
        )
    return entries


def look_up(objects: Objects, tree: Blob, path: str) -> Entry | None:
    """What lies below an omitted path is omitted too."""
    entry: Entry | None = root_entry(tree)
    for name in path.split("/"):
        entry = entry if entry == OMITTED else entries_of(objects, entry).get(name)
    return entry


def differences(
    objects: Objects, old: Entry | None, new: Entry | None, path: str = "", *, with_omitted: bool = False
) -> Iterator[Difference]:
    """Below two entries, a folder before what it holds. It reads only the folders that differ."""
    pending, count = [Difference(path, old, new)], 0
    while pending:
        here = pending.pop()
        if here.path != path:
            yield here
        if (count := count + 1) > 2 * MAX_ENTRIES + 1 or here.path.count("/") > MAX_DEPTH:
            raise damaged("a checkpoint is larger or deeper than any that an agent takes")
        if here.old and here.new and here.old.content == here.new.content and here.old.kind == here.new.kind:
            continue
        olds, news = entries_of(objects, here.old), entries_of(objects, here.new)
        for name in sorted(olds.keys() | news.keys(), reverse=True):
            before, after = olds.get(name), news.get(name)
            if not is_same(before, after) and (with_omitted or OMITTED not in (before, after)):
                pending.append(Difference(f"{here.path}/{name}" if here.path else name, before, after))


def is_same(one: Entry | None, other: Entry | None) -> bool:
    """A link group is only a number that the file system gave."""
    return (one and one[:3]) == (other and other[:3])


def mark_needed(objects: Objects, tree: Blob, needed: set[bytes], seen: set[Blob]) -> None:
    """Adds every object that a tree needs. `seen` has the folders that are done."""
    pending = [root_entry(tree)]
    while pending:
        entry = pending.pop()
        if is_folder(entry):
            if entry.content in seen:
                continue
            seen.add(entry.content)
            pending += entries_of(objects, entry).values()
        if entry.group != IN_IMAGE:
            needed.update(objects.digests(entry.content))


def shown_path(path: str) -> str:
    """As text: below the workspace, or else a whole path."""
    root, _, rest = path.partition("/")
    relative = rest if root == "workspace" and rest else f"/{rest if root == LAYER else path}"
    return os.fsencode(relative).decode(errors="backslashreplace")
