"""Follows a tenant's sandboxes by looking at the database, so that any replica's changes are seen."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from master_service.domain.sandbox import Sandbox
from master_service.usecase.ports import SandboxStore

_LOOK_SECONDS = 0.25


async def changed_sandboxes(
    store: SandboxStore, tenant: str, labels: Mapping[str, str]
) -> AsyncIterator[list[Sandbox]]:
    """The live ones first; then each whose state, reason or end has changed since the last look."""
    versions, shown, newest = dict[str, int](), dict[str, object](), None
    while True:
        latest, newest = await store.versions(tenant, newest)
        changed = []
        for sandbox_id in {**versions, **latest}:
            if latest.get(sandbox_id) != versions.get(sandbox_id):
                sandbox = await store.get(sandbox_id)
                facts = sandbox and (sandbox.state, sandbox.reason, sandbox.due_time)
                if sandbox and labels.items() <= sandbox.labels.items() and shown.get(sandbox_id) != facts:
                    changed.append(sandbox)
                    shown[sandbox_id] = facts
        versions, shown = latest, {each: shown[each] for each in shown.keys() & latest.keys()}
        if changed:
            yield changed
        await asyncio.sleep(_LOOK_SECONDS)
