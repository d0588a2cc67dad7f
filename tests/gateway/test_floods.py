"""Half-sent requests, bursts and floods; and health."""

import asyncio
import contextlib
import http.client
import os
import resource
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from sandward.agent.v1.agent_pb2 import ListActionsRequest
from sandward.agent.v1.agent_pb2_grpc import AgentServiceStub
from sandward.client import Client
from sandward.gateway import connections, requests, upstream
from sandward.gateway.connections import accept_connections
from sandward.gateway.server import running_gateway
from sandward.wire.endpoint import Endpoint
from sandward.wire.serving import build_server
from tests.gateway.conftest import Http
from tests.support.calls import bearer, sh
from tests.support.certificates import self_signed

HALF_A_HEAD = b"GET /api/v1/health HTTP/1.1\r\nhost: x\r\n"
HALF_A_BODY = (
    b"POST /api/v1/create HTTP/1.1\r\nhost: x\r\nauthorization: Bearer x\r\ncontent-length: 99\r\n\r\n{"
)
HTTP2_OPENED = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")


def call_without_its_message():
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": "/sandward.master.v1.SandboxService/GetSandbox",
        ":authority": "x",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = "".join(
        f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items()
    ).encode()
    acknowledgement = bytes.fromhex("000000 04 01 00000000")
    return HTTP2_OPENED + acknowledgement + len(block).to_bytes(3) + bytes.fromhex("01 04 00000001") + block


HALF_SENT = {
    "nothing": b"",
    "a head": HALF_A_HEAD,
    "a second head": HALF_A_HEAD + b"\r\n" + HALF_A_HEAD,
    "a body": HALF_A_BODY,
    "a body that was refused": HALF_A_BODY.replace(b"create", b"nowhere"),
    "HTTP/2's preface": HTTP2_OPENED[:10],
    "HTTP/2 with no call": HTTP2_OPENED,
    "a gRPC call": call_without_its_message(),
}


def connect(address):
    host, _, port = address.rpartition("/")[2].partition(":")
    return socket.create_connection((host, int(port)), timeout=20)


def read_to_the_end(peer):
    received = b""
    with peer, contextlib.suppress(ConnectionError):
        while data := peer.recv(65536):
            received += data
    return received


@pytest.fixture
async def impatient_gateway(master, monkeypatch):
    """Starts a gateway in this process, whose limits are one second."""
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 1)
    monkeypatch.setattr(requests, "UPLOAD_STALL_SECONDS", 1)
    endpoint = Endpoint(master.address)
    async with contextlib.AsyncExitStack() as stack:
        yield lambda tls=None: stack.enter_async_context(
            running_gateway("127.0.0.1:0", endpoint, endpoint, tls)
        )


@pytest.mark.parametrize("tls", [False, True])
async def test_half_sent_requests_time_out(impatient_gateway, scratch, tls):
    files = self_signed(scratch, "127.0.0.1") if tls else None
    url = await impatient_gateway(files)

    def send(data, *, handshake=tls):
        peer = connect(url)
        if handshake:
            peer = ssl.create_default_context(cafile=files[0]).wrap_socket(peer, server_hostname="127.0.0.1")
        peer.sendall(data)
        return peer

    def check():
        peers = {name: send(data) for name, data in HALF_SENT.items()}
        peers["a handshake"] = send(b"\x16\x03\x01", handshake=False)
        with pytest.raises(OSError), send(HALF_A_HEAD + b"x: ") as trickling:
            for _ in range(200):
                trickling.sendall(b"x")
                time.sleep(0.1)
        return {name: read_to_the_end(peer) for name, peer in peers.items()}

    assert (await asyncio.to_thread(check))["a second head"].startswith(b"HTTP/1.1 200")


async def test_an_upload_may_be_slow_but_not_stall_and_a_call_may_be_long(impatient_gateway, master, chat):
    address = (await impatient_gateway()).removeprefix("http://")

    def check():
        with Client(address, master.token, reconnect_timeout=0) as client, client.create(chat) as sandbox:
            peer = connect(address)
            peer.sendall(
                f"POST /api/v1/sandboxes/{chat}/files:write?path=f HTTP/1.1\r\nhost: x\r\n"
                f"authorization: Bearer {sandbox.lease.token}\r\ncontent-length: 9\r\n\r\nhalf".encode()
            )
            slow = http.client.HTTPConnection(address, timeout=30)
            parts = (time.sleep(0.2) or b" " * 1024 for _ in range(10))
            slow.request(
                "POST", "/api/v1/sandboxes:reconcile", parts, {"authorization": f"Bearer {master.token}"}
            )
            assert slow.getresponse().status == 200
            assert sandbox.run("sleep 1.5; echo long").output == "long\n"
            assert b"UPLOAD_INCOMPLETE" in read_to_the_end(peer) and sh(sandbox, "ls -A") == ""

    await asyncio.to_thread(check)


