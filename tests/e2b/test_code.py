"""By host name, over TLS: the only way that the interpreter's SDK of a year ago knows."""

import base64
import contextlib
import re
import select
import socket
import socketserver
import subprocess
import threading

import e2b
import httpx
import pytest

from tests.conftest import scratch_folder
from tests.e2b.conftest import serving_e2b
from tests.support.processes import eventually

DOMAIN = "sandboxes.test"


@pytest.fixture(scope="module")
def master():
    careful = {"commands": {"rules": [{"match": "touch *", "decision": "ask"}]}}
    with scratch_folder() as folder:
        made = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out certificate.pem"
        names = f"subjectAltName=DNS:*.{DOMAIN},IP:127.0.0.1"
        extensions = ["-addext", names, "-addext", "basicConstraints=critical,CA:FALSE"]
        subprocess.run([*made.split(), *extensions], cwd=folder, check=True, capture_output=True)
        config = {
            "tls": {"certificate": f"{folder}/certificate.pem", "key": f"{folder}/key.pem"},
            "e2b_domain": DOMAIN,
            "tenants": {"default": {"profiles": {"careful": careful}}},
        }
        with serving_e2b(config) as master:
            yield master


@pytest.fixture(scope="module")
def wildcard(master):
    """A proxy that leads every name to the endpoint, as the domain's records would."""

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            assert re.match(rb"CONNECT [\w-]+\.sandboxes\.test:443 ", self.request.recv(65536))
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", httpx.URL(master.e2b_url).port)) as far,
            ):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: far, far: self.request}
                while data := (near := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[near].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture
def create(create, monkeypatch, master, wildcard):
    monkeypatch.delenv("E2B_API_URL")
    monkeypatch.delenv("E2B_SANDBOX_URL")
    monkeypatch.setenv("E2B_DOMAIN", DOMAIN)
    monkeypatch.setenv("SSL_CERT_FILE", master.config["tls"]["certificate"])
    return lambda *arguments, **options: create(*arguments, proxy=wildcard, **options)


@pytest.mark.long
def test_code_keeps_its_state_and_gives_output_results_and_errors(sdk, create):
    box, printed = create(envs={"A": "1"}), []
    box.run_code("import os, sys; total = 41")
    done = box.run_code("print('out'); print('é', file=sys.stderr); total + 1", on_stdout=printed.append)
    assert (done.text, done.logs.stdout, done.logs.stderr, done.execution_count) == (
        "42",
        ["out\n"],
        ["é\n"],
        2,
    )
    assert [each.line for each in printed] == ["out\n"]
    said = box.run_code("os.environ['A'] + os.environ['B'] + os.getcwd()", envs={"B": "2"})
    assert said.text == "12/home/user" and box.run_code("'B' in os.environ").text == "False"

    error = box.run_code("1 / 0").error
    assert (error.name, error.value) == (
        "ZeroDivisionError",
        "division by zero",
    ) and "1 / 0" in error.traceback

    png = base64.b64encode(b"\x89PNG\r\n\x1a\n\xff").decode()
    shown = (
        f"display({{'image/png': '{png}', 'text/html': '<b>', 'application/json': {{'a': 1}}, 'a/b': 'c'}}, "
        "raw=True)"
    )
    [result] = box.run_code(shown).results
    assert (result.png, result.html, result.json, result.is_main_result) == (png, "<b>", {"a": 1}, False)
    assert box.commands.run("echo hi").stdout == "hi\n"


@pytest.mark.long
def test_contexts_are_apart_and_can_be_restarted(sdk, create):
    box = create()
    context = box.create_code_context(cwd="/tmp")
    assert box.run_code("import os; own = os.getcwd(); own", context=context).text == "/tmp"
    assert [each.cwd for each in box.list_code_contexts()] == ["/tmp", "/home/user"]
    box.restart_code_context(context)
    assert box.run_code("own", context=context).error.name == "NameError"
    box.remove_code_context(context)
    with pytest.raises(e2b.NotFoundException):
        box.run_code("1", context=context)
    with pytest.raises(e2b.SandboxException, match="cobol"):
        box.run_code("1", language="cobol")


@pytest.mark.parametrize("flavour", ["sync"])
def test_a_caller_who_leaves_interrupts_and_a_rejection_is_an_error(sdk, create, client):
    box = create("careful")
    box.run_code("import time; kept = 1")
    with pytest.raises(e2b.TimeoutException):
        box.run_code("time.sleep(1000)", timeout=0.5)
    assert box.run_code("kept").text == "1"

    def reject():
        client.reject(eventually(client.list_tickets)[0].ticket_id, comment="not today")

    (rejecting := threading.Thread(target=reject)).start()
    error = box.run_code("!touch file").error
    rejecting.join()
    assert error.name == "Refused" and "not today" in error.value


@pytest.mark.parametrize("flavour", ["sync"])
def test_an_id_alone_opens_no_context_and_the_traffic_token_runs_no_code(sdk, create, wildcard):
    box = create()
    url, traffic = f"https://{box.get_host(49999)}", {"e2b-traffic-access-token": box.traffic_access_token}
    assert httpx.get(f"{url}/contexts", proxy=wildcard).status_code == 401
    assert httpx.get(f"{url}/contexts", proxy=wildcard, headers=traffic).status_code == 200
    assert (
        httpx.post(f"{url}/execute", proxy=wildcard, headers=traffic, json={"code": "1"}).status_code == 403
    )
