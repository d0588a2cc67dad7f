import socket
from pathlib import Path

import httpx
import pytest
import websockets
from websockets.sync.client import connect

from sandward.client import PermissionDeniedError

SERVER = """
import http.server, json
class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        size = len(self.rfile.read(int(self.headers.get("content-length", 0))))
        self.send_response(202)
        self.end_headers()
        seen = {"path": self.path, "size": size, "headers": dict(self.headers)}
        self.wfile.write(json.dumps(seen).encode())
    do_GET = do_POST
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
"""
WEBSOCKET_SERVER = """
from websockets.sync.server import serve
def mirror(peer):
    while (message := peer.recv()) != "bye":
        peer.send(message[::-1])
serve(mirror, "127.0.0.1", 8001).serve_forever()
"""


def serve(box, script, port):
    box.files.write("server.py", script)
    box.commands.run("python server.py", background=True)
    box.commands.run(f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done")


def visit(master, box, token="", port=8000, verb="GET", path="/", **options):
    headers = {"host": box.get_host(port), **({"e2b-traffic-access-token": token} if token else {})}
    return httpx.request(verb, master.e2b_url + path, headers=headers, **options)


def test_a_port_needs_the_traffic_token_which_the_workload_never_sees(master, create):
    box, other = create(), create()
    serve(box, SERVER, 8000)
    token = box.traffic_access_token
    answer = visit(master, box, token, verb="POST", path="/files?a=%20", content=bytes(3_000_000))
    assert (answer.status_code, answer.json()["path"], answer.json()["size"]) == (
        202,
        "/files?a=%20",
        3_000_000,
    )
    assert token not in answer.text
    secrets = {"x-api-key": master.token, "authorization": f"Bearer {token}", "x-own": "kept"}
    seen = httpx.get(
        master.e2b_url, headers=secrets | {"host": box.get_host(8000), "e2b-traffic-access-token": token}
    )
    assert [each in seen.text for each in secrets.values()] == [False, False, True]
    for wrong in ("", "guess", other.traffic_access_token):
        assert visit(master, box, wrong).status_code == 403

    closed = visit(master, box, token, 8001)
    assert "port is not open" in closed.text and (closed.status_code, closed.json()["port"]) == (502, 8001)
    box.kill()
    assert "was not found" in visit(master, box, token).text


def test_a_profile_makes_ports_public_and_a_request_takes_that_back(master, create):
    box = create("public", network={"mask_request_host": "inner:${PORT}"})
    private = create("public", network={"allow_public_traffic": False})
    serve(box, SERVER, 8000)
    assert visit(master, box).json()["headers"]["Host"] == "inner:8000"
    assert visit(master, private).status_code == 403
    assert visit(master, create(network={"allow_public_traffic": True})).status_code == 403


def test_a_websocket_is_carried_both_ways(master, create):
    box, package = create(), Path(websockets.__file__).parent
    box.files.write_files(
        [
            {"path": str(each.relative_to(package.parent)), "data": each.read_bytes()}
            for each in package.rglob("*.py")
        ]
    )
    serve(box, WEBSOCKET_SERVER, 8001)
    url = httpx.URL(master.e2b_url)
    with connect(
        f"ws://{box.get_host(8001)}/",
        sock=socket.create_connection((url.host, url.port)),
        additional_headers={"e2b-traffic-access-token": box.traffic_access_token},
        compression=None,
    ) as peer:
        for message in ("abc", "xy" * 400_000):
            peer.send(message)
            assert peer.recv() == message[::-1]
        peer.send("bye")
        assert list(peer) == []
    assert "Traceback" not in master.log.read_text() and "ASGI" not in master.log.read_text()


def test_no_port_leads_to_the_proxy_and_a_visitor_learns_and_controls_nothing(master, create):
    box = create("public-listed", metadata={"owner": "secret"})
    serve(box, SERVER, 8000)
    box.commands.run(": </dev/tcp/127.0.0.1/3128")
    assert visit(master, box).status_code == 202
    for token in ("", box.traffic_access_token):
        assert "port is not open" in visit(master, box, token, 3128).text

    lease = httpx.post(f"{master.url}/api/v1/keylessLeases", json={"sandbox_id": box.sandbox_id}).json()
    with master.client(lease["token"]) as visitor:
        for told in (visitor.look_up(box.sandbox_id), visitor.get(lease["chatId"])):
            assert "secret" not in str(told) and "example" not in str(told)
        with pytest.raises(PermissionDeniedError):
            visitor.connect(lease["chatId"]).interpreter.list_contexts()
