"""Checkpoints, undo and forks, on a caller's folder of 20,000 files and 350 MB."""

import itertools
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks.speed.latency import Samples, first_output, interleaved, run
from benchmarks.speed.rig import Master, master, spawn, timed
from sandward.client import Sandbox

_FILES, _BYTES, _FORKS = 20_000, 350_000_000, 10
_AUTO = {"filesystem": {"checkpoints": "auto"}}
_EDITED = "0/0/0/0"
_GIT = ("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "gc.auto=0")
_names = map("checkpoints-{}".format, itertools.count())


def measure(scale: float) -> Samples:
    with master(backends=["process"]) as host:
        large, small = _tree(host.folder / "large", _FILES), _tree(host.folder / "small", 20)
        samples = interleaved(
            round(3 * scale) + 1,
            {"first checkpoint": lambda: _first_checkpoint(host, large), "cp -a": lambda: _copy(large)},
        )
        git = (*_GIT, f"--git-dir={host.folder}/git", f"--work-tree={large}")
        for words in (("init", "-q"), ("-c", "core.compression=0", "add", "."), ("commit", "-qm", "all")):
            spawn(*git, *words, cwd=large)
        shutil.copytree(large, plain := host.folder / "plain")
        os.sync()
        auto = host.client.create("auto", workspace=large, policy=_AUTO)
        others = {
            "edit": host.client.create("plain", workspace=plain),
            "edit, auto, 20 files": host.client.create("small", workspace=small, policy=_AUTO),
        }
        edits = {name: lambda each=each: _edit(each) for name, each in {"edit, auto": auto, **others}.items()}
        samples |= interleaved(round(200 * scale) + 1, edits)

        def undo() -> float:
            _edit(auto)
            return timed(lambda: host.client.undo("auto"))

        def stash() -> float:
            _edit(auto)
            return spawn(*git, "stash", "-q", cwd=large)

        samples |= interleaved(round(20 * scale) + 1, {"undo": undo, "git stash": stash})
        return samples | _forks(host, plain, scale)


def _forks(host: Master, workspace: Path, scale: float) -> Samples:
    def fork() -> float:
        began = time.perf_counter()
        with host.client.fork("plain", next(_names), checkpoint="base") as sandbox:
            assert next(sandbox.execute(["echo", "hi"]).text()) == "hi\n"
            return (time.perf_counter() - began) * 1000

    def used() -> int:
        return int(subprocess.check_output(["du", "-sB1", host.home]).split()[0])

    host.client.checkpoint("plain", "base")
    fork()
    before = used()
    for _ in range(_FORKS):
        fork()
    growth = {"ten forks' disk": [100 * (used() - before) / _BYTES]}
    items = {"fork": fork, "create, no workspace": lambda: first_output(host)}
    return growth | interleaved(round(20 * scale) + 1, items)


def _tree(root: Path, files: int) -> Path:
    """Twelve files to a folder, three folders deep, with sizes as uneven as a project's."""
    choices = random.Random(1)
    sizes = [choices.lognormvariate(0, 1.5) for _ in range(files)]
    unit = _BYTES / _FILES * files / sum(sizes)
    for number, size in enumerate(sizes):
        path = root.joinpath(*(str(number // 12**power % 12) for power in (3, 2, 1, 0)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(choices.randbytes(4000 if number == 0 else round(size * unit)))
    return root


def _edit(sandbox: Sandbox) -> float:
    return run(sandbox, f"echo more >> {_EDITED}")


def _copy(tree: Path) -> float:
    os.sync()
    elapsed = spawn("cp", "-a", tree, copy := tree.with_name("copy"))
    shutil.rmtree(copy)
    return elapsed


def _first_checkpoint(host: Master, tree: Path) -> float:
    os.sync()
    with host.client.create(chat := next(_names), workspace=tree):
        elapsed = timed(lambda: host.client.checkpoint(chat))
    host.client.delete_workspace(chat)
    return elapsed
