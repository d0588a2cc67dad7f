"""Where images come from, and what a bad source is told."""

import base64
import contextlib
import datetime
import http.server
import json
import os
import random
import socket
import subprocess
import threading
import time
import urllib.parse

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from sandward.client import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    SandwardError,
    UnavailableError,
)
from tests.support.calls import refused, sh
from tests.support.images import ARCHITECTURE, Registry, busybox, docker_login, entry, free_port, layer

# The password is "secret".
HTPASSWD = "alice:$2y$05$XrE2kvN6vapDTHnzsOoQA.f6oukbqSVqyHB5WUN58D1uqOpvqE8l2\n"


def marked(text):
    return layer(entry("mark", text.encode()))


def mark_in(client, chat, image):
    with client.create(chat, policy={"backend": "process", "image": image}) as sandbox:
        return sh(sandbox, "cat /mark")


@pytest.mark.parametrize(
    ("compression", "options"), [("+gzip", ()), ("+zstd", ()), ("+gzip", ("--format=v2s2",))]
)
def test_a_registrys_index_gives_this_platforms_image(client, chat, layout, registry, compression, options):
    ours, other = (
        layout.manifest([busybox(), marked(f"{each} {chat}")], compression=compression, architecture=each)
        for each in (ARCHITECTURE, "s390x")
    )
    name, seen = registry.push(layout.tag("1", other, ours), f"team/{chat}:1", *options), []
    image = client.pull_image(name, progress=lambda *step: seen.append(step))
    assert (image.name, image.saved) == (name, False) and image in client.list_images()
    assert seen[-1][0] == seen[-1][1] > 0
    assert mark_in(client, chat, name) == f"{ARCHITECTURE} {chat}"
    assert client.pull_image(name, progress=pytest.fail).image_id == image.image_id


def test_a_digest_pins_an_image(client, chat, layout, registry):
    registry.push(layout.add("1", busybox(), marked("old")), f"{chat}:1", "--preserve-digests")
    pinned = f"{registry.host}/{chat}@{layout.manifests[0]['digest']}"
    registry.push(layout.add("2", busybox(), marked("new")), f"{chat}:1")
    assert mark_in(client, chat, client.pull_image(pinned).name) == "old"


@pytest.mark.parametrize("form", ["docker-archive:{}", "{}", "gzip", "oci-archive:{}"])
@pytest.mark.long
def test_an_archive(master, client, chat, layout, scratch, form):
    path, source = scratch / "image.tar", layout.add("1", busybox(), marked(chat))
    target = f"oci-archive:{path}:1" if form.startswith("oci") else f"docker-archive:{path}:team/{chat}:2"
    subprocess.run(["skopeo", "--insecure-policy", "copy", "-q", source, target], check=True)
    if form == "gzip":
        subprocess.run(["gzip", "-1", path], check=True)
    done = master.cli(
        "images", "pull", "image.tar.gz" if form == "gzip" else form.format("image.tar"), cwd=scratch
    )
    assert done.returncode == 0 and b"100%" in done.stderr, done.stderr
    assert mark_in(client, chat, done.stdout.decode().strip()) == chat
    if not form.startswith("oci"):
        assert mark_in(client, chat, f"docker.io/team/{chat}:2") == chat


