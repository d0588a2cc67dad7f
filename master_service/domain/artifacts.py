"""A file that is kept apart from its chat."""

from typing import NamedTuple

MAX_ARTIFACT_BYTES = 2**30


class Artifact(NamedTuple):
    id: str
    tenant: str
    chat_id: str
    path: str
    create_time: float
    request_id: str = ""
    size: int = 0
    # Empty until all of it is stored.
    sha256: str = ""
