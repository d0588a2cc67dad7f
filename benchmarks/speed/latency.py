"""What an agent waits for at each step. Each round times every item once, so all see the same machine."""

import contextlib
import itertools
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.speed.rig import SANDWARD, Master, master, mebibytes, spawn, timed
from sandward.agent.v1.action_pb2 import Result
from sandward.client import Sandbox

Samples = dict[str, list[float]]
_IMAGE = "sandward-agent"
_OUTPUT_BYTES = 100_000_000
# As text, which is all that SWE-ReX carries.
_MUCH_OUTPUT = f"yes 0123456789012345678901234567890123456789 | head -c {_OUTPUT_BYTES}"
_chats = map("chat-{}".format, itertools.count())


def interleaved(rounds: int, items: Mapping[str, Callable[[], float]]) -> Samples:
    """The first round warms up, and is dropped."""
    taken = [[item() for item in items.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(items, map(list, zip(*taken, strict=True)), strict=True))


def first_output(host: Master, spares: int = 0, **options: Any) -> float:
    def work() -> None:
        sandbox = stack.enter_context(host.client.create(next(_chats), **options))
        assert next(sandbox.execute(["echo", "hi"]).text()) == "hi\n"

    with contextlib.ExitStack() as stack:
        elapsed = timed(work)
    if spares:
        host.await_spares(spares)
    return elapsed


def run(sandbox: Sandbox, command: str | list[str], shell: str = "") -> float:
    def work() -> None:
        assert sandbox.execute(command, shell=shell).wait().exit_code == 0

    return timed(work)


def report(sandbox: Sandbox) -> float:
    """One request and one answer, as SWE-ReX's execute is."""

    def work() -> None:
        assert sandbox.run(["true"]).action.result.outcome == Result.OUTCOME_EXITED

    return timed(work)


def measure(peers: Path, scale: float) -> Samples:
    pools = {"default": {"pools": {"default": 2}}}
    with master(backends=["process"], tenants=pools) as host, _swe_rex(peers) as swe_rex:
        (workspace := host.folder / "project").mkdir()
        (script := workspace / "output.sh").write_text(_MUCH_OUTPUT)
        sandbox = host.client.create("live", workspace=workspace)
        [agent] = [
            int(each.read_text().split()[0])
            for each in host.home.glob(f"run/*/{sandbox.info.sandbox_id}/process")
        ]
        host.await_spares(2)

        def much_output() -> None:
            assert len(sandbox.execute(["sh", script.name]).wait(capture_bytes=2**30).stdout) == _OUTPUT_BYTES

        alone = {**os.environ, "SANDWARD_HOME": str(host.folder / "none")}
        starts = {
            "create": lambda: first_output(host, workspace=workspace),
            "swe-rex ready": lambda: swe_rex("ready"),
            "create, pooled": lambda: first_output(host, 2),
            "bwrap": lambda: spawn("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"),
            "sandward run": lambda: spawn(SANDWARD, "run", "--", "true", env=alone),
            "srt": lambda: spawn(peers / "node_modules/.bin/srt", "true", cwd=workspace),
        }
        steps = {
            "run true": lambda: report(sandbox),
            "run true, streamed": lambda: run(sandbox, ["true"]),
            "swe-rex execute": lambda: swe_rex("execute true"),
            "spawn": lambda: spawn("true"),
        }
        shells = {
            "shell": lambda: run(sandbox, "true", "main"),
            "swe-rex shell": lambda: swe_rex("shell true"),
        }
        outputs = {
            "100 MB": lambda: timed(much_output),
            "swe-rex 100 MB": lambda: swe_rex(f"execute sh {script}"),
        }
        samples: Samples = {}
        for rounds, items in ((30, starts), (500, steps), (50, shells), (7, outputs)):
            samples |= interleaved(round(rounds * scale) + 1, items)
        return samples | {"agent's peak": [mebibytes(agent, "VmHWM")]}


def measure_docker(scale: float) -> Samples:
    if not _has_image():
        return {}
    bare = ["docker", "run", "--rm", "--network", "none"]
    container = subprocess.check_output([*bare, "--detach", _IMAGE, "sleep", "3600"], text=True).strip()
    try:
        with master(backends=["docker"], tenants={"default": {"pools": {"default": 2}}}) as host:
            sandbox = host.client.create("live")
            host.await_spares(2)
            items = {
                "docker create, pooled": lambda: first_output(host, 2),
                "docker run": lambda: spawn(*bare, _IMAGE, "true"),
                "docker run true": lambda: run(sandbox, ["true"]),
                "docker exec": lambda: spawn("docker", "exec", container, "true"),
            }
            return interleaved(round(20 * scale) + 1, items)
    finally:
        spawn("docker", "rm", "--force", container)


def measure_images(scale: float) -> Samples:
    if not _has_image():
        return {}
    with master(backends=["process"]) as host:
        spawn("docker", "save", "--output", archive := host.folder / "image.tar", _IMAGE)
        on_image = {"image": host.client.pull_image(str(archive)).name}
        writable = on_image | {"filesystem": {"writable_root": True}}
        items = {
            "create, image": lambda: first_output(host, policy=on_image),
            "create, writable root": lambda: first_output(host, policy=writable),
            "create, no image": lambda: first_output(host),
            "docker run, same image": lambda: spawn(
                "docker", "run", "--rm", "--network", "none", _IMAGE, "true"
            ),
        }
        return interleaved(round(30 * scale) + 1, items)


def _has_image() -> bool:
    return (
        bool(shutil.which("docker"))
        and not subprocess.run(["docker", "inspect", _IMAGE], capture_output=True).returncode
    )


@contextlib.contextmanager
def _swe_rex(peers: Path) -> Iterator[Callable[[str], float]]:
    argv: list[str | Path] = [peers / "swe-rex/bin/python", "-I", Path(__file__).with_name("swe_rex.py")]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as driver:

        def ask(line: str) -> float:
            assert driver.stdin and driver.stdout
            driver.stdin.write(f"{line}\n")
            return float(driver.stdout.readline())

        yield ask
