"""Runs calls.cjs. Only `make test-e2b` collects this, as it needs Node and the packages."""

import os
import subprocess
from pathlib import Path

from tests.e2b.conftest import point_at, serving_e2b
from tests.support.images import Layout, busybox


def test_the_javascript_sdks_work(monkeypatch, scratch):
    profile = {"images": ["small", "team/*"], "filesystem": {"checkpoints": "auto", "writable_root": True}}
    with (
        serving_e2b({"tenants": {"default": {"profiles": {"default": profile}}}}) as master,
        master.client() as client,
    ):
        client.pull_image(Layout(scratch / "layout").add("small", busybox()), name="small")
        point_at(monkeypatch, master, client.create_key("node", ["service"]).token)
        monkeypatch.setenv("NODE_PATH", os.environ["E2B_NODE_MODULES"])
        (scratch / "note.txt").write_text("copied")
        done = subprocess.run(
            ["node", "--test", Path(__file__).with_name("calls.cjs")],
            cwd=scratch,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and "# fail 0" in done.stdout, done.stdout + done.stderr
