"""A workload's own servers, under an allow-list and without one."""

import json
from pathlib import Path

import pytest

from tests.policy.test_egress import allowing, refusals
from tests.support.calls import sh
from tests.support.masters import Master

# It keeps connections open, and binds without SO_REUSEADDR.
SERVER = """
import http.server as h, os, sys
class Handler(h.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        body = f"own {self.path}\\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
h.ThreadingHTTPServer.allow_reuse_address = False
server = h.ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler)
if not os.fork():
    server.serve_forever()
"""


def serve_inside(sandbox, host, port):
    sandbox.files.write("server.py", SERVER)
    sh(sandbox, f"python3 server.py {host} {port} >log 2>&1 || ! cat log >&2")


@pytest.mark.backends("process", "docker", "gvisor")
@pytest.mark.on_host
def test_a_listed_loopback_port_is_the_hosts_and_any_other_is_the_sandboxs(client, chat, web):
    hosts = web(host="127.0.0.1")
    with client.create(chat, policy=allowing(hosts.address)) as sandbox:
        serve_inside(sandbox, "127.0.0.1", 8000)
        both = f"http://127.0.0.1:8000/a?b http://{hosts.address}/hello http://127.0.0.1:8000"
        assert sh(sandbox, f"curl -fsS {both}") == "own /a?b\nhi\nown /\n"
        assert sh(sandbox, f"curl -fsS --proxytunnel {both}") == "own /a?b\nhi\nown /\n"
        serve_inside(sandbox, "127.0.0.1", hosts.server_port)
        assert sh(sandbox, f"curl -fsS http://{hosts.address}/hello") == "own /hello\n"
    assert not refusals(client, chat)


@pytest.mark.backends("process", "docker", "gvisor")
def test_low_ports_can_be_bound(sandbox):
    serve_inside(sandbox, "127.0.0.1", 80)
    assert sh(sandbox, "curl -fsS http://localhost") == "own /\n"


@pytest.mark.parametrize("forked", [True, False], ids=["forked", "cold"])
@pytest.mark.parametrize("ordinary_user", [False, True], ids=["own user", "ordinary user"])
@pytest.mark.long
def test_each_way_of_starting_gives_the_same_network_and_no_capability(scratch, web, ordinary_user, forked):
    hosts_setting = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
    before = hosts_setting.read_text()
    place = web().address
    (scratch / "policy.yaml").write_text(json.dumps(allowing(place) | {"commands": {"mode": "unchecked"}}))
    host = Master(scratch, ordinary_user=ordinary_user, env={"SANDWARD_FORK_AGENTS": forked})
    script = f"""
        curl -sS --noproxy '*' http://{place}/hello
        python3 -c 'import socket; socket.create_server(("127.0.0.1", 80))' && echo bound
        grep ^Cap /proc/self/status | cut -f2 | sort -u
    """
    done = host.cli("run", "--policy", scratch / "policy.yaml", "-c", script)
    assert (done.stdout.decode().split(), done.stderr) == (["hi", "bound", "0" * 16], b"")
    assert hosts_setting.read_text() == before
