"""What an image's layers come to, beside umoci's answer, and that a hostile one harms nothing."""

import gzip
import os
import random
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest
import zstandard

from master_service.adapter.volumes.images.adding import Adder
from master_service.adapter.volumes.images.folders import ImageFolders
from master_service.adapter.volumes.images.merging import Tree
from master_service.adapter.volumes.images.roots import write_tree
from master_service.adapter.volumes.images.unpacking import BLOB, unpack
from sandward.client import FailedPreconditionError, ResourceExhaustedError
from sandward.wire.errors import Refusal
from tests.support.calls import fails, refused, sh
from tests.support.images import Layout, busybox, debian, entry, folder, hard_link, layer, link

# Sandward writes these itself.
FITTED = {"etc/passwd", "etc/group", "etc/hosts", "etc/hostname", "etc/resolv.conf"}


def described(root, *, folder_times=True):
    """But for owners, setuid bits and devices, which are not kept."""
    found, names = {}, {}
    for path in sorted(Path(top, name) for top, folders, files in os.walk(root) for name in folders + files):
        status, name = path.lstat(), str(path.relative_to(root))
        if stat.S_ISDIR(status.st_mode):
            found[name] = (status.st_mode, status.st_mtime_ns * folder_times)
        elif stat.S_ISLNK(status.st_mode):
            found[name] = (os.readlink(path), status.st_mtime_ns)
        elif stat.S_ISREG(status.st_mode):
            first = names.setdefault(status.st_ino, name)
            found[name] = (status.st_mode & ~0o6000, status.st_mtime_ns, hash(path.read_bytes()), first)
    return found


def by_umoci(needs, source, target):
    argv = [
        needs("umoci"),
        "raw",
        "unpack",
        *["--rootless"] * bool(os.geteuid()),
        "--image",
        source[4:],
        target,
    ]
    subprocess.run(argv, check=True, capture_output=True)
    return target


def by_us(layers, path):
    for number, content in enumerate(layers):
        (path / str(number)).mkdir(parents=True)
        (path / str(number) / BLOB).write_bytes(content)
        unpack(path / str(number), "", lambda size: None)
    write_tree(Tree(path / str(each) for each in range(len(layers))).root, path / "root")
    return path / "root"


def test_each_kind_of_entry_and_whiteout_is_as_umoci_has_it(needs, layout, scratch):
    layers = [
        layer(
            *map(folder, ("./", "usr", "usr/lib", "old", "old/in", "opaque", "opaque/in", "to-file")),
            folder("sticky", mode=0o1777),
            link("lib", "usr/lib"),
            link("absolute", "/usr"),
            *(
                entry(each, each.encode())
                for each in ("old/in/f", "opaque/in/f", "opaque/g", "to-folder", "gone")
            ),
            entry("usr/lib/é \udcff\n" + "long" * 50, b"x", pax_headers={"mtime": "1700000000.123456789"}),
            entry("usr/zeros", bytes(3 * 2**20) + b"end" + bytes(2**21), mode=0o755),
            entry("first", b"one"),
            hard_link("second", "first"),
        ),
        layer(
            entry("opaque/early", b"stays"),
            *map(entry, (".wh.old", ".wh.gone", ".wh.never", "opaque/.wh..wh..opq")),
            entry("lib/through", b"a link"),
            entry("absolute/lib/too", b"a link"),
            entry("to-file", b"now a file"),
            folder("to-folder", mode=0o750),
            hard_link("third", "./first"),
            entry("first", b"replaced"),
            entry("../../outside", b"inside"),
        ),
        layer(folder("old"), entry("old/new", b"x"), entry("lib/.wh.too")),
    ]
    theirs = described(by_umoci(needs, layout.add("1", *layers), scratch / "theirs"))
    assert described(by_us(layers, scratch / "ours")) == theirs
    assert {"usr/lib/through", "opaque/early", "outside"} <= set(theirs) and "opaque/g" not in theirs


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.long
def test_random_layers_are_as_umoci_has_them(needs, scratch, seed):
    chance, layers, paths = random.Random(seed), [], {""}
    for _ in range(4):
        entries, folders = [], [""]
        for _ in range(12):
            parent, name = chance.choice(folders), chance.choice("abc")
            if any(each.name in (parent + name, f"{parent}.wh.{name}") for each, _ in entries):
                continue
            kind = chance.choice(["folder"] * 4 + ["file", "link", "whiteout", "opaque"])
            if kind == "folder":
                folders.append(f"{parent}{name}/")
            entries.append(
                {
                    "folder": folder(parent + name, mode=chance.choice([0o755, 0o700])),
                    "file": entry(parent + name, chance.randbytes(3), mode=chance.choice([0o644, 0o755])),
                    "link": link(
                        parent + name, chance.choice(["/", "../", ""]) + chance.choice(sorted(paths)) + "x"
                    ),
                    "whiteout": entry(f"{parent}.wh.{name}"),
                    "opaque": entry(f"{parent}.wh..wh..opq"),
                }[kind]
            )
        paths.update(folders)
        layers.append(layer(*entries))
    theirs = by_umoci(needs, Layout(scratch / "layout").add("1", *layers), scratch / "theirs")
    assert described(by_us(layers, scratch / "ours"), folder_times=False) == described(
        theirs, folder_times=False
    )


