"""The private cluster that tests/hosts/with-kubernetes.sh starts. Tests never use any other."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

SANDBOXES = "sandward-sandboxes"
MASTER_SERVICE, GATEWAY_SERVICE = "10.96.0.11:7411", "10.96.0.12:7480"


def kubeconfig():
    if not os.environ.get("KUBE_NETNS"):
        pytest.skip("it needs the tests' own cluster: run `make test-all`")
    return os.environ["KUBECONFIG"]


def kubectl(*words, namespace=SANDBOXES, **options):
    return subprocess.check_output(
        ["kubectl", "--kubeconfig", kubeconfig(), "-n", namespace, *words], text=True, **options
    )


def objects(*words, **options):
    found = json.loads(
        kubectl("get", *words, "--ignore-not-found", "-o", "json", **options) or '{"items": []}'
    )
    return found.get("items", [found])


def first_key():
    return masters_secret("api-token")


def masters_secret(name):
    return base64.b64decode(objects("secret/sandward", namespace="sandward")[0]["data"][name]).decode()


def pid_of(pod):
    container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    tasks = subprocess.check_output(["ctr", "tasks", "list"], text=True).splitlines()
    return next((int(line.split()[1]) for line in tasks if line.startswith(container)), 0)


def workspace_of(sandbox_id):
    """With one node, a volume is a folder of this machine."""
    [pod] = objects(f"pod/sandward-{sandbox_id}")
    [claim] = objects("pvc", pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"])
    return Path(kubeconfig()).with_name("volumes") / claim["spec"]["volumeName"] / "workspace"
