"""The keys of the master's config that choose and configure backends."""

import dataclasses
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import NoDecode

from master_service.adapter.runtime.backends import BACKENDS
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from master_service.adapter.runtime.setup import DockerSettings, HostSetup
from sandward.wire.config_types import Seconds, Section, comma_separated

_Name: Any = Annotated[Literal[BACKENDS], BeforeValidator(lambda name: str(name).lower())]
_Names = Annotated[list[_Name], BeforeValidator(comma_separated), Field(min_length=1)]


def _engine_address(value: str) -> str:
    if not value.startswith("unix:///"):
        raise ValueError("must be unix:///PATH: the engine and the master have to share their files")
    return value


def _own_network(value: str) -> str:
    if value in ("host", "none") or value.startswith("container:"):
        raise ValueError("must be a network that gives each container an address of its own")
    return value


class DockerConfig(Section):
    """What is left out has the default of DockerSettings."""

    host: Annotated[str, AfterValidator(_engine_address)] | None = None
    image: str | None = None
    network: Annotated[str, AfterValidator(_own_network)] | None = None
    virtualized_runtime: str | None = None
    in_container: bool | None = None
    timeout: Seconds | None = None


class BackendsConfig(Section):
    """The master's `Config` inherits these, so they are at its top level."""

    backends: Annotated[_Names | None, NoDecode] = None
    docker: DockerConfig | None = None
    kubernetes: KubernetesConfig | None = None

    @pydantic.model_validator(mode="after")
    def _a_cluster_is_used_alone_by_default(self) -> Self:
        if self.kubernetes and self.backends is None:
            self.backends = ["kubernetes"]
        return self

    def with_backends(self, setup: HostSetup) -> HostSetup:
        """`setup`, with what the local backends are built from, and with the backends' secrets hidden."""
        kubeconfig = self.kubernetes and self.kubernetes.kubeconfig
        return dataclasses.replace(
            setup,
            state_paths=(*setup.state_paths, *([str(kubeconfig)] if kubeconfig else [])),
            backends=tuple(self.backends) if self.backends else None,
            docker=DockerSettings(**self.docker.model_dump(exclude_none=True)) if self.docker else None,
        )
