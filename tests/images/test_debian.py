"""The whole way, as an ordinary user with no engine: pull Debian, install packages, save it, and use that."""

import functools
import http.server
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.calls import sh
from tests.support.images import debian, entry, layer

# It has a read-only file in a read-only folder, and a sudo of its own.
_INSTALL_AWKWARD_PACKAGE = r"""
set -e; mkdir -p /tmp/p/{DEBIAN,opt/shut,usr/bin}; cd /tmp/p
printf 'Package: awkward\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n' > DEBIAN/control
echo read-only > opt/shut/file; chmod 444 opt/shut/file; chmod 555 opt/shut; cp /bin/false usr/bin/sudo
dpkg-deb --root-owner-group -b . /tmp/p.deb; sudo apt-get install -y /tmp/p.deb
"""


@pytest.fixture
def mirror(scratch):
    """Of the packages that tests/hosts/base-images.sh has fetched, and one wheel."""
    shutil.copytree(debian().parent.parent / "mirror", scratch / "mirror")
    for wheel in Path("build/wheels").glob("tqdm-*.whl"):
        shutil.copy(wheel, scratch / "mirror")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=scratch / "mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.2", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.2:{server.server_port}"
        server.shutdown()


@pytest.mark.long
def test_packages_are_installed_saved_and_run(new_master, registry, layout, mirror):
    sources = entry("etc/apt/sources.list", f"deb [trusted=yes] http://{mirror}/ ./\n".encode())
    name = registry.push(layout.add("12", debian().read_bytes(), layer(sources)), "library/debian:12")
    master = new_master(ordinary_user=True, gated=True)
    master.cli("images", "pull", name).check_returncode()
    policy = {
        "image": name,
        "filesystem": {"writable_root": True},
        "network": {"mode": "allowlist", "allow": [mirror]},
    }
    with master.client() as client:
        with client.create("prepared", policy=policy) as sandbox:
            sh(sandbox, "sudo apt-get update && sudo apt-get install -y jq openssh-client redis-server")
            sh(sandbox, f"pip install --break-system-packages --no-index -f http://{mirror}/ tqdm")
            sh(sandbox, _INSTALL_AWKWARD_PACKAGE)
            assert sh(sandbox, "cat /opt/shut/file; /usr/bin/sudo id -u") == "read-only\n0\n"
            assert sh(sandbox, "sudo dpkg --audit") == ""
            master.cli("images", "save", "prepared", "team/redis").check_returncode()
        with client.create("second", policy={"image": "team/redis"}) as sandbox:
            assert (
                sh(sandbox, "echo '[1]' | jq '.[0]'; ssh-agent ssh-keygen -q -N '' -f key; which tqdm")
                == "1\n/usr/local/bin/tqdm\n"
            )
            sandbox.execute(["redis-server"])
            assert sh(sandbox, "until redis-cli ping 2>/dev/null; do sleep 0.05; done") == "PONG\n"
        with client.create("third", policy=policy | {"image": "team/redis"}) as sandbox:
            assert (
                sh(
                    sandbox,
                    "sudo service redis-server start >&2; until redis-cli ping; do sleep 0.05; done",
                    timeout=30,
                )
                == "PONG\n"
            )
    assert subprocess.check_output(["find", master.home, "-type", "f", "-perm", "/6000"]) == b""
