"""All that a checkpoint promises to bring back, of a folder on the host or in a sandbox."""

import hashlib
import inspect
import json
import os
import stat

from tests.support.calls import sh


def describe(root, times=True):
    """By path: the mode, the time, the content, and the first other path of the same file."""
    found, inodes, pending = {}, {}, ["."]
    while pending:
        path = pending.pop()
        status, content = os.lstat(place := os.path.join(root, path)), None
        locked = not stat.S_ISLNK(status.st_mode) and ~status.st_mode & (
            0o500 if os.path.isdir(place) else 0o400
        )
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(place)
        elif stat.S_ISDIR(status.st_mode) and not locked:
            pending += [f"{path}/{name}" for name in sorted(os.listdir(place))]
        elif stat.S_ISREG(status.st_mode) and not locked:
            with open(place, "rb") as file:
                content = [
                    hashlib.file_digest(file, "sha256").hexdigest(),
                    inodes.setdefault(status.st_ino, path),
                ]
        found[path] = [status.st_mode, status.st_mtime_ns * times, content]
    return found


def describe_inside(sandbox, root="/workspace", times=True):
    program = f"import hashlib, json, os, stat\n{inspect.getsource(describe)}"
    program += f"print(json.dumps(describe({root!r}, {times})))"
    return json.loads(sh(sandbox, ["python3", "-c", program]))
