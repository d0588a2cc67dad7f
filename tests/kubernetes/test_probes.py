"""The probes of the manifests and of docker-compose.yml, run as they are written on real servers."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import yaml
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tests.support.certificates import self_signed
from tests.support.masters import CHECKOUT


def probes(service):
    deployment = next(yaml.safe_load_all((CHECKOUT / f"deploy/kubernetes/{service}.yaml").read_text()))
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    found = {name: each["exec"]["command"] for name, each in container.items() if name.endswith("Probe")}
    services = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]
    return found | {"compose": services[service]["healthcheck"]["test"][1:]}


def passes(command, address):
    assert command[:2] == ["python", "/opt/healthy.py"]
    argv = [sys.executable, CHECKOUT / "deploy/healthy.py", address, *command[3:]]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    assert "Traceback" not in done.stderr
    return done.returncode == 0


def passing(service, address):
    return {name for name, command in probes(service).items() if passes(command, address)}


@pytest.mark.parametrize("with_tls", [False, True])
@pytest.mark.long
def test_they_pass_with_tls_or_without_and_leave_nothing_in_the_log(new_master, scratch, with_tls):
    # As in a cluster, the certificate doesn't name the address that is probed.
    certificate, key = self_signed(scratch, "192.0.2.1")
    tls = {"certificate": str(certificate), "key": str(key)} if with_tls else None
    master = new_master({"tls": tls}, gateway=True)
    before = master.log.read_text()
    addresses = {"master": master.tcp_addresses[0].removeprefix("grpcs://"), "gateway": master.gateway}
    for service, address in addresses.items():
        assert passing(service, address) == set(probes(service))
    assert master.log.read_text() == before


def test_one_that_is_not_serving_is_unready_but_is_not_restarted():
    servicer, server = health.HealthServicer(), grpc.server(ThreadPoolExecutor(1))
    servicer.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        assert passing("master", address) == {"startupProbe", "livenessProbe"}
    finally:
        server.stop(0).wait()
    assert not passes(probes("master")["livenessProbe"], address)


@pytest.mark.long
def test_a_master_that_hangs_is_restarted_and_its_gateway_stays_ready(new_master):
    master = new_master()
    with master.spawn("gateway", "--listen", "127.0.0.1:0", stdout=subprocess.PIPE, text=True) as gateway:
        try:
            address = gateway.stdout.readline().strip().rpartition("/")[2]
            master.process.send_signal(signal.SIGSTOP)
            assert passes(probes("gateway")["readinessProbe"], address)
            assert passes(probes("gateway")["livenessProbe"], address)
            assert not passes(probes("master")["livenessProbe"], master.tcp_addresses[0])
        finally:
            gateway.kill()