def test_what_is_wrong_with_a_source_is_named(master, client, chat, layout, registry, scratch):
    foreign = [layout.manifest([marked("x")], architecture=each) for each in ("s390x", "riscv64")]
    index, single = layout.tag("index", *foreign), layout.tag("single", foreign[0])
    (scratch / "text.tar").write_text("no archive")
    for source, error, reason, naming in [
        (
            registry.push(index, f"{chat}:1"),
            FailedPreconditionError,
            "IMAGE_UNSUITABLE",
            f"linux/{ARCHITECTURE}, but for linux/riscv64, linux/s390x",
        ),
        (single, FailedPreconditionError, "IMAGE_UNSUITABLE", "platform"),
        (f"{registry.host}/{chat}:2", NotFoundError, "IMAGE_NOT_FOUND", f"{chat} 2"),
        (f"127.0.0.1:{free_port()}/a", UnavailableError, "REGISTRY_UNAVAILABLE", "refused"),
        (f"oci:{layout.path}:other", NotFoundError, "IMAGE_NOT_FOUND", "it has index, single"),
        (f"oci:{layout.path}", FailedPreconditionError, "IMAGE_UNSUITABLE", "several images"),
        (f"oci:{scratch}", FailedPreconditionError, "IMAGE_UNSUITABLE", "index.json"),
        (f"{scratch}/text.tar", FailedPreconditionError, "IMAGE_UNSUITABLE", "not a whole tar archive"),
        (f"oci:{scratch}/none:1", InvalidArgumentError, "INVALID_HOST_PATH", "No such file"),
        (f"oci:{master.home}:1", PermissionDeniedError, "PATH_FORBIDDEN", "own state"),
        ("Debian 12", InvalidArgumentError, "INVALID_FIELD", "is not an image's name"),
    ]:
        with refused(error, reason, naming):
            client.pull_image(source)
        with refused(NotFoundError, "IMAGE_NOT_FOUND"):
            client.get_image(source)


@pytest.mark.parametrize("spoiled", ["layer", "config", "manifest"])
@pytest.mark.long
def test_a_wrong_digest_is_named_and_a_mended_source_then_serves(client, chat, layout, registry, spoiled):
    name = registry.push(layout.add("1", busybox(), marked(chat)), f"{chat}:1", "--preserve-digests")
    manifest = layout.manifests[0]["digest"]
    config = json.loads(layout.blob(manifest).read_bytes())["config"]["digest"]
    digest = {"layer": layout.layers[1]["digest"], "config": config, "manifest": manifest}[spoiled]
    for source, path in ((f"oci:{layout.path}:1", layout.blob(digest)), (name, registry.blob(digest))):
        if spoiled != "manifest" or source != name:  # A registry checks that itself.
            path.write_bytes((good := path.read_bytes())[:-1] + b"?")
            with refused(SandwardError, "DIGEST_MISMATCH", digest):
                client.pull_image(source)
            path.write_bytes(good)
    assert mark_in(client, chat, client.pull_image(name).name) == chat


def test_a_link_in_a_layout_is_not_followed(client, layout, scratch, chat):
    source = layout.add("1", marked(chat))
    (blob := layout.blob(layout.layers[0]["digest"])).rename(scratch / "elsewhere")
    blob.symlink_to(scratch / "elsewhere")
    with refused(FailedPreconditionError, "IMAGE_UNSUITABLE", "has no file 'blobs/"):
        client.pull_image(source)


@contextlib.contextmanager
def token_auth(folder):
    """A token service, which the registry doesn't come with. Anyone may read `public`, and alice anything."""
    key, name = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=tokens")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256())
    (folder / "tokens.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    def encoded(part):
        return base64.urlsafe_b64encode(
            part if isinstance(part, bytes) else json.dumps(part).encode()
        ).rstrip(b"=")

    class Tokens(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
            scopes = [
                each.split(":")
                for each in urllib.parse.parse_qs(self.path.partition("?")[2]).get("scope", ())
            ]
            access = [
                {"type": kind, "name": repository, "actions": actions.split(",")}
                for kind, repository, actions in scopes
                if login or repository == "public"
            ]
            chain = [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()]
            claims = {"iss": "tokens", "aud": "registry", "exp": int(time.time()) + 600, "access": access}
            signed = encoded({"alg": "RS256", "typ": "JWT", "x5c": chain}) + b"." + encoded(claims)
            token = signed + b"." + encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
            self.send_response(200 if login in (b"", b"alice:secret") else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"token": token.decode()}).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tokens) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        realm = f"http://127.0.0.1:{server.server_port}/token"
        yield {
            "token": {
                "realm": realm,
                "service": "registry",
                "issuer": "tokens",
                "rootcertbundle": f"{folder}/tokens.pem",
            }
        }
        server.shutdown()


