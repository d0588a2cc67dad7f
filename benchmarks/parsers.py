"""Times each of Sandward's own parsers on a usual input, and on one of ten times the size."""

import asyncio
import contextlib
import json
import socket
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from starlette.requests import Request

from agent_service.gate.offline import OfflineGate
from master_service.adapter.egress.proxy import Proxy
from master_service.adapter.egress.routing import Router
from master_service.adapter.grpc.policy_message import policy_from_message
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.local import LocalVolumes
from master_service.domain.changes import Selection, Stage
from sandward.gateway.requests import first_request
from sandward.gateway.routes import find_route
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.policy_file import read_policy

Job = Callable[[], object]


def gate(folder: Path, scale: int) -> Job:
    step = 'for f in a b; do x{0}=$(basename "$f"); grep -c x "$x{0}" | sort > /tmp/{0} || rm -r {0}; done\n'
    script, judge = "".join(map(step.format, range(10 * scale))), OfflineGate(Policy(), "", str(folder)).judge
    return lambda: judge(script)


def policy_file(folder: Path, scale: int) -> Job:
    parts = {
        "filesystem:\n  denied:": "/workspace/{}",
        "network:\n  mode: allowlist\n  allow:": "host{}.example.com:443",
        "commands:\n  rules:": "{{match: git push {}, decision: ask}}",
    }
    lines = (
        line
        for head, entry in parts.items()
        for line in (head, *(f"  - {entry.format(n)}" for n in range(12 * scale)))
    )
    (path := folder / "policy.yaml").write_text("\n".join(lines))
    return lambda: policy_from_message(read_policy(path)).checked()


def gateway_request(folder: Path, scale: int) -> Job:
    path = b"/api/v1/sandboxes/%b/actions:execute" % (b"%D1%8F" * 20 * scale)
    body = json.dumps({"env": {f"V{n}": "value" * 20 for n in range(100 * scale)}}).encode()
    return lambda: asyncio.run(parse_http("POST", path, b"&".join([b"argv=word"] * 50 * scale), body))


def proxy_request(folder: Path, scale: int) -> Job:
    head = b"GET http://unlisted.example/%b HTTP/1.1\r\nHost: x\r\n" % (b"p" * 500 * scale)
    request = head + b"X-Header: some value\r\n" * 100 * scale + b"\r\n"
    return lambda: asyncio.run(
        ask_proxy(Router([], []), [request[n : n + 100] for n in range(0, len(request), 100)])
    )


def upper_layer(folder: Path, scale: int) -> Job:
    storage = ChatStorage.of(folder, "chat")
    storage.workspace.mkdir(parents=True)
    for number in range(50 * scale):
        (place := storage.upper / f"package{number}/lib").mkdir(parents=True)
        for name in "abcd":
            (place / name).write_bytes(b"\0binary")
    stages = LocalVolumes(folder, 0).stages
    return lambda: asyncio.run(stages.propose(Stage("chat", ""), Selection()))


JOBS = (gate, policy_file, gateway_request, proxy_request, upper_layer)


async def parse_http(verb: str, path: bytes, query: bytes, body: bytes) -> Any:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    request = Request({"type": "http", "query_string": query, "headers": []}, receive)
    return await first_request(*find_route(verb, path), request)


async def ask_proxy(router: Router, pieces: Sequence[bytes]) -> bytes:
    """Its whole answer."""

    async def ignore(destination: str, reason: str) -> None:
        pass

    theirs, ours = socket.socketpair()
    serving = asyncio.create_task(Proxy(router, ignore).serve(*await asyncio.open_connection(sock=theirs)))
    with ours:
        ours.setblocking(False)
        with contextlib.suppress(ConnectionError):  # It may refuse before it has read all.
            for piece in pieces:
                await asyncio.get_running_loop().sock_sendall(ours, piece)
                await asyncio.sleep(0)
            ours.shutdown(socket.SHUT_WR)
        await serving
        return await asyncio.get_running_loop().sock_recv(ours, 2**20)


def main() -> None:
    for job in JOBS:
        seconds = []
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                seconds.append(min(timeit.repeat(job(Path(folder).resolve(), scale), number=1, repeat=9)))
        print(f"{job.__name__}: {seconds[0] * 1000:.1f} ms, and {seconds[1] / seconds[0]:.1f} times that")


if __name__ == "__main__":
    main()
