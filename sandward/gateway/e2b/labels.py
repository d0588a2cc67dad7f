"""What E2B's protocol knows of a sandbox or a template and Sandward's doesn't. It is kept in their labels."""

import json
from collections.abc import Mapping
from typing import Self

import pydantic

from sandward.client.errors import InvalidArgumentError, NotFoundError
from sandward.gateway.e2b.calls import Calls
from sandward.master.v1.sandbox_pb2 import LookUpSandboxRequest, Sandbox
from sandward.wire.e2b import SETTINGS_LABEL

# Its value is one of the three below.
KIND = "sandward.e2b"
SANDBOX, SNAPSHOT, BUILD = "sandbox", "snapshot", "build"
# These may hold secrets, so they have a label of their own.
_PRIVATE_LABEL, _PRIVATE = f"{KIND}.commands", {"start_command", "ready_command", "env"}


class Settings(pydantic.BaseModel):
    template: str = ""
    user: str = "user"
    cwd: str = ""
    start_command: str = ""
    ready_command: str = ""
    # In place of the Host header, for the workload's servers.
    host_mask: str = ""
    # These are a built template's. A sandbox has them in its policy and its env.
    build_id: str = ""
    tags: list[str] = []
    env: dict[str, str] = {}
    cpus: int = 0
    memory_mb: int = 0

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> Self:
        try:
            open_part, private = (
                json.loads(labels.get(each, "{}")) for each in (SETTINGS_LABEL, _PRIVATE_LABEL)
            )
            return cls.model_validate(open_part | private)
        except (ValueError, TypeError):
            raise InvalidArgumentError(
                f"the label {SETTINGS_LABEL} is not one that this gateway wrote"
            ) from None

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def as_labels(self, kind: str, metadata: Mapping[str, str] | None = None) -> dict[str, str]:
        for name in metadata or ():
            if name.startswith(KIND):
                raise InvalidArgumentError(f"metadata: a key may not begin with {KIND}")
        return {
            **(metadata or {}),
            KIND: kind,
            SETTINGS_LABEL: self.model_dump_json(exclude_defaults=True, exclude=_PRIVATE),
            _PRIVATE_LABEL: self.model_dump_json(exclude_defaults=True, include=_PRIVATE),
        }


def metadata_of(sandbox: Sandbox) -> dict[str, str]:
    return {name: value for name, value in sandbox.labels.items() if not name.startswith(KIND)}


def is_live(sandbox: Sandbox) -> bool:
    return sandbox.state not in (Sandbox.STATE_DELETING, Sandbox.STATE_DELETED, Sandbox.STATE_FAILED)


async def look_up(calls: Calls, sandbox_id: str, kind: str = SANDBOX, *, live: bool = True) -> Sandbox:
    """Only what this endpoint made, since a kill also removes its chat's files."""
    sandbox: Sandbox = await calls.ask("LookUpSandbox", LookUpSandboxRequest(sandbox_id=sandbox_id))
    if sandbox.labels.get(KIND) != kind or (live and not is_live(sandbox)):
        raise NotFoundError(f"{kind} {sandbox_id!r} was not found", "SANDBOX_NOT_FOUND")
    return sandbox
