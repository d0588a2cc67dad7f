"""check."""

import codecs
import json
import os
import sys
import tempfile
from argparse import Namespace

from agent_service.gate.offline import OfflineGate
from master_service.adapter.settings.local import effective_policy
from sandward.cli.sandboxes import requested_policy
from sandward.client import InvalidArgumentError
from sandward.wire.home import config_file, sandward_home


def check(arguments: Namespace) -> int:
    if arguments.workspace and not os.path.isdir(arguments.workspace):
        raise InvalidArgumentError(f"--workspace: {arguments.workspace} is not a folder")
    policy = effective_policy(sandward_home(), config_file(), requested_policy(arguments))
    malformed = False
    with tempfile.TemporaryDirectory() as empty_folder:
        gate = OfflineGate(
            policy, arguments.workspace and os.path.realpath(arguments.workspace), empty_folder
        )
        for number, line in enumerate(sys.stdin.buffer, 1):
            if not line.removeprefix(codecs.BOM_UTF8).strip():
                continue
            if (command := _command(line)) is None:
                malformed = True
                reason = f'line {number} is not JSON with a "command" that is text'
                answer = {"decision": "deny", "class": "P1", "rule": "input", "reason": reason, "words": ""}
                answer["wall"] = "gate"
            else:
                verdict = gate.judge(command)
                finding = verdict.finding
                answer = {"decision": verdict.decision, "class": finding.risk.name, "rule": finding.rule}
                answer |= {"reason": finding.reason, "words": finding.words, "wall": finding.wall}
            print(json.dumps(answer), flush=True)
    return int(malformed)


def _command(line: bytes) -> str | None:
    try:
        command = json.loads(line)["command"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return command if isinstance(command, str) else None
