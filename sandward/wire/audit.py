"""The audit log's hash chain."""

import hashlib
import json
from collections.abc import Mapping


def record_hash(
    previous_hash: str,
    sequence: int,
    microseconds: int,
    kind: str,
    chat_id: str,
    sandbox_id: str,
    action_id: str,
    details: Mapping[str, str],
) -> str:
    """The first record's `previous_hash` is empty."""
    content = [
        previous_hash,
        sequence,
        microseconds,
        kind,
        chat_id,
        sandbox_id,
        action_id,
        sorted(details.items()),
    ]
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
