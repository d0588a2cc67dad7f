"""Keeping a chat's file as an artifact, and the links that lead to one."""

import hmac
import re
from dataclasses import dataclass

from master_service.domain.artifacts import Artifact
from master_service.domain.identity import Key, new_id
from master_service.domain.sandbox import Scope
from master_service.usecase.checkpoints import Checkpoints
from master_service.usecase.leases import Leases
from master_service.usecase.ports.stores import ArtifactStore, KeyStore
from master_service.usecase.supervision.parts import Parts
from sandward.wire.errors import Reason, Refusal, field_refusal

_LINK_SECONDS, _MAX_LINK_SECONDS = 3600, 7 * 86400
_ABANDONED_SECONDS = 3600
_LINK = re.compile(r"swl_(([0-9a-f]+)_([0-9a-f]+)_([0-9]{1,12}))_([0-9a-f]{64})")


@dataclass(frozen=True)
class Artifacts:
    store: ArtifactStore
    keys: KeyStore
    checkpoints: Checkpoints
    leases: Leases
    parts: Parts

    async def create(self, caller: Key, chat_id: str, path: str, request_id: str) -> Artifact:
        if request_id and (earlier := await self.store.by_request(caller.tenant, request_id)):
            if (earlier.chat_id, earlier.path) != (chat_id, path):
                raise field_refusal("request_id", "was used for another file", Reason.REQUEST_ID_REUSED)
            return earlier
        self.parts.volumes.room.require()
        await self.checkpoints.awake(caller, chat_id)
        artifact = Artifact(new_id(), caller.tenant, chat_id, path, self.parts.clock(), request_id)
        return await self.parts.tasks.run_to_its_end(lambda: self._keep(caller, artifact))

    async def get(self, tenant: str, artifact_id: str) -> Artifact:
        if (artifact := await self.store.get(artifact_id)) is None or artifact.tenant != tenant:
            raise Refusal(Reason.ARTIFACT_NOT_FOUND, f"there is no artifact {artifact_id!r}")
        return artifact

    async def delete(self, caller: Key, artifact_id: str) -> None:
        artifact = await self.get(caller.tenant, artifact_id)
        self.parts.volumes.room.make_way()
        await self.store.finish(artifact._replace(sha256=""))  # From here, the sweep would finish it.
        await self.remove(artifact.id)
        await self.checkpoints.audit(
            caller, artifact.chat_id, "artifact", outcome="deleted", artifact=artifact.id
        )

    async def link(self, caller: Key, artifact_id: str, ttl: float | None) -> tuple[Artifact, str, float]:
        """With its token, and when that expires."""
        if ttl and ttl > _MAX_LINK_SECONDS:
            raise field_refusal("ttl", "a link lasts seven days at most")
        artifact = await self.get(caller.tenant, artifact_id)
        expiry = int(self.parts.clock() + (ttl or _LINK_SECONDS)) + 1
        await self.checkpoints.audit(
            caller, artifact.chat_id, "artifact", outcome="linked", artifact=artifact.id
        )
        claims = f"{artifact.id}_{caller.id}_{expiry}"
        return artifact, f"swl_{claims}_{self.parts.mint.link_signature(claims)}", expiry

    async def linked(self, token: str) -> Artifact:
        match = _LINK.fullmatch(token)
        if not (match and hmac.compare_digest(match[5], self.parts.mint.link_signature(match[1]))):
            raise Refusal(Reason.TOKEN_INVALID, "the link is not one that this master gave out")
        if int(match[4]) <= self.parts.clock():
            raise Refusal(Reason.TOKEN_EXPIRED, "the link has expired")
        if (key := await self.keys.get(match[3])) is None or key.revoke_time:
            raise Refusal(Reason.TOKEN_REVOKED, "the key that made the link was revoked")
        return await self.get(key.tenant, match[2])

    async def sweep(self) -> None:
        """Remove those that a crash left unfinished."""
        for artifact_id in await self.store.unfinished(self.parts.clock() - _ABANDONED_SECONDS):
            await self.remove(artifact_id)

    async def _keep(self, caller: Key, artifact: Artifact) -> Artifact:
        async with self.leases.borrowed(caller, artifact.chat_id, Scope.READ) as grant:
            try:
                await self.store.add(artifact)
                parts = self.parts.agents.read_file(grant.sandbox, grant.token, artifact.path)
                shared = self.parts.backends.site(grant.sandbox).in_pod
                size, digest = await self.parts.volumes.artifacts.write(artifact.id, parts, shared=shared)
            except Exception:
                await self.remove(artifact.id)
                raise
        await self.store.finish(artifact := artifact._replace(size=size, sha256=digest))
        facts = {"artifact": artifact.id, "path": artifact.path[:2000], "sha256": digest}
        await self.checkpoints.audit(caller, artifact.chat_id, "artifact", outcome="kept", **facts)
        return artifact

    async def remove(self, artifact_id: str) -> None:
        await self.parts.volumes.artifacts.remove(artifact_id)
        await self.store.remove(artifact_id)
