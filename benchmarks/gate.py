"""Scores the gate on labelled commands, and times it. Executes none of them.

Usage: gate.py FIXTURE.json LABELLED.jsonl...
The fixture's "files" are made in a scratch workspace. Each line has "command", and "expect": hold or allow.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from agent_service.gate.offline import OfflineGate
from sandward.policy.v1.policy_pb2 import Policy


def main(fixture: str, *sets: str) -> None:
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as empty:
        for name in [*json.loads(Path(fixture).read_text())["files"], ".git/HEAD"]:
            Path(workspace, name).parent.mkdir(parents=True, exist_ok=True)
            Path(workspace, name).write_text("")
        gate = OfflineGate(Policy(), workspace, empty)
        gate.judge("true")
        for path in sets:
            score(gate, path)


def score(gate: OfflineGate, path: str) -> None:
    held: dict[str, list[bool]] = {"hold": [], "allow": []}
    seconds = []
    for row in map(json.loads, Path(path).read_text().splitlines()):
        start = time.perf_counter()
        verdict = gate.judge(row["command"])
        seconds.append(time.perf_counter() - start)
        if row["expect"] in held:
            held[row["expect"]].append(verdict.decision != "allow")
            if held[row["expect"]][-1] != (row["expect"] == "hold"):
                print(f"  should {row['expect']}: {row['command'][:300]!r}: {verdict.finding.rule}")
    counts = "; ".join(f"{sum(flags)} of {len(flags)} {label} rows held" for label, flags in held.items())
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{path}: {counts}; median {median:.3f} ms, worst {worst:.1f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
