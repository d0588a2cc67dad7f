"""A tenant's stored images, and the names that stand for them."""

import fnmatch
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sandward.wire.image_sources import DOCKER_HUB, reference_in


@dataclass(frozen=True)
class Image:
    # As it was given.
    name: str
    # The digest of its configuration, in hex.
    id: str
    # The same for this content in this tenant, and for nothing else. A plan holds it.
    key: str
    size: int
    create_time: float
    saved: bool
    labels: Mapping[str, str] = field(default_factory=dict)


def normal_name(name: str) -> str:
    """The same for each spelling, such as debian and docker.io/library/debian:latest."""
    if (reference := reference_in(name)) is None:
        return name
    host, repository, tag, digest = reference
    return _without_hub(f"{host}/{repository}") + (f"@{digest}" if digest else f":{tag}")


def is_among(name: str, patterns: Iterable[str]) -> bool:
    """A pattern with no tag stands for `latest`, as a name does."""
    spellings = {(normal := normal_name(name)), normal.removesuffix(":latest")}
    wildcards = (_without_hub(each).replace("[", "[[]").replace("?", "[?]") for each in patterns)
    return any(fnmatch.filter(spellings, each) for each in wildcards)


def _without_hub(name: str) -> str:
    short = name.removeprefix(f"{DOCKER_HUB}/")
    host, _, rest = short.partition("/")
    if rest and (set(host) & set(".:") or host == "localhost"):
        return name  # Else it would read as another registry's.
    return rest if host == "library" and "/" not in rest and rest != "*" else short
