"""The `escalation` section of the config."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from master_service.domain.tasks import HUMAN, AgentLimits, Chain
from master_service.usecase.escalation.tasks import MAX_ATTEMPTS
from sandward.wire.config_types import Seconds, Section
from sandward.wire.fields import grpc_target

_REQUIRED = {"grpc": ("address",), "command": ("argv",), "model": ("base_url", "model")}
_OPTIONAL = {
    "grpc": ("token_env", "ca_file", "lease", "steps"),
    "command": (),
    "model": (
        "api_key_env",
        "system_prompt",
        "max_steps",
        "interpreter",
        "parameters",
        "extra_body",
        "context_characters",
    ),
}


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("must begin with http:// or https://")
    if not (parts := urlsplit(url)).hostname or parts.port == 0:  # Reading a bad port raises.
        raise ValueError("must name a host, and a port above 0 if any")
    return url


def _request_fields(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() & {"model", "messages", "tools", "stream"}:
        raise ValueError(f"{name} is the agent's own to set")
    try:
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise ValueError(f"is not plain JSON: {error}") from None
    return fields


_Target = Annotated[str, AfterValidator(grpc_target)]
_RequestFields = Annotated[dict[str, Any], AfterValidator(_request_fields)]


class ChainAgentConfig(Section, coerce_numbers_to_str=True):
    kind: Annotated[Literal["grpc", "command", "model"], BeforeValidator(_lower)] = "grpc"
    max_attempts: Annotated[int, Field(ge=1, le=MAX_ATTEMPTS)] = AgentLimits.max_attempts
    timeout: Seconds = AgentLimits.timeout
    backoff: Seconds = AgentLimits.backoff
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = AgentLimits.concurrency
    max_deferred: Annotated[int, Field(ge=0)] = AgentLimits.max_deferred
    max_redeliveries: Annotated[int, Field(ge=0)] = AgentLimits.max_redeliveries
    max_wait: Seconds = AgentLimits.max_wait

    address: _Target = ""
    token_env: str = ""
    ca_file: Path | None = None
    lease: bool = False
    steps: bool = False

    argv: list[str] = []

    base_url: Annotated[str, AfterValidator(_url)] = ""
    model: str = ""
    api_key_env: str = ""
    system_prompt: str = ""
    max_steps: Annotated[int, Field(ge=1, le=1000)] = 30
    interpreter: bool = False
    parameters: _RequestFields = {}
    extra_body: _RequestFields = {}
    context_characters: Annotated[int, Field(ge=1000)] | None = None

    @pydantic.model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for key in _REQUIRED[self.kind]:
            if not getattr(self, key):
                raise ValueError(f"an agent of kind {self.kind} needs {key}")
        for kind in _REQUIRED.keys() - {self.kind}:
            for key in self.model_fields_set.intersection(_REQUIRED[kind] + _OPTIONAL[kind]):
                raise ValueError(f"{key} is for an agent of kind {kind}, not {self.kind}")
        return self

    def limits(self) -> AgentLimits:
        return AgentLimits(**{name: getattr(self, name) for name in vars(AgentLimits())})


class ChainConfig(Section):
    agents: list[str] = []
    human_timeout: Seconds | None = None
    reset_files: bool = False


def _as_section(value: Any) -> Any:
    return {"agents": value} if isinstance(value, list) else value


class ChainsConfig(Section):
    """Those that all tenants share, or one tenant's own, which hide the shared ones of the same names."""

    agents: dict[Annotated[str, Field(pattern="^[A-Za-z0-9_-]{1,64}$")], ChainAgentConfig] = {}
    chains: dict[str, Annotated[ChainConfig, BeforeValidator(_as_section)]] = {}

    def check_names(self, key: str, others: Iterable[str], *, used_elsewhere: bool) -> None:
        """`others` are the further agents that its chains may list."""
        if HUMAN in self.agents:
            raise ValueError(f"{key}: agents: {HUMAN} stands for the person at the end of every chain")
        for name, chain in self.chains.items():
            for agent in set(chain.agents) - {*self.agents, *others}:
                raise ValueError(f"{key}: chains.{name}: there is no agent {agent!r}")
        if self.agents and not (self.chains or used_elsewhere):
            raise ValueError(f"{key}: agents do nothing until one of `chains` lists them")

    def domain_chains(self) -> dict[str, Chain]:
        return {name: Chain(tuple(chain.agents), chain.human_timeout) for name, chain in self.chains.items()}


class EscalationConfig(ChainsConfig):
    claim_ttl: Seconds = 30
    log_file: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    master_address: _Target = ""