@pytest.fixture(params=["basic", "token"])
def private_registry(request, scratch):
    (scratch / "htpasswd").write_text(HTPASSWD)
    basic = contextlib.nullcontext({"htpasswd": {"realm": "tests", "path": f"{scratch}/htpasswd"}})
    with (
        basic if request.param == "basic" else token_auth(scratch) as auth,
        contextlib.closing(Registry(scratch / "registry", auth)) as server,
    ):
        server.kind = request.param
        yield server


@pytest.mark.long
def test_logins_and_that_they_serve_one_tenant(new_master, private_registry, layout, scratch):
    source = layout.add("1", busybox(), marked("private"))
    name, public = (
        private_registry.push(source, each, "--dest-creds=alice:secret") for each in ("team/a:1", "public")
    )
    login = docker_login(scratch / "docker", private_registry.host, "alice", "secret")
    master = new_master({"tenants": {"other": {}}}, env=login)
    with master.client() as client:
        key = client.create_key("theirs", ["admin"], tenant="other").token
        with refused(FailedPreconditionError, "LOGIN_REFUSED", "refused the login of 'alice'"):
            client.pull_image(name, login=("alice", "wrong"))
        assert mark_in(client, "c", client.pull_image(name).name) == "private"  # By the master's own file.
    with master.client(key) as other:
        assert other.list_images() == []
        with refused(FailedPreconditionError, "POLICY_UNENFORCEABLE", f"sandward images pull {name}"):
            mark_in(other, "c", name)
        with refused(FailedPreconditionError, "LOGIN_REFUSED", "no login"):
            other.pull_image(name)
        # Nor does a manifest of its own, which names the same layers, get them.
        layout.blob(layout.layers[1]["digest"]).unlink()
        with refused(FailedPreconditionError, "IMAGE_UNSUITABLE", "has no file"):
            other.pull_image(source)
        if private_registry.kind == "token":
            other.pull_image(public)
    done = master.cli("images", "pull", name, env=master.env | {"SANDWARD_API_TOKEN": key})
    assert done.returncode == 0, done.stderr
    assert (
        subprocess.run(
            [
                "grep",
                "-rqa",
                "-e",
                "alice:secret",
                "-e",
                "YWxpY2U6c2VjcmV0",
                master.log,
                *master.home.glob("master.db*"),
            ]
        ).returncode
        == 1
    )


class Stalling:
    """Relays a registry's answers, and stops once `limit` bytes have passed."""

    def __init__(self, host, limit):
        self.limit, self.passed, self.stalled = limit, 0, threading.Event()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, args=[host], daemon=True).start()

    def _accept(self, host):
        with contextlib.suppress(OSError):
            while client := self._server.accept()[0]:
                registry = socket.create_connection(host.split(":"))
                for ends in ((client, registry), (registry, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if (passed := self.passed + len(data)) > self.limit:
                    return self.stalled.set()
                self.passed = passed
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
        return None

    def close(self):
        self._server.close()


@pytest.mark.long
def test_a_pull_that_is_killed_leaves_no_image_and_goes_on_from_there(new_master, layout, registry, chat):
    noise = [layer(entry(f"noise{n}", random.Random(n).randbytes(4 * 2**20))) for n in range(2)]
    registry.push(layout.add("1", *noise, busybox(), marked(chat)), f"{chat}:1")
    total, master = sum(each["size"] for each in layout.layers), new_master({"reconcile_interval": 0.05})
    with contextlib.closing(Stalling(registry.host, 7 * 2**20)) as relay:
        pulling = master.spawn("images", "pull", name := f"{relay.host}/{chat}:1")
        assert relay.stalled.wait(60)
        while sum(map(os.path.getsize, master.home.glob("images/*/unfinished/*-*"))) < 2 * 2**20 or not [
            *master.home.glob("images/*/layers/*")
        ]:
            time.sleep(0.02)
        master.kill()
        assert pulling.communicate() and pulling.returncode == 1
        relay.limit, relay.passed = total, 0
        with master.start().client() as client:
            assert client.list_images() == []
            assert mark_in(client, chat, client.pull_image(name).name) == chat
        assert relay.passed < total - 5 * 2**20
    assert not [*master.home.glob("images/*/unfinished/*")]
