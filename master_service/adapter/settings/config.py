"""The master's settings: defaults, then a YAML file, then SANDWARD_* variables."""

import ipaddress
import itertools
import re
from pathlib import Path
from typing import Annotated, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsError

from master_service.adapter.egress.parent_proxy import ParentProxy
from master_service.adapter.escalation.config import ChainsConfig, EscalationConfig
from master_service.adapter.grpc.policy_message import policy_from_message
from master_service.adapter.runtime.config import BackendsConfig
from master_service.adapter.runtime.setup import HostSetup
from master_service.domain.identity import DEFAULT_TENANT, Tenant
from master_service.domain.paths import DEPS, overlap
from master_service.domain.policy import Policy
from master_service.domain.quotas import Quotas
from master_service.domain.sandbox import Lifetimes
from sandward.wire.boot import TOOLS, AgentSettings
from sandward.wire.config_types import (
    ExistingPath,
    Folder,
    Seconds,
    Section,
    Size,
    comma_separated,
    describe_problems,
)
from sandward.wire.documents import read_document
from sandward.wire.errors import Reason, Refusal
from sandward.wire.policy_file import parse_policy

_ADDRESS = re.compile(r"([^\s:\[\]]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})")


def _domain(text: str) -> str:
    if not re.fullmatch(
        r"[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?", domain := text.strip().lower().removeprefix("*.")
    ):
        raise ValueError("must be a domain and perhaps a port, such as sandboxes.example.com")
    return domain


def _address(value: str) -> str:
    match = _ADDRESS.fullmatch(value.strip())
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{value!r} must be host:port")
    return match[0]


def _proxy_url(value: pydantic.SecretStr) -> pydantic.SecretStr:
    ParentProxy.from_url(value.get_secret_value())
    return value


def _bucket_url(value: str) -> str:
    if not (match := re.fullmatch(r"(?i:s3)://([a-z0-9][a-z0-9._-]+(/[^/\s?#]+)*)/*", value.strip())):
        raise ValueError(f"{value!r} must be s3://BUCKET/PREFIX")
    return f"s3://{match[1]}"


def _profile(document: object) -> Policy:
    try:
        policy = policy_from_message(parse_policy(document or {})).checked()
    except Refusal as refusal:
        raise ValueError(str(refusal).removeprefix("policy.")) from None
    if policy.profile:
        raise ValueError("profile: a profile can't name another")
    return policy


Addresses = Annotated[list[Annotated[str, AfterValidator(_address)]], BeforeValidator(comma_separated)]


class TlsConfig(Section):
    certificate: ExistingPath
    key: ExistingPath


class LeaseConfig(Section):
    default_ttl: Seconds = Lifetimes.default_ttl
    max_ttl: Seconds = Lifetimes.max_ttl
    max_lifetime: Seconds = Lifetimes.max_lifetime


class SandboxAgentConfig(Section):
    action_output_bytes: Annotated[Size, Field(ge=64 * 1024)] = AgentSettings.action_output_bytes
    sandbox_output_bytes: Annotated[Size, Field(ge=64 * 1024)] = AgentSettings.sandbox_output_bytes
    live_actions: Annotated[int, Field(ge=1, le=1000)] = AgentSettings.live_actions
    report_bytes: Annotated[Size, Field(ge=256, le=512 * 1024)] = AgentSettings.report_bytes
    report_lines: Annotated[int, Field(ge=1)] = AgentSettings.report_lines
    audit_buffer_bytes: Annotated[Size, Field(ge=4096, le=32 * 2**20)] = AgentSettings.audit_buffer_bytes


class StorageConfig(Section):
    min_free_bytes: Size = 256 * 2**20
    tmp_bytes: Annotated[Size, Field(ge=2**20)] = HostSetup.tmp_bytes
    idle_ttl: Seconds | None = None
    checkpoint_count: Annotated[int, Field(ge=2, le=10_000)] = 100
    checkpoint_bytes: Annotated[Size, Field(ge=2**20)] = 4 * 2**30
    remote: Annotated[str, AfterValidator(_bucket_url)] | None = None
    offload_after: Seconds = 3600


class EgressConfig(Section):
    parent_proxy: Annotated[pydantic.SecretStr, AfterValidator(_proxy_url)] | None = None


class QuotaConfig(Section):
    sandboxes: Annotated[int, Field(ge=0)] | None = None
    memory: Size | None = None
    open_tasks: Annotated[int, Field(ge=0)] | None = None
    creates_per_minute: Annotated[int, Field(ge=1)] | None = None


class TenantConfig(Section):
    workspace_roots: list[Folder] = []
    profiles: dict[str, Annotated[Policy, PlainValidator(_profile)]] = {}
    pools: dict[str, Annotated[int, Field(ge=0, le=1000)]] = {}
    quotas: QuotaConfig = QuotaConfig()
    escalation: ChainsConfig = ChainsConfig()
    forbid_self_approval: bool = False


