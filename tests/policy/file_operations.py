"""Run in a sandbox: a seeded sequence of file operations in the working directory."""

import contextlib
import os
import random
import shutil
import sys

chance = random.Random(sys.argv[1])


def path():
    return "/".join(
        chance.choice(["a", "b", "c", "d e", "\udcff"]) for _ in range(chance.choice([1, 1, 2, 2, 3]))
    )


def write(name, mode):
    with open(name, mode) as file:
        file.write(chance.randbytes(chance.choice([0, 4, 4, 5000])))


def move(source, target):
    """An overlay can't rename a lower folder, so this does what mv does then."""
    if (
        not os.path.lexists(target)
        and os.path.isdir(os.path.dirname(target) or ".")
        and not target.startswith(source)
    ):
        shutil.move(source, target)


def relink(source, target):
    os.link(source, target, follow_symlinks=False)
    os.unlink(source)


def replace_folder(name):
    shutil.rmtree(name)
    os.mkdir(name)


OPERATIONS = [
    *[lambda: write(path(), "wb"), lambda: os.makedirs(path())] * 3,
    lambda: write(path(), "ab"),
    lambda: write(path(), "r+b"),
    lambda: os.truncate(path(), 2),
    lambda: os.unlink(path()),
    lambda: os.rmdir(path()),
    lambda: shutil.rmtree(path()),
    lambda: replace_folder(path()),
    lambda: move(path(), path()),
    lambda: relink(path(), path()),
    lambda: os.symlink(f"nowhere/{path()}", path()),
    lambda: os.chmod(path(), chance.choice([0o700, 0o755, 0o750])),
]
for _ in range(40):
    with contextlib.suppress(OSError):
        chance.choice(OPERATIONS)()
