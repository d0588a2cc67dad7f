"""What programs expect of an ordinary Linux, on the process backend."""

import glob
import hashlib
import os
from pathlib import Path

import pytest

from master_service.adapter.runtime.process.packages import packaged_digests
from master_service.adapter.runtime.process.public_config import public_config
from tests.support.calls import fails, sh

pytestmark = pytest.mark.backends("process")


@pytest.fixture(params=[False, True], ids=["own user", "ordinary user"])
def client(request, shared_master, backend):
    with shared_master(backend, **{"ordinary_user": True} if request.param else {}).client() as connected:
        yield connected


def test_the_processors_the_time_zone_and_var_tmp_are_there(sandbox):
    assert f"CPU(s): {os.cpu_count()}" in " ".join(sh(sandbox, "lscpu").split())
    assert sh(sandbox, "ls /sys /sys/devices/system | xargs") == "/sys: devices /sys/devices/system: cpu\n"
    if (zone := Path("/etc/localtime")).is_symlink():
        assert sh(sandbox, "realpath /etc/localtime") == f"{zone.resolve()}\n"
    assert not Path(sh(sandbox, "mktemp -p /var/tmp").strip()).exists()


def test_a_program_finds_its_packages_configuration(client, sandbox, chat):
    if "security/limits.conf" not in packaged_digests(Path("/")):
        pytest.skip("no package owns /etc/security/limits.conf")
    one, other = "/etc/security/limits.conf", "/etc/security/access.conf"
    assert sh(sandbox, f"cat {one}") == Path(one).read_text()
    for secret in (
        "/etc/shadow",
        "/etc/gshadow",
        "/etc/security/opasswd",
        "/etc/machine-id",
        "/etc/hostname",
    ):
        assert fails(sandbox, f"test -e {secret}")
    assert fails(sandbox, f"touch {one}")
    with client.create(f"{chat}-denied", policy={"filesystem": {"denied": [one]}}) as denied:
        assert (
            sh(denied, f"cat {one} /run/sandward{one} 2> /dev/null; cat {other}") == Path(other).read_text()
        )
    with client.create(f"{chat}-granted", policy={"filesystem": {"read_only": [one]}}) as granted:
        assert sh(granted, f"cat {one} {other}") == Path(one).read_text() + Path(other).read_text()


def test_only_what_a_package_shipped_is_copied_and_the_copy_follows_changes(scratch):
    root, shipped = (
        scratch / "root",
        ["tool/a b.conf", "tool/edited", "tool/private", "closed/inside", "gone"],
    )
    for name in (*shipped, "tool/unowned", "../usr/share/data", "../var/lib/dpkg/status", "../srv/secret"):
        (path := Path(os.path.normpath(root / "etc" / name))).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("as shipped")
    digest = hashlib.md5(b"as shipped").hexdigest()
    status = root / "var/lib/dpkg/status"
    status.write_text("Package: tool\nConffiles:\n" + "".join(f" /etc/{name} {digest}\n" for name in shipped))
    (root / "etc/tool/edited").write_text("token=hunter2")
    (root / "etc/tool/private").chmod(0o600)
    (root / "etc/closed").chmod(0o750)
    targets = {
        "data": "../../usr/share/data",
        "same": "a b.conf",
        "to-edited": "edited",
        "out": "../../srv/secret",
    }
    for name, target in targets.items():
        (root / "etc/tool" / name).symlink_to(target)

    def copied():
        copy = public_config(scratch / "kept", frozenset(), root)
        return {
            str(each.relative_to(copy)): os.readlink(each) if each.is_symlink() else each.read_text()
            for each in copy.rglob("*")
            if each.is_symlink() or each.is_file()
        }

    kept = {"tool/a b.conf": "as shipped", "tool/data": "/usr/share/data", "tool/same": "/etc/tool/a b.conf"}
    assert copied() == kept | {"gone": "as shipped"}
    (root / "etc/gone").unlink()
    os.utime(status, (1, 1))
    assert copied() == kept


def test_the_workload_is_not_root_and_its_files_are_its_own(client, chat):
    with client.create(chat) as sandbox:
        uid, gid, name, owner = sh(sandbox, "id -u; id -g; id -un; touch a; stat -c %u a").split()
        assert "0" not in (uid, gid) and (name, owner) == ("sandbox", uid)


@pytest.mark.long
def test_initdb_which_refuses_root_makes_a_database(sandbox):
    if not (programs := glob.glob("/usr/lib/postgresql/*/bin/initdb")):
        pytest.skip("needs PostgreSQL")
    sh(sandbox, f"{programs[0]} --no-sync -D /tmp/db")
    assert "1" in sh(sandbox, "ls /tmp/db/base").split()


@pytest.mark.long
def test_maven_finds_its_configuration(sandbox, needs):
    needs("mvn")
    assert "Apache Maven" in sh(sandbox, "mvn -v")
