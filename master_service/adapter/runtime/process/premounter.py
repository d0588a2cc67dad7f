"""Makes the mounts that an old bubblewrap can't, and then becomes that bubblewrap.

It is a script, which an outer bubblewrap runs with capabilities in a mount namespace that nothing else
sees. The Nth mount is made at FOLDER/N, and the inner bubblewrap binds it from there into the sandbox.
Each launch waits for it, so it imports next to nothing.

Usage: premounter.py FOLDER [tmpfs BYTES | bind SOURCE | overlay COUNT LOWER... UPPER WORK]... -- COMMAND...
"""

import ctypes
import os
import sys

# The same on every architecture.
_OPEN_TREE, _MOVE_MOUNT = 428, 429
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 1, 4
_MS_NOSUID, _MS_NODEV = 2, 4
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4
# The stage is read as plain files, whatever this kernel's defaults are.
_OVERLAY_OPTIONS = "userxattr,index=off,metacopy=off"
_libc = ctypes.CDLL(None, use_errno=True)


def main(folder: str, *arguments: str) -> None:
    words, trees = iter(arguments), {}
    for number, kind in enumerate(iter(words.__next__, "--")):
        place = f"{folder}/{number}"
        if kind == "bind":
            trees[place] = _copy_of_tree(next(words))
        elif kind == "tmpfs":
            _mount(kind, place, f"mode=1777,size={next(words)}", "a tmpfs")
        else:
            paths = [next(words) for _ in range(int(next(words)) + 2)]
            *lowers, upper, work = (each and f"/proc/self/fd/{_open_exactly(each)}" for each in paths)
            layers = f"lowerdir={':'.join(lowers)}," + (upper and f"upperdir={upper},workdir={work},")
            _mount(kind, place, layers + _OVERLAY_OPTIONS, f"an overlay on {paths[0]}")
    # Only now, or the copy of a folder above this one would hold each copy before it.
    for place, tree in trees.items():
        (os.mkdir if os.path.isdir(f"/proc/self/fd/{tree}") else os.mknod)(place)
        target = os.fsencode(place)
        _check(_libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH), place)
    # bubblewrap refuses an ordinary user who has capabilities.
    clearing = map(ctypes.c_ulong, (_PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
    _check(_libc.prctl(_PR_CAP_AMBIENT, *clearing), "with capabilities that can't be dropped")
    command = [*words]
    os.execve(command[0], command, {})


def _open_exactly(path: str) -> int:
    """What is mounted is the descriptor, so a link that is swapped in later changes nothing."""
    fd = os.open(path, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{fd}") != path:
        sys.exit(f"{path} leads elsewhere than when it was checked")
    return fd


def _copy_of_tree(path: str) -> int:
    source, flags = _open_exactly(path), _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_EMPTY_PATH | _AT_RECURSIVE
    tree = _check(_libc.syscall(_OPEN_TREE, source, b"", flags), path)
    os.close(source)
    return tree


def _mount(kind: str, place: str, options: str, what: str) -> None:
    os.mkdir(place)
    flags = ctypes.c_ulong(_MS_NOSUID | _MS_NODEV)
    _check(_libc.mount(kind.encode(), os.fsencode(place), kind.encode(), flags, options.encode()), what)


def _check(result: int, what: str) -> int:
    if result < 0:
        sys.exit(f"can't mount {what}: {os.strerror(ctypes.get_errno())}")
    return result


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
