import datetime
import json
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandward.client import Client, UnavailableError


def test_grpcurl_alone_creates_executes_and_deletes(needs, master):
    def grpcurl(address, method, token="", request=None):
        options = (
            ["-H", f"authorization: Bearer {token}", "-d", json.dumps(request)] if request is not None else []
        )
        return subprocess.check_output([needs("grpcurl"), "-plaintext", *options, address, method], text=True)

    needs("grpcurl")
    created = json.loads(subprocess.check_output(master.banner[2], shell=True))
    agent, token = created["sandbox"]["address"], created["lease"]["token"]
    stream = grpcurl(agent, "sandward.agent.v1.AgentService/Execute", token, {"argv": ["echo", "hi"]})
    events = json.loads("[" + stream.replace("}\n{", "},{") + "]")
    assert [event["output"]["data"] for event in events if "output" in event] == ["aGkK"]
    assert events[-1]["action"]["result"] == {"outcome": "OUTCOME_EXITED", "exit_code": 0}

    loopback = master.tcp_addresses[0]
    for address in (agent, loopback):
        assert "SERVING" in grpcurl(address, "grpc.health.v1.Health/Check")
    assert "sandward.agent.v1.FileService" in grpcurl(agent, "list")
    grpcurl(loopback, "sandward.master.v1.SandboxService/DeleteSandbox", master.token, {"chat_id": "hello"})
    assert "hello" not in grpcurl(
        loopback, "sandward.master.v1.SandboxService/ListSandboxes", master.token, {}
    )


def test_tls(new_master, scratch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (scratch / "cert").write_bytes(certificate.public_bytes(pem))
    (scratch / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    master = new_master(
        {"listen": ["localhost:0"], "tls": {"certificate": f"{scratch}/cert", "key": f"{scratch}/key"}}
    )
    address = master.tcp_addresses[0]
    with Client(address, master.token, ca_file=scratch / "cert") as client:
        assert client.list_sandboxes() == []
    for untrusting in (address, address.removeprefix("grpcs://")):
        with Client(untrusting, master.token) as client, pytest.raises(UnavailableError):
            client.list_sandboxes()


@pytest.mark.long
def test_a_second_master_and_a_busy_port_are_refused(master, scratch):
    second = master.cli("serve")
    assert (second.returncode, b"another master is serving" in second.stderr) == (1, True)
    env = {**master.env, "SANDWARD_HOME": str(scratch), "SANDWARD_LISTEN": master.tcp_addresses[0]}
    assert b"can't bind" in master.cli("serve", env=env).stderr
