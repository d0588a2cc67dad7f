"""An image with no agent, no Python and no C library, on each backend."""

import pytest

from sandward.agent.v1.agent_pb2 import ToolCall
from tests.support.calls import fails, sh


@pytest.mark.backends()
def test_an_unmodified_busybox_image_runs(master, client, chat, small_source):
    name = "local/bare:1"
    if master.backend_name == "process":
        client.pull_image(small_source, name=name)
    with client.create(chat, policy={"image": name, "commands": {"mode": "guarded"}}) as sandbox:
        assert sandbox.info.backend == master.backend_name
        assert "BusyBox" in sh(sandbox, ["busybox", "--help"]) and fails(sandbox, "which python3")
        sandbox.files.write("f", "text")
        assert "text" in sandbox.run(ToolCall(name="read", arguments='{"path": "f"}')).text
        assert fails(sandbox, "test -w /opt/sandward/start.py || test -w /run/sandward/start.py")
        client.stop(chat)
        client.start(chat)
        assert sh(client.connect(chat), "cat f", shell="s") == "text"
