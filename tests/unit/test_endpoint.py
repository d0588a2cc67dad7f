import concurrent.futures
import subprocess
import sys

import grpc
import pytest

from master_service.adapter.agents.certificates import AgentCertificates
from master_service.domain.tokens import TokenMint
from sandward.wire.endpoint import Endpoint


def call_a_server_that_vanishes():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    certificates = AgentCertificates(TokenMint("k" * 32))
    pair = (certificates.issue("agent"),) * 2
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
    server.start()
    endpoint = Endpoint(f"127.0.0.1:{port}", certificates.authority, direct=True, server_name="agent")
    call = endpoint.open(grpc).unary_unary("/none/None")
    for _ in range(2):
        print(call.future(b"", timeout=40).code().name, flush=True)
        subprocess.run(["ip", "link", "set", "lo", "down"], check=True)


@pytest.mark.long
def test_a_call_to_an_agent_that_vanished_with_its_connection_open_ends(needs):
    needs("ip")
    program = f"import {__name__} as test; test.call_a_server_that_vanishes()"
    done = subprocess.run(["unshare", "-rn", sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["UNIMPLEMENTED", "UNAVAILABLE"], done.stderr
