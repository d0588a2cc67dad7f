"""The OCI documents that lead from a name to an image's layers. All of them may be hostile."""

import hashlib
import os
import re
from collections.abc import Callable
from typing import IO, Annotated, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from sandward.wire.errors import Reason, Refusal

M = TypeVar("M", bound=BaseModel)

MAX_DOCUMENT_BYTES = 4 * 2**20
MANIFEST, INDEX = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
REF_NAME = "org.opencontainers.image.ref.name"
_MAX_LAYERS, _MAX_NESTED_INDEXES, _MAX_ENVIRONMENT_BYTES = 512, 4, 32 * 1024
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
# Every processor of an architecture has these.
_BASE_VARIANTS = ("", "v1", "v8")
_Digest = Annotated[str, Field(pattern="^sha256:[0-9a-f]{64}$")]


class _Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Platform(_Document):
    os: str = "linux"
    architecture: str = _ARCHITECTURE
    variant: str | None = None

    @property
    def is_ours(self) -> bool:
        return (self.os, self.architecture) == ("linux", _ARCHITECTURE)

    def __str__(self) -> str:
        return "/".join(filter(None, (self.os, self.architecture, self.variant)))


class Descriptor(_Document):
    digest: _Digest
    size: Annotated[int, Field(ge=0, lt=2**62)]
    platform: Platform | None = None
    annotations: dict[str, str] | None = None


class Manifest(_Document):
    """Or an index, which has `manifests` in place of the rest."""

    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: Annotated[list[Descriptor] | None, Field(max_length=_MAX_LAYERS)] = None


class _Layers(BaseModel):
    diff_ids: Annotated[list[_Digest] | None, Field(max_length=_MAX_LAYERS)] = None


class _Settings(BaseModel):
    Env: list[str] | None = None
    User: str | None = None


class Config(Platform):
    rootfs: _Layers
    config: _Settings | None = None

    @property
    def layers(self) -> list[str]:
        """The digests of the uncompressed archives, in hex."""
        return [each.removeprefix("sha256:") for each in self.rootfs.diff_ids or ()]

    @property
    def user(self) -> str:
        return (self.config and self.config.User) or ""

    @property
    def environment(self) -> dict[str, str]:
        entries = (self.config and self.config.Env) or ()
        return dict(each.partition("=")[::2] for each in entries if re.fullmatch("[^=\0]+=[^\0]*", each))


class Blob(NamedTuple):
    # Its digest, or in a Docker archive, its path.
    place: str
    size: int
    # Empty where the source doesn't say.
    digest: str


class Found(NamedTuple):
    config: bytes
    layers: list[Blob]
    # What the source itself calls it.
    names: tuple[str, ...] = ()


class Source(Protocol):
    def find(self) -> Found: ...

    def copy(self, blob: Blob, part: IO[bytes], note: Callable[[], None]) -> None:
        """Appends what `part` lacks of the blob, and calls `note` after each write."""


def unsuitable(problem: str) -> Refusal:
    return Refusal(Reason.IMAGE_UNSUITABLE, problem)


def check_digest(what: str, expected: str, actual_hex: str) -> None:
    if expected != f"sha256:{actual_hex}":
        problem = f"{what} should have the digest {expected}, but has sha256:{actual_hex}"
        raise Refusal(Reason.DIGEST_MISMATCH, problem)


def parsed(kind: type[M], data: bytes, what: str) -> M:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise unsuitable(f"{what} is larger than {MAX_DOCUMENT_BYTES} bytes")
    try:
        return kind.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        raise unsuitable(f"{what} is malformed: {'.'.join(map(str, first['loc']))} {first['msg']}") from None


def checked_config(found: Found) -> Config:
    config = parsed(Config, found.config, "the image's configuration")
    if not config.is_ours:
        raise _no_platform([config])
    if len(config.layers) != len(found.layers):
        raise unsuitable(
            f"its manifest has {len(found.layers)} layers, its configuration {len(config.layers)}"
        )
    if len("".join(map("=".join, config.environment.items())).encode()) > _MAX_ENVIRONMENT_BYTES:
        raise unsuitable(f"its ENV is larger than {_MAX_ENVIRONMENT_BYTES} bytes")
    return config


def follow(manifest: Manifest, read: Callable[[str, str], bytes]) -> Found:
    """Through any indexes. `read` is given "manifests" or "blobs", and a digest."""

    def checked(kind: str, what: str, digest: str) -> bytes:
        if len(data := read(kind, digest)) <= MAX_DOCUMENT_BYTES:
            check_digest(what, digest, hashlib.sha256(data).hexdigest())
        return data

    for _ in range(_MAX_NESTED_INDEXES):
        if manifest.config:
            layers = [Blob(each.digest, each.size, each.digest) for each in manifest.layers or ()]
            return Found(checked("blobs", "the image's configuration", manifest.config.digest), layers)
        if not manifest.manifests:
            break
        ours = [each for each in manifest.manifests if not each.platform or each.platform.is_ours]
        if not ours:
            raise _no_platform([each.platform for each in manifest.manifests if each.platform])
        best = min(
            ours, key=lambda each: (each.platform or Platform()).variant not in (None, *_BASE_VARIANTS)
        )
        manifest = parsed(Manifest, checked("manifests", "a manifest", best.digest), "a manifest")
    raise unsuitable("its manifest is not that of an OCI image, nor Docker's version 2")


def _no_platform(offered: list[Platform]) -> Refusal:
    others = ", ".join(sorted({str(each)[:40] for each in offered if each.os != "unknown"})[:20])
    return unsuitable(f"the image is not built for this platform, {Platform()}, but for {others or 'none'}")
