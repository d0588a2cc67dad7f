import dataclasses
import subprocess

import grpc

from sandward.agent.v1.agent_pb2 import ListActionsRequest
from sandward.agent.v1.agent_pb2_grpc import AgentServiceStub
from sandward.client.sandbox import agent_endpoint
from tests.support.calls import bearer, fails


def self_signed(folder, address):
    """The files of a certificate and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{address}"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


def assert_only_its_own_tls_works(sandbox):
    def code(**changes):
        with dataclasses.replace(agent_endpoint(sandbox.info), **changes).open(grpc) as channel:
            call = AgentServiceStub(channel).ListActions.future(
                ListActionsRequest(), metadata=bearer(sandbox.lease.token)
            )
            return call.code().name

    assert code() == "OK"
    assert code(server_name="") == code(server_name=f"{'0' * 16}.agent.sandward") == "UNAVAILABLE"
    assert fails(sandbox, "cat /run/sandward/tls.pem")