class Config(
    BaseSettings, BackendsConfig, env_prefix="SANDWARD_", env_nested_delimiter="__", env_ignore_empty=True
):
    listen: Annotated[Addresses | None, NoDecode] = None
    gateway_listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:7480"
    e2b_listen: Annotated[str, AfterValidator(_address)] | None = None
    e2b_domain: Annotated[str, AfterValidator(_domain)] | None = None
    allow_plaintext: bool = False
    tls: TlsConfig | None = None
    database_url: pydantic.SecretStr | None = None
    metrics_listen: Annotated[str, AfterValidator(_address)] | None = None
    gateway_metrics_listen: Annotated[str, AfterValidator(_address)] | None = None
    fork_agents: bool = True
    storage: StorageConfig = StorageConfig()
    egress: EgressConfig = EgressConfig()
    deps_dir: Folder | None = None
    tools_dir: Folder | None = None
    reconcile_interval: Seconds = 30
    ticket_ttl: Seconds = 3600
    retention: Seconds | None = None
    leases: LeaseConfig = LeaseConfig()
    agent: SandboxAgentConfig = SandboxAgentConfig()
    tenants: dict[str, TenantConfig] = {}
    escalation: EscalationConfig = EscalationConfig()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @pydantic.model_validator(mode="after")
    def _is_safe(self) -> Self:
        for key, address in [
            *(("listen", each) for each in self.listen or ()),
            ("gateway_listen", self.gateway_listen),
            *(("e2b_listen", each) for each in filter(None, [self.e2b_listen])),
        ]:
            if not (self.tls or self.allow_plaintext or _is_loopback(address)):
                raise ValueError(
                    f"{key}: {address} would carry API keys in clear; set tls, or allow_plaintext"
                )
        if self.backends == ["kubernetes"] and (self.deps_dir or self.tools_dir):
            raise ValueError(
                "deps_dir, tools_dir: a pod can't mount them; put /opt/deps and /opt/tools in its image"
            )
        roots = [
            (name, root) for name, each in self.domain_tenants().items() for root in each.workspace_roots
        ]
        for (tenant, root), (other_tenant, other_root) in itertools.combinations(roots, 2):
            if tenant != other_tenant and overlap(root, other_root):
                raise ValueError(
                    f"tenants: the workspace_roots of {tenant} and {other_tenant} overlap at {root}"
                )
        return self

    @pydantic.model_validator(mode="after")
    def _chains_name_their_agents(self) -> Self:
        shared, own = self.escalation, {name: each.escalation for name, each in self.tenants.items()}
        shared.check_names("escalation", (), used_elsewhere=any(each.chains for each in own.values()))
        for name, each in own.items():
            each.check_names(
                f"tenants.{name}.escalation",
                shared.agents,
                used_elsewhere=each.agents.keys() <= shared.agents.keys(),
            )
        return self

    def domain_tenants(self) -> dict[str, Tenant]:
        return {
            name: Tenant(
                tuple(map(str, tenant.workspace_roots)),
                tenant.profiles,
                tenant.pools,
                Quotas(**tenant.quotas.model_dump()),
                forbid_self_approval=tenant.forbid_self_approval,
            )
            for name, tenant in {DEFAULT_TENANT: TenantConfig(), **self.tenants}.items()
        }


def host_setup(home: Path, config_path: Path | None, config: Config) -> HostSetup:
    shared = {DEPS: config.deps_dir, TOOLS: config.tools_dir}
    parent_proxy = config.egress.parent_proxy
    setup = HostSetup(
        state_paths=tuple(str(path) for path in (home, config_path, config.tls and config.tls.key) if path),
        shared_folders={inside: str(folder) for inside, folder in shared.items() if folder},
        agent=AgentSettings(**config.agent.model_dump()),
        cache=home,
        tmp_bytes=config.storage.tmp_bytes,
        fork_agents=config.fork_agents,
        parent_proxy=parent_proxy.get_secret_value() if parent_proxy else None,
    )
    return config.with_backends(setup)


def load_config(path: Path | None) -> Config:
    try:
        document = read_document(path) if path else {}
        for key in document:
            if str(key).startswith("_") or not isinstance(key, str):
                raise ValueError(f"{path}: {key}: is not a known key")
        return Config(**document)
    except pydantic.ValidationError as error:
        raise Refusal(Reason.INVALID_FIELD, f"{path or 'config'}: {describe_problems(error)}") from None
    except (ValueError, SettingsError) as error:
        raise Refusal(Reason.INVALID_FIELD, str(error)) from None


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
