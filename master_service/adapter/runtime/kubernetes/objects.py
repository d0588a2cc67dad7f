"""What the cluster is asked to create."""

import os
from collections.abc import Mapping

from master_service.adapter.runtime.containers import (
    AGENT_COMMAND,
    BUNDLED_PYTHON,
    agent_capabilities,
    container_memory,
)
from master_service.adapter.runtime.kubernetes.cluster import Object
from master_service.adapter.runtime.kubernetes.settings import KubernetesConfig
from master_service.adapter.runtime.layout import HOSTNAME, identity_files
from master_service.adapter.runtime.limits import scratch_sizes
from master_service.adapter.runtime.setup import HostSetup
from master_service.domain.paths import BUNDLE
from master_service.domain.policy import Home, Isolation, NetworkMode
from master_service.usecase.ports.runtime import ClaimMount, SandboxSpec
from sandward.wire.boot import (
    AGENT_ENVIRONMENT,
    AGENT_PORT,
    BOOT_VARIABLE,
    CODE_FOLDER,
    HOME,
    POD_CHECKPOINTS,
    ROOT_STAND_IN,
    TLS_FILE,
    USER_HOME,
    WORKSPACE,
    Boot,
)

INSTALLATION_LABEL = "sandward.installation"
SANDBOX_LABEL = "sandward.sandbox"
_NETWORK_LABEL = "sandward.network"
# What the scheduler sets aside where the policy has no limit: an idle agent's needs.
_REQUESTS = {"memory": "64Mi", "cpu": "10m"}
# With the mount points, which can't be made once it is read-only.
_COPYING = """\
import os, shutil, sys
shutil.copytree(*sys.argv[1:], symlinks=True, dirs_exist_ok=True)
os.makedirs(sys.argv[2] + "/private/checkpoints", exist_ok=True)
open(sys.argv[2] + "/private/termination-log", "w")
"""


def pod_name(sandbox_id: str) -> str:
    return f"sandward-{sandbox_id}"


def network_policy(mode: NetworkMode) -> Object:
    """One for all sandboxes of a mode. Only the agent's port can be reached, and by no other sandbox."""
    others = {"podSelector": {"matchExpressions": [{"key": _NETWORK_LABEL, "operator": "DoesNotExist"}]}}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": f"sandward-{mode.name.lower()}"},
        "spec": {
            "podSelector": {"matchLabels": {_NETWORK_LABEL: mode.name.lower()}},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": [{"namespaceSelector": {}, **others}], "ports": [{"port": AGENT_PORT}]}],
            "egress": [{}] if mode == NetworkMode.OPEN else [],
        },
    }


def pod(
    spec: SandboxSpec, secret_name: str, installation: str, settings: KubernetesConfig, setup: HostSetup
) -> Object:
    assert isinstance(spec.mounts, ClaimMount)
    policy, guest = spec.plan.policy, spec.plan.policy.isolation == Isolation.VIRTUALIZED
    owner = (ROOT_STAND_IN, ROOT_STAND_IN)
    boot = Boot(
        spec.control_token_hash,
        owner,
        setup.agent,
        policy.memory,
        workspace=spec.plan.working_directory,
        tcp=True,
        in_pod=True,
        guest=guest,
    )
    given = {"memory": container_memory(policy), "cpu": policy.cpus and f"{round(policy.cpus * 1000)}m"}
    limits = {name: str(value) for name, value in given.items() if value}
    scratch = {
        os.path.basename(path): (path, size) for path, size in scratch_sizes(policy, setup.tmp_bytes).items()
    }
    files = {os.path.basename(path): path for path in (*identity_files(*owner, policy.home), TLS_FILE)}
    other_names = (USER_HOME, CODE_FOLDER) * (policy.home == Home.USER)
    environment = {**AGENT_ENVIRONMENT, BOOT_VARIABLE: boot.to_line().decode().strip()}
    container = {
        "name": "agent",
        "image": policy.image or settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": AGENT_COMMAND,
        "workingDir": "/",
        "env": [{"name": name, "value": value} for name, value in environment.items()],
        "resources": {"requests": _REQUESTS | limits, "limits": limits},
        "securityContext": {
            "runAsUser": 0,
            "runAsGroup": 0,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": agent_capabilities(boot)},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        # It is a file of the node's that anyone may write, so it goes where only root can reach.
        "terminationMessagePath": f"{BUNDLE}/private/termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            *({"name": "chat", "mountPath": path, "subPath": path[1:]} for path in (WORKSPACE, HOME)),
            *({"name": "chat", "mountPath": path, "subPath": WORKSPACE[1:]} for path in other_names),
            {"name": "chat", "mountPath": POD_CHECKPOINTS, "subPath": "checkpoints"},
            *({"name": name, "mountPath": path} for name, (path, _) in scratch.items()),
            *(
                {"name": "files", "mountPath": path, "subPath": name, "readOnly": True}
                for name, path in files.items()
            ),
        ],
    }
    items = [
        {"key": name, "path": name, "mode": 0o400 if path == TLS_FILE else 0o444}
        for name, path in files.items()
    ]
    chat_volume: Object = {"emptyDir": {"sizeLimit": str(spec.mounts.size)}}
    if spec.mounts.name:
        chat_volume = {"persistentVolumeClaim": {"claimName": spec.mounts.name}}
    network = (policy.network or NetworkMode.NONE).name.lower()
    return {
        "metadata": {
            "name": pod_name(spec.id),
            "labels": {INSTALLATION_LABEL: installation, SANDBOX_LABEL: spec.id, _NETWORK_LABEL: network},
        },
        "spec": {
            "containers": [container],
            "restartPolicy": "Never",
            # With zero, the pod's record would go before its processes had.
            "terminationGracePeriodSeconds": 1,
            "hostname": HOSTNAME,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            **({"runtimeClassName": settings.virtualized_runtime_class} if guest else {}),
            "volumes": [
                {"name": "chat", **chat_volume},
                {"name": "files", "secret": {"secretName": secret_name, "items": items}},
                *(
                    {"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}
                    for name, (_, size) in scratch.items()
                ),
            ],
        },
    }


def with_agent_beside(pod: Object, settings: KubernetesConfig) -> Object:
    """For an image that has no agent: an init container copies it out of the default image."""
    container, volume = pod["spec"]["containers"][0], {"name": "agent"}
    copying = {
        **{key: container[key] for key in ("imagePullPolicy", "resources", "terminationMessagePolicy")},
        "name": "bring-agent",
        "image": settings.image,
        "command": [*BUNDLED_PYTHON, "-c", _COPYING, BUNDLE, "/agent"],
        "securityContext": container["securityContext"] | {"capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [volume | {"mountPath": "/agent"}],
    }
    mounts = [volume | {"mountPath": BUNDLE, "readOnly": True}, *container["volumeMounts"]]
    spec = {
        "initContainers": [copying],
        "containers": [container | {"volumeMounts": mounts}],
        "volumes": [*pod["spec"]["volumes"], volume | {"emptyDir": {}}],
    }
    return pod | {"spec": pod["spec"] | spec}


def secret(name: str, owner: Mapping[str, str], certificate: bytes, home: Home | None) -> Object:
    """The cluster removes it with the pod that owns it."""
    reference = {"apiVersion": "v1", "kind": "Pod", "name": owner["name"], "uid": owner["uid"]}
    files = {**identity_files(ROOT_STAND_IN, ROOT_STAND_IN, home), TLS_FILE: certificate.decode()}
    return {
        "metadata": {"name": name, "ownerReferences": [reference]},
        "immutable": True,
        "stringData": {os.path.basename(path): text for path, text in files.items()},
    }
