"""A master as users run it, and what the kernel says of its sandboxes."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import releases
from sandward.client import Client

T = TypeVar("T")

# The release that some targets are set against.
RELEASE = "e6ddfad"
SANDWARD = str(Path(sys.executable).with_name("sandward"))


class Master:
    def __init__(self, folder: Path, command: Sequence[str], config: dict[str, Any]) -> None:
        self._command = command
        self.folder, self.home = folder, folder / "home"
        (folder / "config.json").write_text(json.dumps({"listen": [], **config}))
        self._gateway = ["--gateway"] * ("gateway_listen" in config)
        self._has_e2b = "e2b_listen" in config
        self.start()

    def start(self) -> None:
        argv = [*self._command, "serve", "--config", str(self.folder / "config.json"), *self._gateway]
        with (self.folder / "log").open("ab") as log:
            env = {**os.environ, "SANDWARD_HOME": str(self.home)}
            self.process = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        assert self.process.stdout
        if not (banner := self.process.stdout.readline()):
            sys.exit((self.folder / "log").read_text())
        self.address, self.token = banner.split()[-1], (self.home / "api_token").read_text().strip()
        if self._has_e2b:
            self.e2b_url = next(line for line in self.process.stdout if line.startswith("E2B")).split()[-1]
        self.client = Client(self.address, self.token)

    def agents(self) -> list[int]:
        return [int(each.read_text().split()[0]) for each in self.home.glob("run/*/*/process")]

    def proxies(self) -> set[int]:
        """With any child of the master's that they were forked from."""
        found = {int(each.read_text().split()[0]) for each in self.home.glob("egress/*/process")}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # It has ended.
                is_child = f"PPid:\t{self.process.pid}\n".encode() in (process / "status").read_bytes()
                if is_child and b"adapter.egress" in (process / "cmdline").read_bytes():
                    found.add(int(process.name))
        return found

    def await_spares(self, count: int) -> None:
        """Until the pools are full again, so that no refill runs beside what is timed next."""
        live = len(self.client.list_sandboxes())
        while (
            len([*self.home.glob("run/*/*/agent.sock"), *self.home.glob("docker/*/*/socket/*")])
            < live + count
        ):
            time.sleep(0.02)
        time.sleep(0.1)


@contextlib.contextmanager
def master(command: Sequence[str] = (SANDWARD,), **config: Any) -> Iterator[Master]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        started = Master(Path(folder), command, config)
        try:
            yield started
        finally:
            in_parallel(started.client.delete, [each.chat_id for each in started.client.list_sandboxes()])
            started.client.close()
            started.process.terminate()
            started.process.communicate()


@contextlib.contextmanager
def released_command() -> Iterator[list[str]]:
    """The `sandward` of RELEASE. With -P, as Python would else take today's from the working directory."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        yield [str(releases.install(RELEASE, Path(folder))), "-P", "-m", "sandward.cli"]


def in_parallel(work: Callable[[T], object], items: Iterable[T]) -> None:
    """For setting up and clearing away, which are not timed."""
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, items))


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def spawn(*argv: str | Path, **options: Any) -> float:
    quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    return timed(lambda: subprocess.run(argv, check=True, **quiet, **options))


def mebibytes(pid: int, name: str) -> float:
    text = Path(f"/proc/{pid}/{'smaps_rollup' if name == 'Pss' else 'status'}").read_text()
    return int(re.findall(rf"^{name}:\s+(\d+)", text, re.MULTILINE)[0]) / 1024


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )
