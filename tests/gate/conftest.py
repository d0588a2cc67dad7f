import subprocess

import pytest

from agent_service.gate.offline import OfflineGate
from sandward.wire.policy_file import parse_policy
from tests.support.cluster import workspace_of

FILES = {
    "keep.txt": "precious",
    "lib/core.py": "",
    "lib/util.py": "",
    "store/app.db": "",
    "tidy.sh": "#!/bin/sh\nrm -r lib\n",
    "greet.sh": "#!/bin/bash\nname=${1:-you}\necho hello $name > /tmp/greeting\n",
    "wipe.sql": "-- start over\nDROP TABLE orders;\n",
}


@pytest.fixture(scope="session")
def gate_for(tmp_path_factory):
    """Gates only read: no command of these tests is ever run."""
    workspace, empty = tmp_path_factory.mktemp("workspace"), tmp_path_factory.mktemp("empty")
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    (workspace / "shortcut").symlink_to("/workspace/keep.txt")
    return lambda **commands: OfflineGate(parse_policy({"commands": commands}), str(workspace), str(empty))


@pytest.fixture(scope="session")
def gate(gate_for):
    return gate_for()


@pytest.fixture
def master(shared_master, backend):
    return shared_master(backend, gated=True)


@pytest.fixture
def folder(request, backend, scratch):
    if backend == "kubernetes":  # A pod has none of the caller's, so this is the chat's own volume.
        client, chat = map(request.getfixturevalue, ("client", "chat"))
        scratch = workspace_of(client.create(chat).info.sandbox_id)
        client.stop(chat)
    (scratch / "sub").mkdir()
    for name in ("a", "b", "sub/c"):
        (scratch / name).write_text("precious")
    if backend == "kubernetes":
        subprocess.run(["chown", "-R", "--reference", scratch, scratch], check=True)
    return scratch


@pytest.fixture
def sandbox(client, backend, chat, folder):
    with client.create(chat, workspace="" if backend == "kubernetes" else folder) as created:
        yield created
    client.delete(chat, allow_missing=True)
