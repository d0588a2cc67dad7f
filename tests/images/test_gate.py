"""The gate lets changes to a writable root run, and nothing else that it would have held."""

import pytest

from agent_service.gate.offline import OfflineGate
from sandward.policy.v1.policy_pb2 import Policy
from tests.images.conftest import WRITABLE
from tests.support.calls import sh

OF_THE_ROOT = [
    "sudo apt-get update && sudo apt-get install -y jq",
    "sudo apt-get purge -y curl; sudo dpkg -i a.deb",
    "apk add git",
    "pip uninstall -y requests; npm uninstall -g yarn",
    "echo debug=1 | sudo tee /etc/demo.conf",
    "sudo mkdir -p /srv/demo && sudo chown -R user /srv/demo",
    "sudo rm -rf /var/lib/apt/lists/* /usr/share/doc",
    "sudo useradd -m bob; sudo service redis-server start",
    "sudo ln -sf /usr/bin/python3 /usr/local/bin/python",
]
OF_THE_CALLERS = [
    "sudo rm notes.txt",
    "sudo rm -rf /",
    "sudo rm -rf /*",
    "rm -rf /work*",
    'rm -rf "/$(cat name)"',
    "rm -rf /data",
    "rm /data/shared/file",
    "rm /proc/self/root/workspace/notes.txt",
    "mv notes.txt /opt/notes && rm /opt/notes",
    "ln -s /workspace /opt/w && rm -rf /opt/w/",
    "echo 'rm /workspace/notes.txt' > /usr/local/bin/ls; ls",
    "systemctl --host db1 stop postgresql",
    "git push --force",
]


def decision(script, scratch, **filesystem):
    (scratch / "empty").mkdir(exist_ok=True)
    (scratch / "notes.txt").write_text("the caller's")
    policy = Policy(filesystem=filesystem)
    return OfflineGate(policy, str(scratch), str(scratch / "empty")).judge(script).decision


@pytest.mark.parametrize("script", OF_THE_ROOT)
def test_a_change_to_the_root_runs(scratch, script):
    assert (decision(script, scratch), decision(script, scratch, writable_root=True)) == ("ask", "allow")


@pytest.mark.parametrize("script", OF_THE_CALLERS)
def test_any_other_loss_still_asks(scratch, script):
    assert decision(script, scratch, writable_root=True, read_write={"values": ["/data/shared"]}) == "ask"


def test_a_system_that_is_shared_still_asks(scratch):
    assert (
        decision("apt-get purge a", scratch, writable_root=True, read_write={"values": ["/var/lib"]}) == "ask"
    )


def test_a_script_that_the_workload_put_among_the_systems_is_read(shared_master, small_source, chat, scratch):
    (scratch / "notes.txt").write_text("the caller's")
    with shared_master("process", gated=True).client() as client:
        client.pull_image(small_source, name="small")
        with client.create(chat, workspace=scratch, policy=WRITABLE) as sandbox:
            sh(
                sandbox,
                "sudo rm -r /srv; cd /usr/local/bin; printf '#!/bin/sh\\nrm notes.txt' > tidy; chmod +x tidy",
            )
            for command in ("tidy", "/usr/local/bin/tidy"):
                process = sandbox.execute(command)
                while not (process.action.ticket_id or process.action.HasField("result")):
                    process.next_state()
                assert process.action.ticket_id
    assert (scratch / "notes.txt").exists()