@contextlib.contextmanager
def gateway_process(master, log):
    with log.open("wb") as errors:
        process = master.spawn("gateway", "--listen", "127.0.0.1:0", text=True, stderr=errors)
    with process:
        try:
            yield process, process.stdout.readline().strip().rpartition("/")[2]
        finally:
            process.terminate()


@pytest.mark.long
def test_it_serves_through_a_flood_with_128_descriptors_and_logs_little(master, scratch, chat, monkeypatch):
    with gateway_process(master, scratch / "log") as (process, address), contextlib.ExitStack() as stack:
        monkeypatch.setattr(master, "gateway", address)
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (128, 128))
        for half in (HALF_A_HEAD, HTTP2_OPENED):
            for _ in range(150):
                stack.enter_context(connect(address)).sendall(half)
            assert Http(master)("GET", "/health") == (200, {"status": "SERVING"})
        with Client(address, master.token, reconnect_timeout=0) as client, client.create(chat) as sandbox:
            assert sh(sandbox, "echo served") == "served\n"
            stack.close()
            burst = [connect(address) for _ in range(200)]
            head = f"host: x\r\nconnection: close\r\nauthorization: Bearer {sandbox.lease.token}\r\n\r\n"
            for peer in burst:
                peer.sendall(f"GET /api/v1/sandboxes/{chat}/actions HTTP/1.1\r\n{head}".encode())
            assert {read_to_the_end(peer)[:12] for peer in burst} == {b"HTTP/1.1 200"}
        for _ in range(300):
            (peer := connect(address)).sendall(b"\0not HTTP\r\n\r\n")
            assert b" 400 " in read_to_the_end(peer)
    log = (scratch / "log").read_text()
    assert len(log.splitlines()) < 30 and len(log) < 20_000 and "100 times" in log, log


async def test_a_burst_shares_one_lookup(master, sandbox, chat, monkeypatch):
    lookups, start = [], upstream._started

    def counting(channel, method, *rest):
        lookups.extend([method] * (method.name == "GetSandbox"))
        return start(channel, method, *rest)

    monkeypatch.setattr(upstream, "_started", counting)
    monkeypatch.setattr(upstream, "_ADDRESS_FRESH_SECONDS", 60)
    endpoint = Endpoint(master.address)
    async with (
        running_gateway("127.0.0.1:0", endpoint, endpoint, None) as url,
        grpc.aio.insecure_channel(url[7:]) as channel,
    ):
        call, request = AgentServiceStub(channel).ListActions, ListActionsRequest(chat_id=chat)
        await asyncio.gather(*(call(request, metadata=bearer(sandbox.lease.token)) for _ in range(100)))
    assert len(lookups) == 1


@pytest.mark.long
def test_a_burst_waits_for_a_slow_master(new_master, scratch):
    master = new_master()
    with gateway_process(master, scratch / "log") as (_, master.gateway), ThreadPoolExecutor(50) as threads:
        agent = Http(master).create("c")
        os.kill(master.process.pid, signal.SIGSTOP)
        try:
            burst = [
                threads.submit(Http(master, agent.token, agent.root), "GET", "/actions") for _ in range(49)
            ]
            # One caller's deadline is its own.
            assert agent("GET", "/actions", grpc_timeout="5500m")[0] == 504
        finally:
            os.kill(master.process.pid, signal.SIGCONT)
        assert {each.result()[0] for each in burst} == {200}


async def test_health_follows_the_masters_and_escalations():
    Status, servicers, endpoints = health_pb2.HealthCheckResponse, [], []
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(2):
            servicers.append(health.aio.HealthServicer())
            server = await build_server({}, health_servicer=servicers[-1])
            endpoints.append(Endpoint(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"))
            await server.start()
            stack.push_async_callback(server.stop, None)
        address = (await stack.enter_async_context(running_gateway("127.0.0.1:0", *endpoints, None)))[7:]
        stub = health_pb2_grpc.HealthStub(await stack.enter_async_context(grpc.aio.insecure_channel(address)))
        watch = stub.Watch(health_pb2.HealthCheckRequest(), timeout=60)

        def over_http():
            with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
                connection.request("GET", "/api/v1/health")
                return connection.getresponse().status

        async def seen():
            checked = await stub.Check(health_pb2.HealthCheckRequest())
            return await asyncio.to_thread(over_http), checked.status, (await watch.read()).status

        for servicer in servicers:
            assert await seen() == (200, Status.SERVING, Status.SERVING)
            await servicer.set("", Status.NOT_SERVING)
            assert await seen() == (503, Status.NOT_SERVING, Status.NOT_SERVING)
            await servicer.set("", Status.SERVING)


async def test_a_connection_that_closes_with_bytes_unsent_ends_no_other():
    class Closing(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(bytes(2**24))
            transport.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        accepting = asyncio.create_task(accept_connections(listener, None, lambda *_: Closing()))
        for _ in range(2):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(b"GET ")
            async with asyncio.timeout(10):
                assert len(await reader.read()) == 2**24
            writer.close()
        assert not accepting.done()
        accepting.cancel()
