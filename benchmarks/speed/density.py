"""What idle chats cost, and whether many of them slow a master down."""

import http.server
import threading
import time
from collections.abc import Sequence
from typing import Any

from benchmarks.speed.latency import Samples, first_output, interleaved, run
from benchmarks.speed.rig import RELEASE, Master, cpu_seconds, in_parallel, master, mebibytes, timed

_IDLE_SECONDS = 20
_FEW, _IDLE, _MANY = 10, 100, 1000


def measure(release: Sequence[str], scale: float) -> Samples:
    """A `scale` below 1 also has fewer sandboxes, for a trial."""
    idle, many = (max(round(each * min(scale, 1)), _FEW) for each in (_IDLE, _MANY))
    samples = _measure_today(idle, many, scale) | _measure_allow_list(idle)
    # Afterwards, as few machines have the memory for both masters' sandboxes at once.
    with master(release, backends=["process"]) as released:
        _grow(released, many)
        return samples | {f"{RELEASE}'s restart": [_restart(released, many) for _ in range(3)]}


def _measure_today(idle_count: int, many_count: int, scale: float) -> Samples:
    with master(backends=["process"]) as few, master(backends=["process"]) as many:
        _grow(many, idle_count)
        agents = many.agents()
        time.sleep(2)
        before = list(map(cpu_seconds, agents))
        time.sleep(_IDLE_SECONDS * scale)
        used = [cpu_seconds(pid) - start for pid, start in zip(agents, before, strict=True)]
        # A forked sandbox has one process.
        samples = {
            "idle PSS": [mebibytes(pid, "Pss") for pid in agents],
            "idle RSS": [mebibytes(pid, "VmRSS") for pid in agents],
            "idle CPU": [100 * each / (_IDLE_SECONDS * scale) for each in used],
        }

        _grow(few, _FEW)
        _grow(many, many_count)
        small, large = few.client.connect("idle-0"), many.client.connect("idle-0")
        samples |= interleaved(
            round(50 * scale) + 1,
            {"create among 10": lambda: first_output(few), "create among 1000": lambda: first_output(many)},
        )
        samples |= interleaved(
            round(500 * scale) + 1,
            {"run among 10": lambda: run(small, ["true"]), "run among 1000": lambda: run(large, ["true"])},
        )
        return samples | {"restart with 1000": [_restart(many, many_count) for _ in range(3)]}


class _Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(204)
        self.end_headers()


def _measure_allow_list(count: int) -> Samples:
    """Each sandbox has fetched a page through its proxy, and bears an equal share of all proxies' memory."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Page) as server, master(backends=["process"]) as host:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        listed = f"127.0.0.1:{server.server_port}"
        policy = {"network": {"mode": "allowlist", "allow": [listed]}}
        _grow(host, count, f"ls; curl -fsS http://{listed}/", policy=policy)
        server.shutdown()
        time.sleep(2)
        proxies = host.proxies()
        assert proxies
        share = sum(mebibytes(pid, "Pss") for pid in proxies) / count
        return {"idle PSS, allow-list": [mebibytes(pid, "Pss") + share for pid in host.agents()]}


def _grow(host: Master, count: int, script: str = "ls; true", **options: Any) -> None:
    """Each has run a command, and so has loaded what a real one has."""

    def add(number: int) -> None:
        done = host.client.create(f"idle-{number}", ttl=3600, **options).execute(script).wait()
        assert done.exit_code == 0, done

    in_parallel(add, range(len(host.client.list_sandboxes()), count))


def _restart(host: Master, count: int) -> float:
    def work() -> None:
        host.start()
        assert host.client.reconcile().running == count

    host.process.kill()
    host.process.communicate()
    return timed(work)
