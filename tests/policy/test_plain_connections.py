"""Programs that know nothing of the proxy reach what is listed."""

import random
import socket
import struct

import pytest

from agent_service.network.resolver import Resolver
from sandward.client import SandwardError
from tests.policy.test_egress import allowing, refusals
from tests.policy.test_own_servers import serve_inside
from tests.policy.test_parent_proxy import parent  # noqa: F401
from tests.support.calls import fails, sh
from tests.support.engine import engine_address
from tests.support.processes import eventually

pytestmark = pytest.mark.on_host

# For each host:port, the last line of its answer, or the error.
VISIT = r"""
import socket, sys
for host, _, port in (each.rpartition(":") for each in sys.argv[1:]):
    try:
        with socket.create_connection((host.strip("[]"), port), 20) as connection:
            if not host.lower().rstrip(".").endswith(".test"):
                connection.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
            print(connection.makefile().read().splitlines()[-1])
    except OSError as error:
        print(error.strerror)
"""


def visit(sandbox, *places):
    return sh(sandbox, ["python3", "-c", VISIT, *places]).splitlines()


@pytest.mark.backends("process", "docker")
def test_a_listed_address_is_reached_and_its_port_stays_free_to_serve_on(client, chat, web):
    listed, other, hosts = web(), web(), web(host="127.0.0.1")
    with client.create(chat, policy=allowing(listed.address, hosts.address)) as sandbox:
        places = (listed.address, hosts.address, f"localhost:{hosts.server_port}")
        assert visit(sandbox, *places, other.address) == ["hi", "hi", "hi", "Connection refused"]
        for server in (listed, hosts):
            serve_inside(sandbox, "0.0.0.0", server.server_port)
        own = f"127.0.0.1:{listed.server_port}"
        assert visit(sandbox, *places, own) == ["hi", *["own /hello"] * 3]
        assert sh(sandbox, "tail -n +2 /proc/net/route; grep ^Cap /proc/self/status | cut -f2 | uniq") == (
            "0" * 16 + "\n"
        )
    assert not other.requests and not refusals(client, chat)


@pytest.mark.backends("process", "docker")
def test_the_host_is_never_taken_for_the_workloads_own_server(client, chat, web):
    hosts = web(host="127.0.0.1")
    entrypoint = {"argv": ["sleep", "60"], "port": hosts.server_port, "ready_timeout": "0.3s"}
    with pytest.raises(SandwardError, match="did not open port"):
        client.create(chat, policy=allowing(hosts.address) | {"entrypoint": entrypoint})


@pytest.mark.backends("process", "docker")
@pytest.mark.engine
def test_listed_names_are_looked_up_inside_and_the_proxy_decides(new_master, parent):  # noqa: F811
    """The parent stands in for every place, so that nothing is dialled."""
    engine_address()  # The proxy looks the names up, so this runs only where the network has no uplink.
    master = new_master(env={"SANDWARD_EGRESS__PARENT_PROXY": parent.url})
    policy = allowing("db.test:5432", "*.a.test:22", "10.1.2.3:80")
    with master.client() as client, client.create("c", policy=policy) as sandbox:
        assert visit(sandbox, "db.test:5432", "X.y.a.test.:22", "z.a.test:22") == ["banner"] * 3
        assert sh(sandbox, "head -c6 </dev/tcp/10.1.2.3/80") == "banner"
        assert visit(sandbox, "a.test:22", "other.test:22", "db.test:22", "10.1.2.4:80") == [
            *["Name or service not known"] * 2,
            "Connection reset by peer",
            "Network is unreachable",
        ]
        assert fails(sandbox, "cat </dev/tcp/10.1.2.3/81")
        serve_inside(sandbox, "0.0.0.0", 5432)
        assert visit(sandbox, "db.test:5432", "localhost:5432") == ["banner", "own /hello"]
        eventually(lambda: refusals(client, "c") == ["db.test:22", "10.1.2.3:81"])
    places = ("db.test:5432", "x.y.a.test:22", "z.a.test:22", "10.1.2.3:80", "db.test:5432")
    assert parent.requests == [f"CONNECT {each}" for each in places]


def query(name, kind=1):
    labels = b"".join(bytes([len(each)]) + each.encode() for each in name.split("."))
    return struct.pack(">3H6x", 7, 0x100, 1) + labels + struct.pack(">xHH", kind, 1)


def test_the_resolver_keeps_a_name_in_use_among_any_number_of_others():
    resolver = Resolver(["*.a.test:1", "198.18.0.2:1"])

    def address(name):
        return socket.inet_ntoa(resolver.answer(query(name))[-4:])

    used, unused = address("used.a.test"), address("unused.a.test")
    for number in range(5000):
        assert address(f"{number}.a.test") not in (used, unused, "198.18.0.2")
        assert resolver.name_of(used) == "used.a.test"
    assert resolver.name_of(unused) is None


def test_the_resolver_gives_no_address_for_anything_else():
    resolver, seeded = Resolver(["*.a.test:1"]), random.Random(1)
    whole = query("b.a.test")
    # The error's number, and the count of answers.
    for asked, expected in [
        (query("b.a.test", 28), (0, 0)),
        (query("b\r\n.a.test"), (3, 0)),
        (whole, (0, 1)),
    ]:
        answer = resolver.answer(asked)
        assert (answer[3] & 15, answer[7]) == expected
    assert not any(resolver.answer(whole[:end]) for end in range(len(whole)))
    for _ in range(2000):
        answer = resolver.answer(whole[:12] + seeded.randbytes(seeded.randrange(300)))
        assert answer is None or answer[3] & 15 == 3
