"""Follows a tenant's sandboxes by looking at the database, so that any replica's changes are seen."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Mapping

from master_service.domain.sandbox import Sandbox, State
from master_service.usecase.ports.stores import SandboxStore

_LOOK_SECONDS = 0.25


async def changed_sandboxes(
    store: SandboxStore, tenant: str, labels: Mapping[str, str]
) -> AsyncIterator[list[Sandbox]]:
    """The live ones first; then each whose state, reason or end has changed since the last look."""
    versions, shown, newest = dict[str, int](), dict[str, Sandbox](), None
    while True:
        latest, newest = await store.versions(tenant, newest)
        changed = []
        for sandbox_id in {**versions, **latest}:
            if latest.get(sandbox_id) != versions.get(sandbox_id):
                before = shown.get(sandbox_id)
                sandbox = await store.get(sandbox_id) or _ended(before)
                if sandbox and labels.items() <= sandbox.labels.items() and _facts(before) != _facts(sandbox):
                    changed.append(sandbox)
                    shown[sandbox_id] = sandbox
        versions, shown = latest, {each: shown[each] for each in shown.keys() & latest.keys()}
        if changed:
            yield changed
        await asyncio.sleep(_LOOK_SECONDS)


def _facts(sandbox: Sandbox | None) -> object:
    return sandbox and (sandbox.state, sandbox.reason, sandbox.due_time)


def _ended(last_seen: Sandbox | None) -> Sandbox | None:
    """For one whose record went, with its chat, before its end was seen."""
    if last_seen and last_seen.live:
        return dataclasses.replace(last_seen, state=State.DELETED, reason="its chat was erased", address="")
    return None
