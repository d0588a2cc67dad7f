"""How the place that an image comes from is written. The client and the master must read it alike."""

import os
import re
from typing import NamedTuple

from sandward.wire.errors import field_refusal

DOCKER_HUB = "docker.io"
_HOST = r"(?:\[[0-9a-fA-F:]+\]|localhost|[\w-]+(?:\.[\w-]+)+|[\w-]+(?=:\d))(?::\d{1,5})?"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = rf"(?:({_HOST})/)?({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?"
_LOCAL = r"(?:(oci|oci-archive|docker-archive):)?([^:]+)(?::(.+))?"


class Reference(NamedTuple):
    """An image in a registry."""

    host: str
    repository: str
    tag: str
    digest: str


class LocalSource(NamedTuple):
    """A layout or an archive. What it holds tells which, so `kind` is only kept for its name."""

    kind: str
    path: str
    # Which of the images in it.
    choice: str

    def __str__(self) -> str:
        return ":".join(filter(None, self))


def reference_in(text: str) -> Reference | None:
    if not (parts := re.fullmatch(_REFERENCE, text, re.ASCII)):
        return None
    host, repository, tag, digest = parts.groups("")
    if host in ("", DOCKER_HUB, f"index.{DOCKER_HUB}"):
        host, repository = DOCKER_HUB, repository if "/" in repository else f"library/{repository}"
    return Reference(host, repository, tag or "latest" * (not digest), digest)


def local_source_in(text: str) -> LocalSource | None:
    parts = re.fullmatch(_LOCAL, text, re.DOTALL)
    if parts and (parts[1] or re.search(r"^(\.{0,2}|~)/|\.(tar|tgz|tar\.gz)$", parts[2])):
        return LocalSource(*parts.groups(""))
    return None


def with_whole_path(text: str) -> str:
    """A layout or an archive goes by its absolute path, as the master has another working directory."""
    local = local_source_in(text)
    return str(local._replace(path=os.path.abspath(os.path.expanduser(local.path)))) if local else text


def checked_reference(field: str, text: str) -> Reference:
    if reference := reference_in(text):
        return reference
    problem = f"{text!r} is not an image's name, such as debian:12 or registry.example.com/team/tools:1"
    raise field_refusal(field, problem)


def can_be_name(text: str) -> bool:
    """Not if it would be read as a path, or claims a digest, which only a registry gives."""
    return bool(not local_source_in(text) and (reference := reference_in(text)) and not reference.digest)


def check_name(text: str) -> None:
    if checked_reference("name", text).digest:
        raise field_refusal("name", "can't hold a digest, which only a registry gives")
    if not can_be_name(text):
        raise field_refusal("name", f"{text!r} would be read as the path of a layout or an archive")


def may_be_strangers(text: str) -> bool:
    """Whether it is written as a saved image's name is, and anyone could own that name on Docker Hub."""
    parts = not local_source_in(text) and re.fullmatch(_REFERENCE, text, re.ASCII)
    return bool(parts and "/" in parts[2] and not (parts[1] or parts[4] or parts[2].startswith("library/")))
