"""What a local backend does before a launch, and in a pod only the agent can."""

import dataclasses
import os

from sandward.wire.boot import AGENT_ENVIRONMENT, BOOT_VARIABLE, HOME, POD_CHECKPOINTS, WORKSPACE, Boot


def settle_in_pod(boot: Boot) -> Boot:
    """Call as root."""
    assert boot.owner
    for folder in filter(os.path.isdir, (WORKSPACE, HOME, POD_CHECKPOINTS)):
        # The last workload may have locked itself out, and only an owner may change a mode.
        os.chown(folder, 0, 0)
        os.chmod(folder, 0o755)
        os.chown(folder, *boot.owner)
    own = {*AGENT_ENVIRONMENT, BOOT_VARIABLE, "HOSTNAME"}
    of_image = {
        name: value
        for name, value in os.environ.items()
        if name not in own and not name.startswith("KUBERNETES_")
    }
    return dataclasses.replace(boot, image_environment=of_image)
