import contextlib

import pytest

from tests.conftest import scratch_folder
from tests.support.images import Layout, Registry, busybox, entry, folder, layer, link


@pytest.fixture
def layout(scratch):
    return Layout(scratch / "layout")


@pytest.fixture(scope="session")
def registry():
    with scratch_folder() as path, contextlib.closing(Registry(path)) as server:
        yield server


@pytest.fixture(scope="session")
def small_source():
    """Busybox and bash, with a few files to change."""
    files = layer(
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:70:71::/srv/app:/bin/sh\n"),
        entry("etc/group", b"root:x:0:\napp:x:71:\n"),
        entry("etc/motd", b"hello\n"),
        folder("srv"),
        folder("srv/app"),
        folder("srv/app/deep"),
        entry("srv/app/deep/one", b"1\n"),
        entry("srv/app/deep/twin", b"1\n"),
        entry("srv/app/large", bytes(range(256)) * 10_000),
        link("srv/current", "app"),
        folder("locked", mode=0o555),
    )
    with scratch_folder() as path:
        yield Layout(path / "layout").add("small", busybox(), files, Env=["PATH=/usr/local/bin:/bin", "A=b"])


@pytest.fixture(params=["own user", "ordinary user"])
def host(request, shared_master, small_source):
    """It has the image `small`."""
    master = shared_master("process", ordinary_user=request.param == "ordinary user")
    with master.client() as client:
        client.pull_image(small_source, name="small")
    return master


WRITABLE = {"backend": "process", "image": "small", "filesystem": {"writable_root": True}}


def writable(**filesystem):
    return WRITABLE | {"filesystem": WRITABLE["filesystem"] | filesystem}
