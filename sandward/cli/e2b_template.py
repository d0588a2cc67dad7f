"""images prepare-e2b."""

import os
import sys
from argparse import Namespace

from sandward.cli.images import pull_if_missing
from sandward.cli.sandboxes import requested_policy
from sandward.client import Client, FailedPreconditionError, Sandbox
from sandward.policy.v1.policy_pb2 import Network
from sandward.wire.e2b import DEFAULT_TEMPLATES
from sandward.wire.image_sources import with_whole_path
from sandward.wire.text import visible


def prepare(arguments: Namespace) -> None:
    policy, chat = requested_policy(arguments), f"e2b-prepare-{os.urandom(4).hex()}"
    policy.image, policy.backend = with_whole_path(arguments.image), "process"
    policy.filesystem.writable_root, policy.on_expiry = True, policy.ON_EXPIRY_DELETE
    if not (arguments.policy or arguments.profile):
        policy.network.mode = Network.MODE_OPEN
    with Client() as client:
        pull_if_missing(client, policy.image)
        try:
            with client.create(chat, policy=policy) as sandbox:
                if packages := arguments.apt.split():
                    _run(sandbox, "apt-get", "update")
                    _run(sandbox, "apt-get", "install", "--yes", "--no-install-recommends", *packages)
                if packages := arguments.pip.split():
                    _run(sandbox, "python3", "-m", "pip", "install", "--no-cache-dir", *packages)
                for name in DEFAULT_TEMPLATES:
                    print(client.save_image(chat, name).name)
        finally:
            client.delete(chat, allow_missing=True)
            client.delete_workspace(chat, allow_missing=True)


def _run(sandbox: Sandbox, *argv: str) -> None:
    quiet = {"DEBIAN_FRONTEND": "noninteractive", "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    process = sandbox.execute(argv, user="root", env=quiet)
    for text in process.text():
        sys.stderr.write("\n".join(map(visible, text.replace("\r", "").split("\n"))))
    if code := process.wait().exit_code:
        raise FailedPreconditionError(
            f"`{' '.join(argv)}` failed with exit code {code}, so nothing was saved"
        )
