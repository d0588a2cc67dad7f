"""Who may pull, save and remove a tenant's images."""

import contextlib
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from master_service.domain.identity import Key
from master_service.domain.images import Image, is_among, normal_name
from master_service.domain.policy import policy_refusal
from master_service.domain.roles import Permission
from master_service.usecase.admission import Admission
from master_service.usecase.checkpoints import Checkpoints
from master_service.usecase.leases import require_live
from master_service.usecase.ports.files import CheckpointSite
from sandward.wire.errors import Reason, Refusal, field_refusal
from sandward.wire.image_sources import LocalSource, Reference, check_name, checked_reference, local_source_in


class Progress(NamedTuple):
    done_bytes: int
    total_bytes: int


@dataclass(frozen=True)
class Pull:
    source: Reference | LocalSource
    name: str
    # Whether it also gets the names that the source has for it.
    with_own_names: bool
    login: tuple[str, str] | None = field(default=None, repr=False)


class ImageStore(Protocol):
    def find(self, tenant: str, name: str) -> Image | None: ...

    def all_of(self, tenant: str) -> list[Image]: ...

    def pull(self, tenant: str, pull: Pull) -> AsyncGenerator[Progress | Image, None]:
        """The image comes last. What a pull that is closed sooner has fetched is kept for the next."""

    async def save(
        self, site: CheckpointSite, tenant: str, name: str, labels: Mapping[str, str]
    ) -> Image: ...

    def export(self, image: Image) -> AsyncGenerator[bytes, None]: ...

    async def remove(self, tenant: str, name: str) -> bool:
        """Whether there was one."""


def admit_pull(
    admission: Admission, tenant: str, source: str, name: str, login: tuple[str, str] | None
) -> Pull:
    if name:
        check_name(name)
    if local := local_source_in(source):
        resolved = local._replace(path=admission.readable(tenant, "source", local.path))
        return Pull(resolved, name or source, not name)
    return Pull(checked_reference("source", source), name or source, False, login)


def require_image(store: ImageStore, tenant: str, name: str) -> Image:
    if image := store.find(tenant, name):
        return image
    raise Refusal(Reason.IMAGE_NOT_FOUND, f"there is no image {name!r}; `sandward images list` has the names")


@dataclass(frozen=True)
class Images:
    store: ImageStore
    admission: Admission
    checkpoints: Checkpoints

    async def pull(
        self, caller: Key, source: str, name: str, login: tuple[str, str] | None
    ) -> AsyncGenerator[Progress | Image, None]:
        pull = await self.admission.in_time(
            caller.tenant, lambda: admit_pull(self.admission, caller.tenant, source, name, login)
        )
        async with contextlib.aclosing(self.store.pull(caller.tenant, pull)) as steps:
            async for step in steps:
                if isinstance(step, Image):
                    await self._audit(caller, "", "pulled", step, source=source)
                yield step

    async def save(self, caller: Key, chat_id: str, name: str, labels: Mapping[str, str]) -> Image:
        check_name(name)
        parts = self.checkpoints.supervisors.parts
        policy = require_live(await parts.store.latest(caller.tenant, chat_id), chat_id).plan.policy
        if not caller.may(Permission.ADMINISTER):
            self._check_name(caller.tenant, policy.profile, name)
        if not policy.writable_root:
            raise policy_refusal(
                "writable_root", "the sandbox has none, so nothing to save", Reason.WRONG_STATE
            )
        site = parts.backends.site(await self.checkpoints.awake(caller, chat_id))
        await self._audit(
            caller, chat_id, "saved", image := await self.store.save(site, caller.tenant, name, labels)
        )
        return image

    async def remove(self, caller: Key, name: str) -> None:
        image = require_image(self.store, caller.tenant, name)
        if await self.store.remove(caller.tenant, name):
            await self._audit(caller, "", "removed", image)

    def _check_name(self, tenant: str, profile: str | None, name: str) -> None:
        profiles, present = self.admission.tenants[tenant], self.store.find(tenant, name)
        if not is_among(name, profiles.profile(profile).images or ()):
            problem = f"is not among the images of profile {profile!r}"
        elif any(
            normal_name(each.image or "") == normal_name(name) for each in profiles.all_profiles().values()
        ):
            problem = "is the image of a profile, so saving it needs the admin role"
        elif present and not present.saved:
            problem = "was pulled, so replacing it needs the admin role"
        else:
            return
        raise field_refusal("name", f"{name} {problem}", Reason.POLICY_TOO_WIDE)

    async def _audit(self, caller: Key, chat_id: str, outcome: str, image: Image, **facts: str) -> None:
        await self.checkpoints.audit(
            caller, chat_id, "image", outcome=outcome, name=image.name, image=f"sha256:{image.id}", **facts
        )
