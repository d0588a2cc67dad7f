"""A folder with each kind of entry, and its way into a sandbox and back."""

import os
import random


def listed(folder):
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


def check_round_trip(sandbox, scratch):
    """Gives the number of actions that it took."""
    source, back = scratch / "source", scratch / "back"
    (source / "sub/empty").mkdir(parents=True)
    files = {"a big": random.Random(1).randbytes(3_000_000), "none": b"", "sub/" + "é" * 120: b"long"}
    for name, data in {**files, "run": b"#!/bin/sh\n", "z big": bytes(2_000_000)}.items():
        (source / name).write_bytes(data)
    (source / "run").chmod(0o750)
    (source / "sub/link").symlink_to("../run")
    expected, before, seen = listed(source), len(sandbox.list_actions()), []
    os.mkfifo(source / "pipe")
    [left_out] = sandbox.files.upload(source, "new/copy", progress=lambda *counts: seen.append(counts))
    assert "pipe: not a file" in left_out and seen[-1] == (5_000_014, 5_000_014)
    assert sandbox.files.download("new/copy", back, progress=lambda *counts: seen.append(counts)) == []
    assert listed(back) == expected and seen[-1] == (5_000_014, 5_000_014)
    return len(sandbox.list_actions()) - before