@pytest.mark.long
def test_debian_is_as_umoci_has_it(needs, master, client, layout, scratch):
    source = layout.add("1", debian().read_bytes(), layer(entry("usr/share/.wh.perl5")), compression="")
    key = client.pull_image(source).image_id.removeprefix("sha256:")
    ours = described(next(master.home.glob(f"images/*/images/*{key}/read-only-*/files")))
    theirs = described(by_umoci(needs, source, scratch / "theirs"))
    assert len(theirs) > 8000
    assert {name for name in ours | theirs if ours.get(name) != theirs.get(name)} <= FITTED


def test_paths_links_devices_and_setuid_bits_harm_nothing(host, chat, layout, scratch):
    (scratch / "victim").mkdir()
    (scratch / "victim/file").write_text("mine")
    host.give(scratch / "victim")
    victim, up = f"{scratch}/victim", "../" * 20
    ways_out = {"a": victim, "b": f"{up}{victim}", "c": f"/oldroot{victim}"}
    hostile = layer(
        entry(f"{up}{victim}/dotted", b"x"),
        entry(f"{victim}/absolute", b"x"),
        *(link(name, target) for name, target in ways_out.items()),
        *(entry(f"{name}/{each}", b"x") for name in ways_out for each in ("file", "planted")),
        entry("a/.wh.file"),
        # bubblewrap would make its mount points through these.
        *(link(name, f"/oldroot{victim}/{name}") for name in ("workspace", "chat", "tmp", "proc", "dev")),
        link("etc/resolv.conf", f"/oldroot{victim}/file"),
        link("etc/passwd", f"{victim}/file"),
        entry("disk", kind=tarfile.BLKTYPE, devmajor=254, mode=0o666),
        entry("memory", kind=tarfile.CHRTYPE, devmajor=1, devminor=1, mode=0o666),
        entry("setuid", b"x", mode=0o6755, pax_headers={"SCHILY.xattr.user.overlay.redirect": "/"}),
    )
    with host.client() as client:
        name = client.pull_image(layout.add("1", busybox(), hostile, layer(entry("b/.wh..wh..opq")))).name
        for root in (False, True):
            policy = {"backend": "process", "image": name, "filesystem": {"writable_root": root}}
            with client.create(chat, policy=policy) as sandbox:
                assert sh(sandbox, "touch /workspace/a /chat/a /tmp/a; stat -c %a /setuid") == "755\n"
                assert fails(sandbox, "test -e /disk || test -e /memory")
    assert [(each.name, each.read_text()) for each in (scratch / "victim").iterdir()] == [("file", "mine")]
    special = ["(", "-type", "b", "-o", "-type", "c", "-o", "-type", "f", "-perm", "/6000", ")"]
    assert subprocess.check_output(["find", host.home / "images", *special]) == b""


@pytest.mark.parametrize(
    ("entries", "naming"),
    [
        ([hard_link("shadow", "/etc/shadow")], "is a hard link to '/etc/shadow'"),
        ([link("out", "/etc"), hard_link("shadow", "out/../../../etc/shadow")], "is a hard link"),
        ([link("a", "b"), link("b", "a"), entry("a/f")], "leads round in links"),
        ([entry("a"), entry("a/f")], "is not a folder"),
        ([entry("d/" * 200 + "f")], "nested too deeply"),
        ([entry("n" * 300)], "a name that no file can have"),
        ([entry("f", pax_headers={"comment": "x" * 2**21})], "has a header of"),
        ([entry("f", pax_headers={"mtime": "nan"})], "not a whole tar archive"),
    ],
)
def test_a_layer_that_makes_no_tree_is_refused(scratch, entries, naming):
    with pytest.raises(Refusal, match=naming):
        by_us([layer(*entries)], scratch)


def test_a_damaged_layer_is_refused_or_unpacked_and_never_crashes(scratch):
    good = layer(folder("d"), entry("d/" + "f" * 120, b"text", pax_headers={"mtime": "1.5"}), link("l", "d"))
    refusals = 0
    for seed in range(200):
        chance = random.Random(seed)
        data = bytearray(chance.choice([bytes, gzip.compress, zstandard.compress])(good[:5120]))
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            by_us([bytes(data[: chance.choice([None, chance.randrange(len(data))])])], scratch / str(seed))
        except Refusal:
            refusals += 1
    assert 50 < refusals < 200


def test_a_bomb_is_refused_before_it_is_written(new_master, layout):
    (info := tarfile.TarInfo("zeros")).size = 2**40
    master = new_master()
    with master.client() as client:
        with refused(FailedPreconditionError, "IMAGE_UNSUITABLE", "too large once decompressed"):
            client.pull_image(layout.add("1", info.tobuf() + bytes(2**20)))
        assert client.list_images() == []
    assert [each for each in (master.home / "images").rglob("*") if each.is_file()] == []


def test_a_save_stops_before_it_fills_the_disk(scratch):
    def parts():
        yield bytes(512)
        raise AssertionError("it went on writing")

    with (folders := ImageFolders.of_tenant(scratch, "t")).in_use():
        (folders.images / "base").mkdir()
        (folders.images / "base/config.json").write_text("{}")
        with pytest.raises(Refusal, match="min_free_bytes"):
            Adder(folders, 2**60).save("base", parts(), "name", {})
    assert not any(folders.drafts.iterdir())


@pytest.mark.long
def test_a_pull_leaves_the_disk_its_free_room(new_master, layout):
    master = new_master({"storage": {"min_free_bytes": "1000TiB"}})
    with master.client() as client, refused(ResourceExhaustedError, "NO_SPACE", "min_free_bytes"):
        client.pull_image(layout.add("1", busybox()))
