"""Forwarded ports, and the entrypoint."""

import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import websockets
from websockets.sync.client import connect

from sandward.agent.v1.action_pb2 import Action
from sandward.agent.v1.agent_pb2 import ForwardPortRequest
from sandward.client import FailedPreconditionError, PermissionDeniedError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.support.calls import bearer, raw_stub, read_until, refused, sh
from tests.support.engine import BACKENDS
from tests.support.processes import eventually

pytestmark = pytest.mark.backends()

ECHO_SERVER = """
from websockets.sync.server import serve
def echo(connection):
    for message in connection: connection.send(message)
with serve(echo, "127.0.0.1", 8001) as server: print("ready", flush=True); server.serve_forever()
"""


def http_server(port, host="127.0.0.1"):
    return ["python3", "-u", "-m", "http.server", "--bind", host, str(port)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def get(port, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/{path}"
    ) as answer:
        return answer.read()


# The tests' gVisor has no network, and their engine's containers no IPv6.
@pytest.mark.parametrize(
    ("backend", "mode", "host"),
    [
        *((each, "none", "127.0.0.1") for each in BACKENDS),
        ("process", "none", "::1"),
        *((each, "open", "127.0.0.1") for each in ("process", "docker")),
    ],
    indirect=["backend"],
)
@pytest.mark.long
def test_http_works_through_a_forwarded_port(client, chat, mode, host):
    port, blob = free_port(), bytes(range(256)) * 20_000
    with client.create(chat, policy={"network": {"mode": mode}}) as sandbox:
        sandbox.files.write("blob", blob)
        read_until(sandbox.execute(http_server(port, host)), "Serving")
        with sandbox.forward(port) as tunnel, ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda _: get(tunnel.local_port, "blob"), range(8))) == [blob] * 8


def test_websockets_work(sandbox):
    sandbox.files.upload(Path(websockets.__file__).parent, "websockets")
    sandbox.files.write("echo.py", ECHO_SERVER)
    read_until(sandbox.execute(["python3", "echo.py"]), "ready")
    with (
        sandbox.forward(8001) as tunnel,
        connect(f"ws://127.0.0.1:{tunnel.local_port}", proxy=None) as connection,
    ):
        for message in ("привет", b"\0" * 500_000):
            connection.send(message)
            assert connection.recv() == message


def test_a_half_close_is_passed_on(sandbox):
    server = "import socket; s = socket.create_server(('127.0.0.1', 9000)); print('ready', flush=True)"
    server += "; c, _ = s.accept(); c.sendall(c.makefile('rb').read().upper())"
    sandbox.files.write("upper.py", server)
    read_until(sandbox.execute(["python3", "upper.py"]), "ready")
    with sandbox.forward(9000) as tunnel, socket.create_connection(("127.0.0.1", tunnel.local_port)) as peer:
        peer.sendall(b"quiet")
        peer.shutdown(socket.SHUT_WR)
        assert peer.makefile("rb").read() == b"QUIET"


@pytest.mark.backends("process", "docker")
@pytest.mark.parametrize("mode", ["none", "open"])
def test_only_the_workloads_own_servers_are_reached(client, chat, mode):
    with (
        socket.create_server(("127.0.0.1", 0)) as hosts_own,
        client.create(chat, policy={"network": {"mode": mode}}) as sandbox,
        client.connect(chat, scopes=["read"]) as reader,
        raw_stub(sandbox) as stub,
    ):
        for holder, port, code in [
            (sandbox, hosts_own.getsockname()[1], "FAILED_PRECONDITION"),
            (sandbox, 70000, "INVALID_ARGUMENT"),
            (reader, 80, "PERMISSION_DENIED"),
        ]:
            with pytest.raises(grpc.RpcError) as caught:
                next(
                    stub.ForwardPort(
                        iter([ForwardPortRequest(port=port)]), metadata=bearer(holder.lease.token)
                    )
                )
            assert caught.value.code().name == code


def test_the_forward_command(master, client, sandbox, chat):
    sandbox.files.write("page", "served")
    read_until(sandbox.execute(http_server(port := free_port())), "Serving")
    with master.spawn("forward", chat, port) as process:
        assert process.stdout.readline().startswith(f"127.0.0.1:{port} ".encode())
        assert get(port, "page") == b"served"
        client.delete(chat)
        assert process.wait(timeout=30) == 1


@pytest.mark.long
def test_the_entrypoint_is_ready_at_create_and_is_restarted(new_master):
    argv = ["bash", "-c", 'echo $AGENT_ID > id; sleep 0.5; exec "$@"', "bash", *http_server(8000)]
    master = new_master(
        {"tenants": {"default": {"profiles": {"web": {"entrypoint": {"argv": argv, "port": 8000}}}}}}
    )
    with master.client() as first, master.client(first.create_key("bot", ["service"]).token) as service:
        with refused(PermissionDeniedError, "POLICY_TOO_WIDE", "policy.entrypoint"):
            service.create("c", policy={"entrypoint": {"argv": ["id"]}})
        with (
            service.create("c", agent_id="me", policy={"profile": "web"}) as sandbox,
            sandbox.forward(8000) as tunnel,
        ):
            assert get(tunnel.local_port, "id") == b"me\n"
            (run,) = sandbox.list_actions()
            assert run.kind == Action.KIND_ENTRYPOINT
            sandbox.attach(run.action_id).kill()
            (again,) = eventually(lambda: sandbox.list_actions(live_only=True))
            read_until(sandbox.attach(again.action_id), "Serving")
            assert get(tunnel.local_port, "id") == b"me\n"


@pytest.mark.parametrize(
    ("script", "seconds", "naming"),
    [
        ("echo no such model; exit 3", 60, "ended 3 times (exit code 3); its last output:\nno such model"),
        ("echo loading; sleep 300", 4, "did not open port 8000 within 4 s; its last output:\nloading"),
    ],
)
def test_an_entrypoint_that_never_answers_fails_the_create(client, chat, script, seconds, naming):
    policy = {"entrypoint": {"argv": ["bash", "-c", script], "port": 8000, "ready_timeout": f"{seconds}s"}}
    with refused(FailedPreconditionError, "LAUNCH_FAILED", naming):
        client.create(chat, policy=policy)
    assert client.get(chat).state == Sandbox.STATE_FAILED


def test_restarts_back_off(client, chat):
    with client.create(chat, policy={"entrypoint": {"argv": ["false"]}}) as sandbox:
        runs = eventually(lambda: len(found := sandbox.list_actions()) >= 4 and found)
        assert runs[3].create_time.ToMilliseconds() - runs[2].end_time.ToMilliseconds() >= 400
        assert sh(sandbox, "echo usable") == "usable\n"
