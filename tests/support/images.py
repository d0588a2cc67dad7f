"""Images that the tests make, and a real registry to serve them."""

import base64
import contextlib
import functools
import gzip
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
import yaml
import zstandard

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
OCI = "application/vnd.oci.image"
TIME = 1_700_000_000
_COMPRESSORS = {
    "": bytes,
    "+gzip": functools.partial(gzip.compress, compresslevel=1, mtime=0),
    "+zstd": zstandard.compress,
}


def entry(name, content=b"", *, mode=None, kind=tarfile.REGTYPE, target="", **more):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mtime, info.size = kind, target, TIME, len(content)
    info.mode = mode if mode is not None else 0o755 if kind == tarfile.DIRTYPE else 0o644
    for key, value in more.items():
        setattr(info, key, value)
    return info, content


folder = functools.partial(entry, kind=tarfile.DIRTYPE)


def link(name, target):
    return entry(name, kind=tarfile.SYMTYPE, target=target)


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, target=target)


def layer(*entries):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@functools.cache
def busybox(*, with_bash=True):
    """No Python, and no C library."""
    program, bash = (
        shutil.which(each) or pytest.skip(f"{each} is not installed") for each in ("busybox", "bash-static")
    )
    applets = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox", "bash"}
    return layer(
        folder("bin"),
        folder("etc"),
        entry("bin/busybox", Path(program).read_bytes(), mode=0o755),
        *(link(f"bin/{each}", "busybox") for each in sorted(applets)),
        *[entry("bin/bash", Path(bash).read_bytes(), mode=0o755)] * with_bash,
    )


def debian():
    """With Python, curl and git. tests/hosts/base-images.sh makes it."""
    if not (state := os.environ.get("TEST_HOSTS_STATE")):
        pytest.skip("it needs the tests' Debian image: run `make test-all`")
    return Path(state, "images/python.tar")


class Layout:
    def __init__(self, path):
        self.path, self.manifests = Path(path), []
        (self.path / "blobs/sha256").mkdir(parents=True)
        (self.path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob(self, digest):
        return self.path / "blobs" / digest.replace(":", "/")

    def put(self, media_type, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.blob(digest := digest_of(content)).write_bytes(content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def manifest(self, layers, *, compression="+gzip", architecture=ARCHITECTURE, **settings):
        platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
        document = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self.put(f"{OCI}.config.v1+json", {**platform, "rootfs": rootfs, "config": settings}),
            "layers": [
                self.put(f"{OCI}.layer.v1.tar{compression}", _COMPRESSORS[compression](each))
                for each in layers
            ],
        }
        self.layers = document["layers"]
        return self.put(document["mediaType"], document) | {"platform": platform}

    def tag(self, tag, *manifests):
        """Several make an index. Gives the source to pull."""
        index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": manifests}
        top = self.put(index["mediaType"], index) if manifests[1:] else manifests[0]
        self.manifests.append(top | {"annotations": {"org.opencontainers.image.ref.name": tag}})
        (self.path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": self.manifests}))
        return f"oci:{self.path}:{tag}"

    def add(self, tag, *layers, **options):
        return self.tag(tag, self.manifest(layers, **options))


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Registry:
    """Debian's docker-registry, on loopback."""

    def __init__(self, folder, auth=None):
        program = shutil.which("docker-registry") or pytest.skip("docker-registry is not installed")
        self.host, self.storage = f"127.0.0.1:{free_port()}", folder / "storage"
        self.storage.mkdir(parents=True)
        config = {
            "version": "0.1",
            "http": {"addr": self.host},
            "storage": {"filesystem": {"rootdirectory": str(self.storage)}},
        }
        (folder / "config.yml").write_text(yaml.safe_dump(config | ({"auth": auth} if auth else {})))
        with (folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [program, "serve", folder / "config.yml"], stdout=log, stderr=log
            )
        while True:
            with contextlib.suppress(ConnectionRefusedError), socket.create_connection(self.host.split(":")):
                break
            assert self._process.poll() is None, (folder / "log").read_text()
            time.sleep(0.02)

    def push(self, source, name, *options):
        copy = ["skopeo", "--insecure-policy", "copy", "-q", "--all", "--dest-tls-verify=false", *options]
        subprocess.run([*copy, source, f"docker://{self.host}/{name}"], check=True)
        return f"{self.host}/{name}"

    def blob(self, digest):
        name = digest.removeprefix("sha256:")
        return self.storage / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def close(self):
        self._process.kill()
        self._process.wait()


def docker_login(folder, host, user, password):
    """The variables under which Docker's credential file has that login."""
    folder.mkdir(exist_ok=True)
    auth = base64.b64encode(f"{user}:{password}".encode()).decode()
    (folder / "config.json").write_text(json.dumps({"auths": {host: {"auth": auth}}}))
    return {"DOCKER_CONFIG": str(folder)}
