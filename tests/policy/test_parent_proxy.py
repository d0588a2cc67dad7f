"""egress.parent_proxy, against a stand-in for a company's proxy."""

import asyncio
import base64
import contextlib
import http.server
import select
import socket
import subprocess
import threading

import pytest

from master_service.adapter.egress.parent_proxy import ParentProxy
from master_service.adapter.egress.proxy import Proxy
from master_service.adapter.egress.routing import Router
from master_service.adapter.settings.config import load_config
from sandward.wire.errors import Refusal
from tests.policy.test_egress import fetch, serving_tls
from tests.policy.test_upstream_sockets import CONVERSATION, TALK, shouting_upstream, with_upstreams
from tests.support.calls import sh
from tests.support.masters import Master

CREDENTIALS = base64.b64encode(b"ann:open/s@same").decode()


class Parent(http.server.BaseHTTPRequestHandler):
    """It answers plain HTTP itself, and its error pages quote the request."""

    def log_message(self, *_):
        pass

    def admits(self):
        self.server.requests.append(f"{self.command} {self.path}")
        if self.headers["proxy-authorization"] != f"Basic {CREDENTIALS}":
            self.send_error(407, explain=str(self.headers))
        elif "blocked" in self.path:
            self.wfile.write(f"HTTP/1.1 403 No\r\nX-Squid-Error: ERR\r\n\r\n{self.headers}".encode())
        else:
            return True
        return False

    def do_GET(self):
        if self.admits():
            self.wfile.write(f"HTTP/1.1 200 OK\r\n\r\nparent saw {self.headers['authorization']}".encode())

    def do_CONNECT(self):
        if not self.admits():
            return
        host, port = self.path.rsplit(":", 1)
        if not host.startswith("127."):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nbanner")
            return
        with socket.create_connection((host, port)) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def parent():
    with http.server.ThreadingHTTPServer(("127.0.0.3", 0), Parent) as server:
        server.url, server.requests = f"http://ann:open%2Fs%40same@127.0.0.3:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.backends("process", "docker")
@pytest.mark.long
def test_listed_places_and_upstreams_are_reached_through_it(new_master, parent, web, scratch):
    certificate, context = serving_tls(scratch)
    listed, unlisted = web(), web()
    with shouting_upstream("plain") as plain, shouting_upstream("secure", context) as secure:
        env = {"API_KEY": "sesame42", "SSL_CERT_FILE": certificate}
        config = with_upstreams(plain, secure, allow=[listed.address])
        master = new_master(config, env=env | {"SANDWARD_EGRESS__PARENT_PROXY": parent.url})
        with master.client() as client, client.create("c") as sandbox:
            assert fetch(sandbox, f"http://{listed.address}/hello") == "parent saw None"
            assert "403" in fetch(sandbox, f"http://{unlisted.address}/")
            assert fetch(sandbox, "http://127.0.0.1:3128/plain/models") == "parent saw Bearer sesame42"
            for variable in ("PLAIN_BASE_URL", "SECURE_BASE_URL"):
                assert sh(sandbox, ["python3", "-c", TALK, variable, "websocket"]) == CONVERSATION
            seen = sh(sandbox, "env; grep -rsa '' /run/egress /proc/[0-9]*/environ; true")
            seen += subprocess.getoutput(f"grep -rsa '' {master.log} {master.home}/egress")
    assert "PLAIN_BASE_URL" in seen and "API_KEY" in seen
    assert "open%2F" not in seen and CREDENTIALS not in seen
    assert not listed.requests
    assert parent.requests == [
        f"GET http://{listed.address}/hello",
        f"GET {plain['url']}/models",
        *(f"CONNECT {each['url'].split('/')[2]}" for each in (plain, secure)),
    ]


def test_run_goes_through_it(parent, web, scratch):
    place = web().address
    (scratch / "policy.yaml").write_text(f"network: {{mode: allowlist, allow: ['{place}']}}")
    host = Master(scratch, env={"SANDWARD_EGRESS__PARENT_PROXY": parent.url})
    done = host.cli("run", "--policy", scratch / "policy.yaml", "--", "curl", "-s", f"http://{place}/")
    assert done.stdout == b"parent saw None", done.stderr


@pytest.mark.parametrize(
    ("password", "asked", "expected"),
    [
        ("open%2Fs@same", "GET http://outer.a.test/", "parent saw None"),
        ("open%2Fs@same", "CONNECT outer.a.test:80", "\r\n\r\nbanner"),
        ("open%2Fs@same", "GET http://inner.a.test/", "not public and not in network.allow\n"),
        ("open%2Fs@same", "TRACE http://outer.a.test/", "no TRACE goes through the parent proxy\n"),
        ("open%2Fs@same", "GET http://blocked.a.test/", "the parent proxy answered 403\n"),
        ("open%2Fs@same", "CONNECT blocked.a.test:80", "the parent proxy answered 403\n"),
        ("wrong", "GET http://outer.a.test/", "it wants other credentials\n"),
        ("wrong", "CONNECT outer.a.test:80", "it wants other credentials\n"),
    ],
)
async def test_it_resolves_what_the_host_cannot_and_its_errors_give_nothing_away(
    parent, scratch, password, asked, expected
):
    async def resolve(host):
        if host != "inner.a.test":
            raise socket.gaierror
        return ["127.0.0.9"]

    through = ParentProxy.from_url(f"http://ann:{password}@127.0.0.3:{parent.server_port}/")
    proxy = Proxy(Router(["*.a.test:80"], [], resolve, through), lambda *_: asyncio.sleep(0))
    async with await asyncio.start_unix_server(proxy.serve, scratch / "proxy"):
        reader, writer = await asyncio.open_unix_connection(scratch / "proxy")
        with contextlib.closing(writer):
            writer.write(f"{asked} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
            answer = (await reader.read()).decode()
    assert expected in answer and "Basic" not in answer


@pytest.mark.parametrize(
    "url", ["socks5://a:sesame@b:1", "a:sesame@b:1", "http://a:ses/ame@b:1", "http://a:sesame", "http://b:0"]
)
def test_a_bad_url_is_refused_without_being_quoted(monkeypatch, url):
    monkeypatch.setenv("SANDWARD_EGRESS__PARENT_PROXY", url)
    with pytest.raises(Refusal, match=r"egress\.parent_proxy: must be http://") as caught:
        load_config(None)
    assert "ses" not in str(caught.value)
