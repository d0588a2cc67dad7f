"""Installed programs that ignore the proxy variables, under an allow-list."""

import socketserver
import struct
import threading

import pytest

from tests.policy.test_egress import allowing
from tests.support.calls import sh

JAVA = """
class Get {
    public static void main(String[] words) throws Exception {
        new java.net.URL(words[0]).openStream().transferTo(System.out);
    }
}
"""


class TurningAway(socketserver.BaseRequestHandler):
    """Answers PostgreSQL's first message with an error."""

    def handle(self):
        self.request.recv(4096)
        fields = b"SFATAL\0C28000\0Mthe host's server says no\0\0"
        self.request.sendall(b"E" + struct.pack(">I", 4 + len(fields)) + fields)


@pytest.mark.long
def test_java_node_and_psql_reach_what_is_listed(client, chat, web, needs):
    for program in ("javac", "node", "psql"):
        needs(program)
    page = web().address
    with socketserver.TCPServer(("127.0.0.2", 0), TurningAway) as database:
        threading.Thread(target=database.handle_request, daemon=True).start()
        port = database.server_address[1]
        with client.create(chat, policy=allowing(page, f"127.0.0.2:{port}")) as sandbox:
            sandbox.files.write("Get.java", JAVA)
            assert sh(sandbox, f"java Get.java http://{page}/hello") == "hi\n"
            script = f"fetch('http://{page}/hello').then(r => r.text()).then(t => process.stdout.write(t))"
            assert sh(sandbox, ["node", "-e", script]) == "hi\n"
            psql = f"psql 'host=127.0.0.2 port={port} sslmode=disable gssencmode=disable' 2>&1; true"
            assert "the host's server says no" in sh(sandbox, psql)
