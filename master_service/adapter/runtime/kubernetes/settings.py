"""The `kubernetes` section of the config."""

from typing import Literal

from sandward.wire.config_types import ExistingPath, Seconds, Section, Size


class KubernetesConfig(Section):
    namespace: str = "sandward-sandboxes"
    # Without it, the pod's own service account is used.
    kubeconfig: ExistingPath | None = None
    image: str = "sandward-agent"
    image_pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    storage_class: str | None = None
    storage_bytes: Size = 2**30
    virtualized_runtime_class: str | None = None
    enforces_network_policy: bool = False
    schedule_timeout: Seconds = 120
    start_timeout: Seconds = 600
