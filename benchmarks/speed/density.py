"""What idle chats cost, and whether many of them slow a master down."""

import time

from benchmarks.speed.latency import Samples, first_output, interleaved, run
from benchmarks.speed.rig import Master, cpu_seconds, master, mebibytes, timed

_IDLE_SECONDS = 20


def measure(scale: float) -> Samples:
    with master(backends=["process"]) as few, master(backends=["process"]) as many:
        _grow(many, 100)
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

        _grow(few, 10)
        _grow(many, 1000)
        small, large = few.client.connect("idle-0"), many.client.connect("idle-0")
        samples |= interleaved(
            round(50 * scale),
            {"create among 10": lambda: first_output(few), "create among 1000": lambda: first_output(many)},
        )
        samples |= interleaved(
            round(500 * scale),
            {"run among 10": lambda: run(small, ["true"]), "run among 1000": lambda: run(large, ["true"])},
        )
        return samples | {"restart with 1000": [_restart(many) for _ in range(3)]}


def _grow(host: Master, count: int) -> None:
    """Each has run a command, and so has loaded what a real one has."""
    for number in range(len(host.client.list_sandboxes()), count):
        host.client.create(f"idle-{number}", ttl=3600).execute("ls; true").wait()


def _restart(host: Master) -> float:
    def work() -> None:
        host.start()
        assert host.client.reconcile().running == 1000

    host.process.kill()
    host.process.communicate()
    return timed(work)
