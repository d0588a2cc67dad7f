"""With a remote store: the last checkpoint of a sandbox, from which its chat's files can be made again."""

import logging
from dataclasses import dataclass

from master_service.domain.policy import Isolation
from master_service.domain.sandbox import Sandbox
from master_service.usecase.background import log_setback
from master_service.usecase.supervision.parts import Parts
from sandward.wire.errors import Reason, Refusal

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LastCheckpoint:
    parts: Parts

    async def before_the_end(self, sandbox: Sandbox) -> None:
        """A pod's files end with it, so this raises STORE_UNAVAILABLE until the store has them."""
        site = self.parts.backends.site(sandbox)
        if self.parts.has_remote_store and site.in_pod and site.agent and not sandbox.reason:
            try:
                await self.parts.volumes.history.save(site, last=False)
            except Refusal as refusal:
                if refusal.reason == Reason.STORE_UNAVAILABLE:
                    raise

    async def at_the_end(self, sandbox: Sandbox, address: str) -> None:
        """Only a workspace that Sandward keeps, as a plain folder, can leave the disk."""
        site, plan = self.parts.backends.site(sandbox, address), sandbox.plan
        is_guest = plan.policy.isolation == Isolation.VIRTUALIZED
        if self.parts.has_remote_store and not (plan.workspace or plan.policy.staged or is_guest):
            try:
                await self.parts.volumes.history.save(site, last=True)
            except (Refusal, OSError) as error:
                log_setback(logger, f"sandbox {sandbox.id} ends without a last checkpoint", error)
