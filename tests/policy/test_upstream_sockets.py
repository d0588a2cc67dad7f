"""WebSockets to an upstream."""

import contextlib
import http.server
import threading

import pytest

from tests.policy.test_egress import serving_tls
from tests.support.calls import sh

# Its first bytes follow the handshake at once, and so do the server's.
TALK = r"""
import os, socket, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ[sys.argv[1]])
connection = socket.create_connection((url.hostname, url.port), 20)
head = f"GET {url.path}/live HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: {sys.argv[2]}\r\n\r\n"
connection.sendall(head.encode() + b"early\n")
answer = connection.makefile()
print(status := answer.readline().split()[1])
if status == "101":
    while answer.readline().strip():
        pass
    print(answer.readline() + answer.readline(), end="")
    connection.sendall(b"late\n")
    print(answer.read(), end="")
"""
CONVERSATION = "101\nBearer sesame42 /v1/live\nEARLY\nLATE\n"


class Shouting(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.headers["connection"] != "Upgrade" or not self.headers["upgrade"]:
            self.send_error(426)
            return
        head = "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        self.wfile.write(f"{head}{self.headers['authorization']} {self.path}\n".encode())
        for _ in range(2):
            self.wfile.write(self.rfile.readline().upper())


@contextlib.contextmanager
def shouting_upstream(name, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.2", 0), Shouting) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"{'https' if tls else 'http'}://127.0.0.2:{server.server_port}/v1"
        try:
            yield {"name": name, "url": url, "header": "Authorization: Bearer ${API_KEY}"}
        finally:
            server.shutdown()


def with_upstreams(*upstreams, allow=()):
    network = {"mode": "allowlist", "upstreams": list(upstreams), "allow": list(allow)}
    profile = {"network": network, "commands": {"mode": "unchecked"}}
    return {"tenants": {"default": {"profiles": {"default": profile}}}}


@pytest.mark.backends("process", "docker")
@pytest.mark.long
def test_an_upstream_carries_a_websocket_and_no_other_upgrade(new_master, scratch):
    certificate, context = serving_tls(scratch)
    with shouting_upstream("plain") as plain, shouting_upstream("secure", context) as secure:
        env = {"API_KEY": "sesame42", "SSL_CERT_FILE": certificate}
        master = new_master(with_upstreams(plain, secure), env=env)
        with master.client() as client, client.create("c") as sandbox:
            for variable in ("PLAIN_BASE_URL", "SECURE_BASE_URL"):
                assert sh(sandbox, ["python3", "-c", TALK, variable, "WebSocket"]) == CONVERSATION
            assert sh(sandbox, ["python3", "-c", TALK, "PLAIN_BASE_URL", "h2c"]) == "426\n"
