"""The config, for commands that run with no master."""

import dataclasses
import os
from pathlib import Path

from master_service.adapter.grpc.policy_message import policy_from_message, policy_to_message
from master_service.adapter.host.paths import LocalPaths
from master_service.adapter.runtime.backends import build_runtimes, local_among
from master_service.adapter.runtime.setup import HostSetup
from master_service.adapter.volumes.images.folders import image_finder
from master_service.domain.identity import DEFAULT_TENANT, Tenant
from master_service.usecase.admission import Admission
from sandward.policy.v1.policy_pb2 import Policy

_CLIENT_VARIABLES = {
    "SANDWARD_HOME",
    "SANDWARD_ADDRESS",
    "SANDWARD_API_TOKEN",
    "SANDWARD_TLS_CA",
    "SANDWARD_ESCALATION_ADDRESS",
}


def local_settings(home: Path, config_path: Path | None) -> tuple[HostSetup, dict[str, Tenant]]:
    variables = {name for name in os.environ if name.startswith("SANDWARD_")} - _CLIENT_VARIABLES
    if not config_path and not variables:
        return HostSetup((str(home),)), {DEFAULT_TENANT: Tenant()}
    # Importing pydantic takes about as long as starting a sandbox.
    from master_service.adapter.settings.config import host_setup, load_config

    config = load_config(config_path)
    setup = host_setup(home, config_path, config)
    on_this_host = local_among(setup.backends or ())
    return dataclasses.replace(setup, backends=on_this_host or None), config.domain_tenants()


def effective_policy(home: Path, config_path: Path | None, requested: Policy) -> Policy:
    policy = policy_from_message(requested).checked()
    tenant = local_settings(home, config_path)[1][DEFAULT_TENANT]
    return policy_to_message(policy.inheriting(tenant.profile(policy.profile)))


def local_admission(home: Path, config_path: Path | None) -> Admission:
    setup, tenants = local_settings(home, config_path)
    return Admission(
        tenants, build_runtimes(home, "", setup), LocalPaths(), setup.private_paths, image_finder(home)
    )
