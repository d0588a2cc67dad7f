"""What Sandward adds to an image's files: its users, its names, and for a writable root, a way to be "root".

The result must depend on the image alone, since a checkpoint holds only what differs from it.
"""

import stat
from dataclasses import replace
from pathlib import Path

from master_service.adapter.runtime.layout import HOSTNAME, HOSTS
from master_service.adapter.volumes.images.manifests import unsuitable
from master_service.adapter.volumes.images.merging import Node, Tree
from sandward.wire.accounts import Account, find_account, ids_in
from sandward.wire.boot import BASE_ENVIRONMENT, CODE_FOLDER, HOME, SUDO, USER_HOME, WRITABLE_ROOTS_USER

_FIRST_ID, _MAX_TABLE_BYTES = 1000, 2**20
# apt would check that its change of user took effect.
_APT_SETTINGS = 'APT::Sandbox::User "root";\n'
# To flush a file, dpkg would open it for writing after it has set its mode.
_DPKG_SETTINGS = "force-unsafe-io\n"
# So that Debian's sudo, which can't work here, is installed under another name.
_DIVERSION = "/usr/bin/sudo\n/usr/bin/sudo.distrib\n:\n"


def fit(tree: Tree, images_user: str, *, writable: bool) -> tuple[Account, Account]:
    """Gives the user that the agent is shown as, who is never root; and the one that commands are."""
    if not ((etc := tree.root.children.get("etc")) and etc.is_folder):
        tree.root.children["etc"] = Node(stat.S_IFDIR | 0o755)
    tree.root.mode |= 0o755
    passwd, group = (_text(tree, f"etc/{name}") for name in ("passwd", "group"))
    shell = "/bin/bash" if tree.find("bin/bash") else "/bin/sh"
    if 0 not in ids_in(passwd):
        passwd = f"root:x:0:0:root:/root:{shell}\n{passwd}"
    if 0 not in ids_in(group):
        group = f"root:x:0:\n{group}"
    name = WRITABLE_ROOTS_USER if writable else BASE_ENVIRONMENT["USER"]
    if not find_account(name, passwd, group):
        taken = ids_in(passwd) | ids_in(group)
        free = next(each for each in range(_FIRST_ID, _FIRST_ID + len(taken) + 1) if each not in taken)
        passwd += f"{name}:x:{free}:{free}::{HOME}:{shell}\n"
        group += "" if f"\n{name}:" in f"\n{group}" else f"{name}:x:{free}:\n"
    ours, theirs = (find_account(each, passwd, group) for each in (name, images_user or name))
    if not (ours and theirs):
        raise unsuitable(f"its USER, {images_user[:100]!r}, is not in its /etc/passwd or /etc/group")
    if writable:
        _make_writable(tree)
    written = {
        "passwd": passwd,
        "group": group,
        "hosts": HOSTS,
        "hostname": f"{HOSTNAME}\n",
        "resolv.conf": "",
    }
    for file, text in written.items():
        _put(tree, "etc", file, Node(stat.S_IFREG | 0o644, text=text))
    unprivileged = next((each for each in (theirs, ours) if each.uid and each.gid), None)
    return unprivileged or Account(name, _FIRST_ID, _FIRST_ID, HOME), theirs


def _make_writable(tree: Tree) -> None:
    """ "root" has no capability, so it can use only what a file's owner may."""
    for path, node in tree.root.walk():
        node.mode |= 0o700 if node.is_folder else 0o600 if path.startswith("/etc/") else 0o400
    for folder in ("usr/bin", "usr/local/bin"):
        _put(tree, folder, "sudo", Node(stat.S_IFLNK | 0o777, text=SUDO))
    if tree.find("etc/apt"):
        _put(tree, "etc/apt/apt.conf.d", "00sandward", Node(stat.S_IFREG | 0o644, text=_APT_SETTINGS))
    if tree.find("var/lib/dpkg"):
        _put(tree, "etc/dpkg/dpkg.cfg.d", "00sandward", Node(stat.S_IFREG | 0o644, text=_DPKG_SETTINGS))
        if "/usr/bin/sudo" not in (diversions := _text(tree, "var/lib/dpkg/diversions")).split():
            _put(tree, "var/lib/dpkg", "diversions", Node(stat.S_IFREG | 0o644, text=diversions + _DIVERSION))
    for folder in ("/root", USER_HOME, CODE_FOLDER):
        if not tree.find(folder):
            tree.folder(folder)


def _put(tree: Tree, folder: str, name: str, node: Node) -> None:
    parent = tree.folder(folder)
    parent.children[name] = replace(node, mtime_ns=parent.mtime_ns)


def _text(tree: Tree, path: str) -> str:
    node = tree.find(path)
    if not (node and node.stored and node.mode & stat.S_IRUSR):
        return ""
    if node.size > _MAX_TABLE_BYTES:
        raise unsuitable(f"its /{path} is larger than {_MAX_TABLE_BYTES} bytes")
    text = Path(node.stored).read_bytes().decode(errors="surrogateescape")
    return text + "\n" * (text[-1:] not in ("", "\n"))
