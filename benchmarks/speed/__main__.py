"""Runs the parts, and reports each against its target."""

import argparse
import functools
import json
import math
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed import checkpoints, density, e2b_sdk, escalation, latency
from benchmarks.speed.rig import RELEASE, released_command


@dataclass(frozen=True)
class Target:
    item: str
    unit: str
    # On the median; or given `against`, on its ratio to that item's.
    bound: float
    against: str = ""
    at_least: bool = False


TARGETS = [
    Target("create", "ms", 0.05, "swe-rex ready"),
    Target("create, pooled", "ms", 2, "bwrap"),
    Target("docker create, pooled", "ms", 0.1, "docker run"),
    Target("create, image", "ms", 1.3, "create, no image"),
    Target("create, writable root", "ms", 1.3, "create, no image"),
    Target("create, writable root", "ms", 0.33, "docker run, same image"),
    Target("run true", "ms", 0.55, "swe-rex execute"),
    Target("run true, streamed", "ms", 0.55, "swe-rex execute"),
    Target("script, E2B's SDK", "ms", 3, "script"),
    Target("docker run true", "ms", 0.1, "docker exec"),
    Target("shell", "ms", 0.05, "swe-rex shell"),
    Target("100 MB", "ms", 0.2, "swe-rex 100 MB"),
    Target("agent's peak", "MiB", 64),
    Target("sandward run", "ms", 0.5, "srt"),
    Target("idle PSS", "MiB", 6),
    Target("idle PSS, allow-list", "MiB", 8),
    Target("idle RSS", "MiB", 34),
    Target("idle CPU", "%", 0.05),
    Target("create among 1000", "ms", 2, "create among 10"),
    Target("run among 1000", "ms", 2, "run among 10"),
    Target("restart with 1000", "ms", 0.5, f"{RELEASE}'s restart"),
    Target("tasks a second", "", 2, f"{RELEASE}'s tasks a second", at_least=True),
    Target("tasks a second, 100,000 stored", "", 0.95, "tasks a second", at_least=True),
    Target("edit, auto", "ms", 2, "edit"),
    Target("edit, auto", "ms", 1.5, "edit, auto, 20 files"),
    Target("undo", "ms", 0.25, "git stash"),
    Target("first checkpoint", "ms", 2, "cp -a"),
    Target("fork", "ms", 2, "create, no workspace"),
    Target("ten forks' disk", "%", 5),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path("build/peers"))
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"))
    parser.add_argument(
        "--scale", type=float, default=1, help="of the number of rounds; below 1, of sandboxes too"
    )
    parser.add_argument(
        "--only",
        choices=["latency", "docker", "images", "e2b", "density", "escalation", "checkpoints"],
        action="append",
    )
    arguments = parser.parse_args()
    samples: latency.Samples = {}
    with released_command() as release:
        parts: dict[str, Callable[[float], latency.Samples]] = {
            "latency": functools.partial(latency.measure, arguments.peers.resolve()),
            "docker": latency.measure_docker,
            "images": latency.measure_images,
            "e2b": e2b_sdk.measure,
            "density": functools.partial(density.measure, release),
            "escalation": functools.partial(escalation.measure, release),
            "checkpoints": checkpoints.measure,
        }
        for part in arguments.only or parts:
            began = time.monotonic()
            samples |= parts[part](arguments.scale)
            print(f"{part}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    items = {
        name: {
            "median": statistics.median(taken),
            "p99": sorted(taken)[math.ceil(0.99 * len(taken)) - 1],
            "n": len(taken),
        }
        for name, taken in samples.items()
    }
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    machine = (
        f"{os.cpu_count()} x {processor[0]}, Linux {platform.release()}, Python {platform.python_version()}"
    )
    print(f"{machine}\n\n| Work | Median | p99 | Beside | Its median | Ratio | Target | Met |\n|{'---|' * 8}")
    results = [_report(target, items) for target in TARGETS]
    if "spawn" in items:
        print(f"\nA bare spawn of `true` takes {items['spawn']['median']:.2f} ms.")
    arguments.json.parent.mkdir(exist_ok=True)
    arguments.json.write_text(
        json.dumps({"machine": machine, "items": items, "targets": results}, indent=1) + "\n"
    )


def _report(target: Target, items: dict[str, dict[str, float]]) -> dict[str, Any]:
    if target.item not in items:
        print(f"| {target.item} | not measured |")
        return {**vars(target), "value": None, "met": None}
    item, other = items[target.item], items.get(target.against)
    value = item["median"] / other["median"] if other else item["median"]
    met = value >= target.bound if target.at_least else value <= target.bound
    shown = [
        f"{float(f'{each:.3g}'):g} {target.unit}".strip()
        for each in (item["median"], item["p99"], (other or item)["median"])
    ]
    beside = [target.against, shown[2], f"{value:.3g}"] if other else ["", "", ""]
    bound = f"{'≥' if target.at_least else '≤'} {target.bound:g}"
    print("|", " | ".join([target.item, *shown[:2], *beside, bound, "yes" if met else "no"]), "|")
    return {**vars(target), "value": value, "met": met}


main()
