"""What a template's name stands for: a profile, a stored image, a snapshot, or the default profile."""

import contextlib
from dataclasses import dataclass

from sandward.client.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
)
from sandward.gateway.e2b import snapshots
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.labels import Settings
from sandward.master.v1 import image_pb2
from sandward.master.v1.backend_pb2 import ExplainPolicyRequest, ListBackendsRequest
from sandward.policy.v1.policy_pb2 import Filesystem, Policy
from sandward.wire.e2b import DEFAULT_TEMPLATES


@dataclass(frozen=True)
class Template:
    settings: Settings
    # What to ask for, and what that gives.
    policy: Policy
    granted: Policy
    # For a snapshot: the chat to fork.
    chat_id: str = ""


async def find(calls: Calls, name: str) -> Template:
    own = Settings(template=name)
    if name in (await calls.ask("ListBackends", ListBackendsRequest())).profiles:
        return await explained(calls, own, Policy(profile=name))
    if image := await image_of(calls, name):
        try:
            return await on_image(calls, Settings.of(image.labels).but(template=name), image.name)
        except (FailedPreconditionError, PermissionDeniedError):
            if name not in DEFAULT_TEMPLATES:  # Those work for every key.
                raise
    if name in DEFAULT_TEMPLATES:
        return await explained(calls, own, Policy())
    if kept := await snapshots.named(calls, name):
        return Template(
            Settings.of(kept[0].labels).but(template=name), Policy(), kept[0].policy, kept[0].chat_id
        )
    raise NotFoundError(f"template '{name}' not found: no profile, image or snapshot has that name")


async def on_image(calls: Calls, settings: Settings, image: str) -> Template:
    """With a writable root, if the key may have one."""
    if (backend := (await explained(calls, settings, Policy())).granted.backend) != "process":
        raise FailedPreconditionError(
            f"a stored image needs the process backend, and the default profile has {backend}"
        )
    policy = Policy(image=image, backend=backend)
    with contextlib.suppress(PermissionDeniedError):
        return await explained(
            calls, settings, Policy(image=image, backend=backend, filesystem=Filesystem(writable_root=True))
        )
    return await explained(calls, settings, policy)


async def explained(calls: Calls, settings: Settings, policy: Policy) -> Template:
    policy.filesystem.home = Filesystem.HOME_USER
    answer = await calls.ask("ExplainPolicy", ExplainPolicyRequest(policy=policy))
    if answer.HasField("refusal"):
        kind = (
            PermissionDeniedError if answer.refusal.reason == "POLICY_TOO_WIDE" else FailedPreconditionError
        )
        raise kind(f"template '{settings.template}': {answer.refusal.field}: {answer.refusal.problem}")
    return Template(settings, policy, answer.policy)


def image_name(name: str) -> str:
    """E2B's tag `default` is a registry's `latest`."""
    return name.removesuffix(":default")


async def image_of(calls: Calls, name: str) -> image_pb2.Image | None:
    """By its name, or the id that its build gave."""
    with contextlib.suppress(NotFoundError, InvalidArgumentError):
        image: image_pb2.Image = await calls.ask("GetImage", image_pb2.GetImageRequest(name=image_name(name)))
        return image
    if name in DEFAULT_TEMPLATES:
        return None
    return next((each for each in await _images(calls) if Settings.of(each.labels).build_id == name), None)


async def alias(exchange: Exchange, name: str) -> None:
    template = await find(exchange.with_key(), name)
    await exchange.json({"templateID": template.settings.build_id or name, "public": False})


async def tags(exchange: Exchange, name: str) -> None:
    if not (found := await _all_tags(exchange.with_key(), name)):
        await find(exchange.with_key(), name)  # One of another kind has none.
    await exchange.json(
        [
            {
                "tag": _split(each.name)[1],
                "buildID": each.image_id.removeprefix("sha256:")[:32],  # The SDKs take only a UUID.
                "createdAt": each.create_time.ToJsonString(),
            }
            for each in found
        ]
    )


async def delete(exchange: Exchange, name: str) -> None:
    calls = exchange.with_key()
    if images := await _all_tags(calls, name):
        for image in images:
            await calls.ask("DeleteImage", image_pb2.DeleteImageRequest(name=image.name, allow_missing=True))
    elif not await snapshots.delete(calls, await snapshots.named(calls, name)):
        raise NotFoundError(f"template '{name}' not found: no saved image or snapshot has that name")
    await exchange.json(None, 204)


async def _images(calls: Calls) -> list[image_pb2.Image]:
    return await calls.all_of("ListImages", image_pb2.ListImagesRequest(), "images")


async def _all_tags(calls: Calls, name: str) -> list[image_pb2.Image]:
    saved = [each for each in await _images(calls) if each.saved]
    built = (each.name for each in saved if Settings.of(each.labels).build_id == name)
    repository = _split(next(built, name))[0]
    return [
        each
        for each in saved
        if _split(each.name)[0] == repository and (":" not in name or image_name(name) == each.name)
    ]


def _split(name: str) -> tuple[str, str]:
    repository, _, tag = name.rpartition(":") if ":" in name.rpartition("/")[2] else (name, "", "latest")
    return repository, "default" if tag == "latest" else tag
