"""Creates and starts one sandbox's container."""

import contextlib
import os
import re
import shlex
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from master_service.adapter.host.trees import remove_tree
from master_service.adapter.runtime.agent_code import agent_code
from master_service.adapter.runtime.bundle import kept_bundle
from master_service.adapter.runtime.containers import AGENT_COMMAND
from master_service.adapter.runtime.docker import id_mapping
from master_service.adapter.runtime.docker.container import cleaner_config, container_config
from master_service.adapter.runtime.docker.engine import Engine, Rejected
from master_service.adapter.runtime.docker.mounts import RunFolder, masked, mount_config
from master_service.adapter.runtime.layout import Bind, Layout, plan_layout
from master_service.adapter.runtime.overlay import prepare_overlays
from master_service.adapter.runtime.setup import DockerSettings, HostSetup
from master_service.adapter.runtime.swap_watch import unswapped
from master_service.domain.paths import BUNDLE, within
from master_service.domain.policy import Isolation, NetworkMode, policy_refusal
from master_service.usecase.background import Threads
from master_service.usecase.ports.runtime import HostMounts, SandboxSpec
from sandward.wire.boot import ROOT_STAND_IN, TLS_FILE, Boot
from sandward.wire.errors import Reason, Refusal

if TYPE_CHECKING:
    from docker import APIClient

# In Go's file modes, which the engine reports.
_GO_FOLDER_BIT = 1 << 31
_AT_ONCE = 4
_LIMIT_SUPPORT = {"memory": "MemoryLimit", "cpus": "CpuCfsQuota", "processes": "PidsLimit"}


