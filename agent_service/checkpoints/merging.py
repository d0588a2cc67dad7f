"""Makes one change to a tree that may have changed in other ways since."""

from dataclasses import dataclass, field

from sandward.wire.checkpoints.objects import Blob, Objects
from sandward.wire.checkpoints.trees import (
    OMITTED,
    Difference,
    Entry,
    differences,
    entries_of,
    is_folder,
    is_same,
    put_tree,
    root_entry,
)


@dataclass
class Merge:
    objects: Objects
    # Whether the change wins wherever the two meet.
    force: bool = False
    conflicts: list[str] = field(default_factory=list)

    def tree(self, old: Blob, new: Blob, current: Blob) -> Blob:
        """`current`, with what differs from `old` to `new`."""
        merged = self._entry("", root_entry(old), root_entry(new), root_entry(current))
        assert merged
        return merged.content

    def _entry(self, path: str, old: Entry | None, new: Entry | None, current: Entry | None) -> Entry | None:
        if is_same(old, new) or OMITTED in (old, new, current):
            return current
        if old and new and current and all(map(is_folder, (old, new, current))):
            return self._folder(path, old, new, current)
        if self.force or not (changed := self._changed(path, old, current)):
            return new
        if self._changed(path, new, current):
            self.conflicts += changed
        return current

    def _folder(self, path: str, old: Entry, new: Entry, current: Entry) -> Entry:
        olds, news, merged = (entries_of(self.objects, each) for each in (old, new, current))
        for name in sorted(olds.keys() | news.keys()):
            below = f"{path}/{name}" if path else name
            if entry := self._entry(below, olds.get(name), news.get(name), merged.pop(name, None)):
                merged[name] = entry
        if old.mode != new.mode and current.mode not in (old.mode, new.mode) and not self.force:
            self.conflicts.append(path)
        mode = new.mode if self.force or old.mode != new.mode else current.mode
        mtime = new.mtime_ns if self.force or current.mtime_ns == old.mtime_ns else current.mtime_ns
        return Entry(mode, mtime, put_tree(self.objects, merged))

    def _changed(self, path: str, old: Entry | None, new: Entry | None) -> list[str]:
        if Difference(path, old, new).is_of_substance and (old or new):
            return [path]
        return [each.path for each in differences(self.objects, old, new, path) if each.is_of_substance]
