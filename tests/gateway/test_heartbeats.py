"""Quiet streams behind nginx."""

import contextlib
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from sandward.agent.v1.agent_pb2 import ActionEvent, AttachRequest, ExecuteRequest
from sandward.agent.v1.agent_pb2_grpc import AgentServiceStub
from sandward.client import Client
from sandward.gateway.server import running_gateway
from sandward.master.v1.approval_pb2 import WatchTicketsRequest
from sandward.master.v1.approval_pb2_grpc import ApprovalServiceStub
from sandward.wire import heartbeats
from sandward.wire.endpoint import Endpoint
from tests.support.calls import bearer, raw_stub, read_until
from tests.support.nginx import QUIET_SECONDS, nginx_before

EACH_SECOND = (("sandward-heartbeat", "1"),)
QUIET = f"sleep {QUIET_SECONDS + 2}"
ECHO_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
peer = server.accept()[0]
peer.sendall(peer.recv(9))
"""


@pytest.mark.long
def test_quiet_streams_outlive_nginx_for_those_who_ask(new_master, scratch, monkeypatch):
    monkeypatch.setattr(heartbeats, "SECONDS", 1)
    master = new_master(gateway=True, gated=True)
    with contextlib.ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(8))
        direct = stack.enter_context(nginx_before(master.tcp_addresses[0], scratch / "master"))
        relayed = stack.enter_context(nginx_before(master.gateway, scratch / "gateway"))
        # With no reconnecting, only heartbeats can keep these going.
        clients = [
            stack.enter_context(Client(each, master.token, reconnect_timeout=0)) for each in (direct, relayed)
        ]
        tickets = [threads.submit(next, each.watch_tickets()) for each in clients]
        tasks = [threads.submit(next, each.watch_tasks()) for each in clients]
        sandbox = clients[1].create("c", policy={"commands": {"mode": "unchecked"}})
        read_until(sandbox.execute(["python3", "-c", ECHO_SERVER]), "listening")
        port = stack.enter_context(sandbox.forward(8000)).local_port
        peer = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))

        agent = AgentServiceStub(stack.enter_context(grpc.insecure_channel(relayed)))
        lease, request = bearer(sandbox.lease.token), ExecuteRequest(chat_id="c", script=QUIET)
        executing = agent.Execute(request, metadata=lease + EACH_SECOND)
        attach = AttachRequest(chat_id="c", action_id=next(executing).action.action_id)
        attached, unasked = (agent.Attach(attach, metadata=lease + each) for each in (EACH_SECOND, ()))
        for *earlier, last in (executing, attached):
            assert ActionEvent() in earlier and last.action.HasField("result")
        with pytest.raises(grpc.RpcError, match="RST_STREAM"):
            for event in unasked:
                assert event.cursor

        peer.sendall(b"still on")
        assert peer.recv(9) == b"still on"
        task_id = clients[0].submit_task("help").task_id
        held = clients[1].create("gated").execute("pkill nothing")
        assert [each.result(30).task.task_id for each in tasks] == [task_id] * 2
        assert [each.result(30).ticket.action.action_id for each in tickets] == [held.action.action_id] * 2
    assert "Traceback" not in master.log.read_text()


@pytest.mark.long
async def test_pings_keep_the_stream_of_one_who_does_not_ask(master, sandbox, chat, scratch, monkeypatch):
    monkeypatch.setattr(heartbeats, "SECONDS", 1)
    endpoint = Endpoint(master.address)
    async with running_gateway("127.0.0.1:0", endpoint, endpoint, None) as url:
        with nginx_before(url.removeprefix("http://"), scratch / "nginx") as address:
            async with grpc.aio.insecure_channel(address) as channel:
                request = ExecuteRequest(chat_id=chat, script=QUIET)
                call = AgentServiceStub(channel).Execute(request, metadata=bearer(sandbox.lease.token))
                events = [each async for each in call]
    assert ActionEvent() not in events and events[-1].action.HasField("result")


def test_an_agent_sends_them_itself_and_the_sdk_hides_them(sandbox, monkeypatch):
    monkeypatch.setattr(heartbeats, "SECONDS", 1)
    process = sandbox.execute(["cat"], keep_stdin_open=True)
    with raw_stub(sandbox) as agent:
        request = AttachRequest(action_id=process.action.action_id)
        events = agent.Attach(request, metadata=bearer(sandbox.lease.token) + EACH_SECOND, timeout=30)
        assert ActionEvent() in events
        process.write("said", close=True)
        assert [each.output.data for each in events if each.HasField("output")] == [b"said"]
    assert all(each.cursor for each in process.events())


def test_grpcurl_can_ask_for_them(master, needs):
    headers = ["-H", f"authorization: Bearer {master.token}", "-H", "sandward-heartbeat: 1"]
    argv = [needs("grpcurl"), "-plaintext", "-max-time", "30", *headers, master.tcp_addresses[0]]
    with subprocess.Popen(
        [*argv, "sandward.master.v1.ApprovalService/WatchTickets"], stdout=subprocess.PIPE
    ) as watch:
        assert b"{}\n" in watch.stdout
        watch.terminate()


@pytest.mark.parametrize("value", ["0", "3601", "1.5", "yes"])
def test_a_bad_interval_is_refused(master, value):
    with (
        grpc.insecure_channel(master.address) as channel,
        pytest.raises(grpc.RpcError, match="from 1 to 3600"),
    ):
        metadata = (*bearer(master.token), ("sandward-heartbeat", value))
        next(ApprovalServiceStub(channel).WatchTickets(WatchTicketsRequest(), metadata=metadata, timeout=30))
