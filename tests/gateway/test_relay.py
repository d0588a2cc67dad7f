"""The SDK, the CLI and grpcurl, through the gateway."""

import contextlib
import http.client
import os
import ssl
import subprocess
import urllib.request

import pytest

from sandward.client import Client, FailedPreconditionError, NotFoundError, UnavailableError
from tests.gateway.conftest import Http
from tests.support.calls import read_until, refused, sh
from tests.support.certificates import self_signed
from tests.support.masters import SANDWARD, clean_environment, hiding


@pytest.fixture
def client(master):
    with Client(master.gateway, master.token) as connected:
        yield connected


def test_the_cli_works_for_one_who_cannot_reach_the_agent(master, chat, scratch):
    def cli(*words):
        env = clean_environment(
            SANDWARD_ADDRESS=master.gateway, SANDWARD_API_TOKEN=master.token, SANDWARD_HOME=scratch
        )
        # The master's folder, with every socket in it, is out of sight.
        argv = hiding([master.folder], [*SANDWARD, *words])
        return subprocess.run(argv, env=env, input=b"typed", capture_output=True, cwd="/")

    assert cli("create", chat).returncode == 0
    done = cli("exec", chat, "-c", "cat; exit 3")
    assert (done.returncode, done.stdout) == (3, b"typed")


def test_every_shape_of_call_is_relayed(sandbox, client, chat):
    assert sandbox.info.relayed and all(each.relayed for each in client.list_sandboxes())
    content = os.urandom(5 * 2**20)
    sandbox.files.write("big", content)
    assert sandbox.files.read("big") == content
    with refused(NotFoundError, "FILE_NOT_FOUND", "missing"):
        sandbox.files.read("missing")
    server = sandbox.execute(["python3", "-u", "-m", "http.server", "8000", "-b", "127.0.0.1"])
    read_until(server, "Serving")
    with sandbox.forward(8000) as port:
        assert urllib.request.urlopen(f"http://127.0.0.1:{port.local_port}/big").read() == content
    with Client(client._twin._master.endpoint.address, sandbox.lease.token) as holder:
        assert sh(holder.connect(chat), "echo held") == "held\n"
    client.stop(chat)
    with refused(FailedPreconditionError, "WRONG_STATE", "stopped"):
        sandbox.execute("true")


def test_grpcurl_finds_the_public_services_and_no_other(master, needs):
    listed = subprocess.check_output([needs("grpcurl"), "-plaintext", master.gateway, "list"], text=True)
    assert "sandward.agent.v1.AgentService" in listed and "ControlService" not in listed


@contextlib.contextmanager
def gateway_apart(master, **env):
    master.env |= env
    process = master.spawn("gateway", "--listen", "127.0.0.1:0", text=True)
    try:
        master.gateway = process.stdout.readline().strip().rpartition("/")[2]
        yield
    finally:
        process.terminate()
        errors = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in errors, errors


@pytest.mark.long
def test_alone_it_keeps_sandboxes_in_reach_while_the_master_is_away(new_master):
    master = new_master()
    with gateway_apart(master), Client(master.gateway, master.token) as client:
        api, sandbox = Http(master), client.create("c")
        assert api("GET", "/health", authorization="") == (200, {"status": "SERVING"})
        sh(sandbox, "true")
        master.kill()
        assert api.refusal("GET", "/health")[:2] == (503, "SERVICE_UNREACHABLE")
        with refused(UnavailableError, "SERVICE_UNREACHABLE"):
            client.get("c")
        assert sh(sandbox, "sleep 2.1; echo on") == sh(sandbox, "echo on") == "on\n"
        master.start()
        assert api("GET", "/health")[0] == 200


@pytest.mark.long
def test_both_protocols_share_one_tls_port(new_master, scratch):
    certificate, key = self_signed(scratch, "127.0.0.1")
    master = new_master({"tls": {"certificate": str(certificate), "key": str(key)}}, gateway=True)
    with Client(f"grpcs://{master.gateway}", master.token, ca_file=certificate) as client:
        assert sh(client.create("c"), "echo safe") == "safe\n"
    context = ssl.create_default_context(cafile=certificate)
    context.set_alpn_protocols(["h2", "http/1.1"])
    connection = http.client.HTTPSConnection(master.gateway, context=context)
    connection.request("GET", "/api/v1/health")
    assert connection.getresponse().status == 200


def test_it_will_not_carry_keys_in_clear_beyond_loopback(master):
    done = master.cli("gateway", "--listen", "0.0.0.0:0")
    assert done.returncode == 1 and b"allow_plaintext" in done.stderr
