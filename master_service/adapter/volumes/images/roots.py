"""Writes an image as the folder that sandboxes mount, of hard links to its layers' files. Blocks.

An image has a root for each owner that needs one, in a read-only and a writable form. The writable one comes
with a listing: its folders as a checkpoint's objects, from which an agent works out what has changed.
"""

import json
import os
import stat
import time
from pathlib import Path

from master_service.adapter.host.locks import locked
from master_service.adapter.host.trees import copy_tree, flush_file_system, give_tree
from master_service.adapter.volumes.images.fitting import fit
from master_service.adapter.volumes.images.folders import CONFIG, DESCRIPTION, ImageFolders, root_folder
from master_service.adapter.volumes.images.manifests import Config, parsed
from master_service.adapter.volumes.images.merging import Node, Tree
from sandward.wire.boot import IMAGES_FILES
from sandward.wire.checkpoints.layers import LISTING
from sandward.wire.checkpoints.objects import EMPTY, Blob, Objects, blob_of
from sandward.wire.checkpoints.records import FOUND, Record
from sandward.wire.checkpoints.shelves import FolderShelf
from sandward.wire.checkpoints.store import Store
from sandward.wire.checkpoints.trees import IN_IMAGE, Entry, put_tree


def write_root(
    folders: ImageFolders, image: Path, key: str, owner: tuple[int, int], *, writable: bool
) -> None:
    """Unless it is there. `image` is the folder that has its configuration."""
    target, own = root_folder(image, owner, writable=writable), (os.geteuid(), os.getegid())
    with locked(image), folders.draft() as draft:
        if target.exists():
            return
        if owner != own:  # The links would give the layers' files away.
            copy_tree(root_folder(image, own, writable=writable), draft)
            give_tree(draft, *owner)
            os.utime(draft / DESCRIPTION)  # The gate takes what was born by this time for the image's.
        else:
            config = parsed(Config, (image / CONFIG).read_bytes(), CONFIG)
            tree = Tree(folders.layers / each for each in config.layers)
            users = fit(tree, config.user, writable=writable)
            write_tree(tree.root, draft / IMAGES_FILES)
            (draft / DESCRIPTION).write_text(json.dumps([config.environment, *users]))
            if writable:
                _write_listing(tree.root, draft / LISTING, key)
        flush_file_system(draft)
        draft.rename(target)


def write_tree(root: Node, target: Path) -> None:
    """Each path's parents were made here as folders, so no call follows a link."""
    nodes = [(str(target), root), *root.walk(str(target))]
    for path, node in nodes:
        if node.is_folder:
            os.mkdir(path, 0o700)
        elif stat.S_ISLNK(node.mode):
            os.symlink(node.text, path)
        elif stat.S_ISFIFO(node.mode):
            os.mkfifo(path)
        elif not node.stored:
            with open(path, "xb") as file:
                file.write(os.fsencode(node.text))
        elif os.stat(node.stored).st_mode == node.mode:
            os.link(node.stored, path)
        else:
            copy_tree(Path(node.stored), Path(path))
    for path, node in reversed(nodes):
        if not (node.stored and os.lstat(path).st_nlink > 1):
            if not stat.S_ISLNK(node.mode):
                os.chmod(path, stat.S_IMODE(node.mode))
            os.utime(path, ns=(node.mtime_ns, node.mtime_ns), follow_symlinks=False)


def _write_listing(root: Node, folder: Path, key: str) -> None:
    folder.mkdir()
    with FolderShelf.at(folder) as shelf:
        store = Store(shelf)
        store.add(Record(1, time.time(), FOUND, EMPTY, image=key, base=_entry(store.objects, root).content))


def _entry(objects: Objects, node: Node) -> Entry:
    if node.is_folder:
        entries = {name: _entry(objects, child) for name, child in node.children.items()}
        return Entry(node.mode, node.mtime_ns, put_tree(objects, entries))
    if not stat.S_ISREG(node.mode):
        return Entry(node.mode, node.mtime_ns, objects.put(os.fsencode(node.text)))
    content = Blob(node.size, bytes.fromhex(node.digest)) if node.stored else blob_of(os.fsencode(node.text))
    return Entry(node.mode, node.mtime_ns, content, IN_IMAGE)
