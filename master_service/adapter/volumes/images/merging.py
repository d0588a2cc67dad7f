"""Lays an image's layers over each other, in memory. A link is followed as it would be inside the image."""

import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from master_service.adapter.volumes.images.manifests import unsuitable
from master_service.adapter.volumes.images.unpacking import FILES, HARD_LINK, LEFT_OUT, Item, items_of
from sandward.wire.checkpoints.trees import MAX_DEPTH, MAX_ENTRIES

WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MAX_LINKS, _MAX_NAME_BYTES = 40, 255
_IMPLIED_FOLDER = stat.S_IFDIR | 0o755


@dataclass(slots=True)
class Node:
    mode: int
    mtime_ns: int = 0
    # Of a regular file: where a layer keeps it; or else `text` is its content. Of a link, `text` is its
    # target.
    stored: str = ""
    text: str = ""
    size: int = 0
    digest: str = ""
    children: dict[str, "Node"] = field(default_factory=dict)
    # The last layer that has it, or anything below it. A layer's whiteouts spare that layer's own entries.
    layer: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def walk(self, path: str = "") -> Iterator[tuple[str, "Node"]]:
        """All below it, each folder before what it holds."""
        for name, child in self.children.items():
            yield f"{path}/{name}", child
            yield from child.walk(f"{path}/{name}")


class Tree:
    def __init__(self, layers: Iterable[Path]) -> None:
        self.root, self._layer, self._count = Node(_IMPLIED_FOLDER), 0, 0
        for self._layer, folder in enumerate(layers, 1):
            for number, item in enumerate(items_of(folder)):
                self._apply(item, f"{folder}/{FILES}/{number}")

    def find(self, path: str) -> Node | None:
        trail = self._trail(path, make=False)
        return trail[-1] if trail else None

    def folder(self, path: str) -> Node:
        """Made if it is missing."""
        trail = self._trail(path, make=True)
        if not (trail and trail[-1].is_folder):
            raise unsuitable(f"the image puts something below {'/' + path[:200]!r}, which is not a folder")
        for each in trail:
            each.layer = self._layer
        return trail[-1]

    def _apply(self, item: Item, stored: str) -> None:
        above, _, name = item.path.rpartition("/")
        if name.startswith(WHITEOUT):
            if folder := self.find(above):
                self._remove_lower(folder, [*folder.children] if name == _OPAQUE else [name[len(WHITEOUT) :]])
            return
        if not name:
            if stat.S_ISDIR(item.mode):
                self.root.mode, self.root.mtime_ns = item.mode, item.mtime_ns
            return
        node, siblings = self._node(item, stored), self.folder(above).children
        if node.is_folder and name in siblings:
            node.children = siblings[name].children
        siblings.pop(name, None)
        if node.mode != LEFT_OUT:
            self._add(siblings, name, node)

    def _node(self, item: Item, stored: str) -> Node:
        if item.mode != HARD_LINK:
            stored *= stat.S_ISREG(item.mode)
            return Node(
                item.mode, item.mtime_ns, stored, item.target, item.size, item.digest, layer=self._layer
            )
        above, _, name = item.target.rpartition("/")
        other = (folder := self.find(above)) and folder.children.get(name)
        if not other or other.is_folder:
            problem = f"is a hard link to {'/' + item.target[:200]!r}, which is no file of the image's"
            raise unsuitable(f"{'/' + item.path[:200]!r} {problem}")
        return replace(other, children={}, layer=self._layer)

    def _add(self, siblings: dict[str, Node], name: str, node: Node) -> None:
        self._count += 1
        if self._count > 2 * MAX_ENTRIES:
            raise unsuitable(f"its layers have more than {2 * MAX_ENTRIES} entries")
        if len(name.encode(errors="surrogateescape")) > _MAX_NAME_BYTES:
            raise unsuitable(f"a layer has a name that no file can have: {name[:200]!r}")
        siblings[name] = node

    def _remove_lower(self, folder: Node, names: list[str]) -> None:
        for name in names:
            if (child := folder.children.get(name)) and child.layer < self._layer:
                del folder.children[name]
            elif child:
                self._remove_lower(child, [*child.children])

    def _trail(self, path: str, *, make: bool) -> list[Node] | None:
        """From the root to what the path leads to."""
        trail, remaining, links = [self.root], path.split("/")[::-1], 0
        while remaining:
            if (name := remaining.pop()) in ("", ".", ".."):
                del trail[max(len(trail) - (name == ".."), 1) :]
                continue
            if len(trail) >= MAX_DEPTH - 1 or links > _MAX_LINKS:
                raise unsuitable(f"{'/' + path[:200]!r} is nested too deeply, or leads round in links")
            if not trail[-1].is_folder or not (make or name in trail[-1].children):
                return None
            if name not in trail[-1].children:
                self._add(trail[-1].children, name, Node(_IMPLIED_FOLDER, layer=self._layer))
            if stat.S_ISLNK((node := trail[-1].children[name]).mode):
                trail, links = trail[:1] if node.text.startswith("/") else trail, links + 1
                remaining += node.text.split("/")[::-1]
            else:
                trail.append(node)
        return trail