@dataclass(frozen=True)
class Launcher:
    engine: Engine
    setup: HostSetup
    settings: DockerSettings
    # By an image's id.
    _has_agent: dict[str, bool] = field(default_factory=dict)
    _threads: Threads = field(default_factory=lambda: Threads("containers", _AT_ONCE))

    async def launch(
        self, spec: SandboxSpec, name: str, labels: Mapping[str, str], folder: RunFolder
    ) -> None:
        """Nothing of the workload's runs until the agent is given a lease, which is after this returns."""
        given = spec.mounts
        assert isinstance(given, HostMounts)
        policy, owner = spec.plan.policy, given.owner
        uid, gid = (each or ROOT_STAND_IN for each in owner)
        await self._require_limits(spec)
        image = await self._inspected(policy.image or self.settings.image)
        boot = Boot(
            spec.control_token_hash,
            (uid, gid),
            self.setup.agent,
            policy.memory,
            policy.processes,
            spec.plan.working_directory,
            image_environment=dict(entry.partition("=")[::2] for entry in image["Config"].get("Env") or ()),
            tcp=policy.network == NetworkMode.OPEN,
            guest=policy.isolation == Isolation.VIRTUALIZED,
        )
        layout = await self._threads.run(
            lambda: plan_layout(Layout(can_link=False), spec, given, self.setup, agent_code().host_paths)
        )
        in_image = [path for path in policy.denied or () if not layout.mount_of(path)]
        masks = layout.masks | await self._image_masks(in_image, name, labels, policy.image)
        binds = masked(layout.binds | folder.fill(layout, uid, gid), masks, folder)
        binds |= await self._agent_beside(image["Id"], name, labels, folder)
        if boot.tcp:
            binds[TLS_FILE] = folder.file("tls.pem", spec.issue_certificate())
        if given.upper:
            folder.image_record.write_text(policy.image or self.settings.image)
            await self._threads.run(prepare_overlays, layout, folder.overlay_work)

        with contextlib.ExitStack() as stack:
            descriptors = stack.enter_context(unswapped({bind.source for bind in layout.binds.values()}))
            for number, (inside, bind) in enumerate(binds.items()):
                callers = bind.source in descriptors and not any(
                    within(bind.source, each) for each in given.kept
                )
                if callers and owner[0] == 0 and not self.settings.in_container:
                    target = folder.mapped / str(number)
                    if stack.enter_context(id_mapping.as_stand_in(descriptors[bind.source], target)):
                        binds[inside] = replace(bind, source=str(target))
            own_mounts = await self._own_mounts()
            mounts = [mount_config(inside, bind, folder, own_mounts) for inside, bind in binds.items()]
            await self._run(
                name, container_config(policy, self.settings, boot, mounts, labels, self.setup.tmp_bytes)
            )

    async def remove_overlay_work(self, name: str, labels: Mapping[str, str], folder: RunFolder) -> None:
        """The engine mounted the overlay, so what the kernel left in there is root's."""
        if os.geteuid() and any(folder.overlay_work.glob("**/work")):
            image = (await self._inspected(folder.image_record.read_text()))["Id"]
            own_mounts = await self._own_mounts()
            binds = {"/work": Bind(str(folder.overlay_work), True)} | await self._agent_beside(
                image, name, labels, folder
            )
            mounts = [mount_config(inside, bind, folder, own_mounts) for inside, bind in binds.items()]
            await self._run(name, cleaner_config(image, mounts, labels))
            await self.engine.call(lambda api: api.wait(name))
            await self.engine.call(lambda api: api.remove_container(name, v=True))
        if folder.overlay_work.exists():
            await self._threads.run(remove_tree, folder.overlay_work)

    async def _agent_beside(
        self, image_id: str, name: str, labels: Mapping[str, str], folder: RunFolder
    ) -> dict[str, Bind]:
        """The mount of this installation's agent, for an image that has none of its own."""
        if image_id not in self._has_agent:
            self._has_agent[image_id] = bool(
                await self._image_masks([AGENT_COMMAND[-1]], name, labels, image_id)
            )
        if self._has_agent[image_id]:
            return {}
        return {BUNDLE: Bind(str(await self._threads.run(kept_bundle, self.setup.home, folder.path)))}

    async def _own_mounts(self) -> list[dict[str, Any]] | None:
        if not self.settings.in_container:
            return None
        return list((await self.engine.call(lambda api: api.inspect_container(_own_container())))["Mounts"])

    async def _run(self, name: str, config: dict[str, Any]) -> None:
        try:
            created = await self.engine.call(lambda api: api.create_container_from_config(config, name))
            await self.engine.call(lambda api: api.start(created["Id"]))
        except Rejected as error:
            if error.conflict:
                raise
            raise Refusal(Reason.LAUNCH_FAILED, str(error)) from None

    async def _require_limits(self, spec: SandboxSpec) -> None:
        """An engine that lacks a controller would drop the limit, with only a warning."""
        if wanted := [limit for limit in _LIMIT_SUPPORT if getattr(spec.plan.policy, limit)]:
            info = await self.engine.call(lambda api: api.info())
            for limit in wanted:
                if not info.get(_LIMIT_SUPPORT[limit]):
                    raise policy_refusal(
                        limit, "this Docker engine can't enforce it", Reason.POLICY_UNENFORCEABLE
                    )

    async def _inspected(self, image: str) -> dict[str, Any]:
        try:
            return dict(await self.engine.call(lambda api: api.inspect_image(image)))
        except Rejected as error:
            remedy = "make image" if image == DockerSettings.image else f"docker pull {shlex.quote(image)}"
            problem = f"the Docker engine has no image {image}; run `{remedy}`"
            problem += ", or set `backend: process` for one of `sandward images`" * (
                image != DockerSettings.image
            )
            raise Refusal(Reason.LAUNCH_FAILED, problem if error.missing else str(error)) from None

    async def _image_masks(
        self, paths: list[str], name: str, labels: Mapping[str, str], image: str | None
    ) -> dict[str, bool]:
        """Only a container can be asked what its image holds, so this makes one that never starts."""
        config = {"Image": image or self.settings.image, "Entrypoint": ["/none"], "Labels": labels}

        def look(api: "APIClient") -> dict[str, bool]:
            container = api.create_container_from_config(config, name)["Id"]
            try:
                return dict(filter(None, (_in_image(api, container, path) for path in paths)))
            finally:
                api.remove_container(container, v=True)

        return await self.engine.call(look) if paths else {}


def _in_image(api: "APIClient", container: str, path: str) -> tuple[str, bool] | None:
    from docker.errors import NotFound

    try:
        _, status = api.get_archive(container, path)
    except NotFound:
        return None
    if status["linkTarget"]:  # The engine has resolved it to the end.
        return _in_image(api, container, status["linkTarget"])
    return path, bool(status["mode"] & _GO_FOLDER_BIT)


def _own_container() -> str:
    """The engine keeps a container's /etc/hostname in a folder that bears its id."""
    found = re.search(r"/([0-9a-f]{64})/hostname ", Path("/proc/self/mountinfo").read_text(errors="replace"))
    return found[1] if found else socket.gethostname()
