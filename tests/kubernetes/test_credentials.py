"""Credentials that change, against a stand-in for the API server that checks only those."""

import asyncio
import contextlib
import json
import ssl
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from aiohttp import web
from kubernetes.aio.config import incluster_config

from master_service.adapter.runtime.kubernetes import credentials
from master_service.adapter.runtime.kubernetes.cluster import Cluster
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from sandward.wire.errors import Reason, Refusal
from tests.support.certificates import self_signed
from tests.support.processes import eventually, is_alive

VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
async def site(tmp_path, monkeypatch):
    async def answer(request):
        certificate = request.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        token = request.headers.get("authorization", "").partition(" ")[2]
        site.seen.append(ssl.DER_cert_to_PEM_cert(certificate) if certificate else token)
        return web.json_response(
            {"message": "Unauthorized"}, status=200 if site.seen[-1] in site.valid else 401
        )

    def connect(user):
        cluster = {"server": f"https://127.0.0.1:{site.port}", "certificate-authority": str(site.certificate)}
        document = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        }
        document |= {"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}]}
        (tmp_path / "kubeconfig").write_text(json.dumps(document))
        return Cluster.connected(KubernetesConfig(kubeconfig=tmp_path / "kubeconfig"))

    def plugin_runs(script):
        (tmp_path / "plugin").write_text(f"cd {tmp_path}; echo >> runs\n{script}")

    def plugin_gives(seconds=None, **status):
        if seconds:
            status["expirationTimestamp"] = (
                f"{datetime.fromtimestamp(site.now + seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
            )
        document = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
        (tmp_path / "answer").write_text(json.dumps(document))
        plugin_runs("cat answer")

    site = SimpleNamespace(seen=[], valid={"one"}, now=time.time(), connect=connect)
    site.plugin = {"exec": {"apiVersion": VERSION, "command": "sh", "args": [str(tmp_path / "plugin")]}}
    site.plugin_runs, site.plugin_gives = plugin_runs, plugin_gives
    site.runs = lambda: len((tmp_path / "runs").read_text())
    monkeypatch.setattr(credentials, "time", SimpleNamespace(time=lambda: site.now))
    site.certificate, key = self_signed(tmp_path, "127.0.0.1")
    site.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site.tls.load_cert_chain(site.certificate, key)
    site.tls.verify_mode = ssl.CERT_OPTIONAL
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=site.tls).start()
    site.port = runner.addresses[0][1]
    yield site
    await runner.cleanup()


async def test_a_plugin_runs_again_when_its_token_expires_or_is_rejected_and_no_oftener(site):
    site.plugin_gives(900, token="one")
    async with site.connect(site.plugin) as cluster:
        site.plugin_gives(token="two")
        site.valid, site.now = {"one", "two"}, site.now + 800
        await cluster.get("pods")
        site.now += 95
        await asyncio.gather(*(cluster.get("pods") for _ in range(5)))
        site.now += 10**6
        await cluster.get("pods")
        assert (site.seen, site.runs()) == (["one"] + ["two"] * 6, 2)

        site.plugin_gives(token="three")
        site.valid = {"three"}
        await asyncio.gather(*(cluster.create("pods", {"a": 1}) for _ in range(5)))
        assert site.runs() == 3

        site.valid = set()
        for _ in range(7):
            site.now += 1
            with pytest.raises(Refusal, match="Unauthorized"):
                await cluster.get("pods")
        assert site.runs() == 5


async def test_a_plugins_certificate_is_replaced(site, tmp_path):
    def issue(name):
        (tmp_path / name).mkdir()
        certificate, key = self_signed(tmp_path / name, "127.0.0.1")
        site.tls.load_verify_locations(certificate)
        site.valid = {certificate.read_text()}
        site.plugin_gives(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())

    issue("first")
    async with site.connect(site.plugin) as cluster:
        await asyncio.gather(*(cluster.get("pods") for _ in range(3)))
        issue("second")
        await cluster.get("pods")
    assert len(set(site.seen)) == 2


@pytest.mark.parametrize("source", ["tokenFile", "service account"])
async def test_a_token_file_is_read_again(site, tmp_path, monkeypatch, source):
    (token := tmp_path / "token").write_text("one\n")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(site.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(site.port))
    connecting = (
        site.connect({"tokenFile": "token"})
        if source == "tokenFile"
        else Cluster.connected(KubernetesConfig())
    )
    async with connecting as cluster:
        await cluster.get("pods")
        token.write_text("two\n")
        site.valid, site.now = {"one", "two"}, site.now + 61
        await cluster.get("pods")
        token.unlink()
        site.now += 61
        await cluster.get("pods")
        token.write_text("three")
        site.valid, site.now = {"three"}, site.now + 6
        await cluster.get("pods")
    assert site.seen == ["one", "two", "two", "three"]


@pytest.mark.parametrize(
    ("script", "naming"),
    [
        ("echo log in again >&2; exit 3", "exited with 3: log in again"),
        ('echo \'{"status": {"token": "secret"\'', "printed no ExecCredential"),
        ("sleep 300 & echo $! > pid; wait", "gave no answer in 1 s"),
    ],
)
async def test_a_plugin_that_fails_is_named_and_tried_again(site, tmp_path, monkeypatch, script, naming):
    site.plugin_gives(token="one")
    async with site.connect(site.plugin) as cluster:
        site.plugin_runs(script)
        site.valid = {"two"}
        with monkeypatch.context() as patch:
            patch.setattr(credentials, "PLUGIN_SECONDS", 1)
            for error in await asyncio.gather(
                *(cluster.get("pods") for _ in range(5)), return_exceptions=True
            ):
                assert error.reason == Reason.BACKEND_UNAVAILABLE
                assert naming in str(error) and "secret" not in str(error)
            assert site.runs() == 2
            with pytest.raises(Refusal, match=f"kubernetes.kubeconfig.*{naming}"):
                await site.connect(site.plugin).__aenter__()
        with contextlib.suppress(FileNotFoundError):
            child = int((tmp_path / "pid").read_text())
            eventually(lambda: not is_alive(child))
        site.plugin_gives(token="two")
        site.now += 6
        await cluster.get("pods")
