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
    "sudo pip uninstall -y x; sudo -E pip3 uninstall -y x; sudo -H python3 -m pip uninstall -y x",
    "curl -L https://example.com/go.tgz | sudo tar -C /usr/local -xz",
    "sudo tar -C /usr/local -xzf go.tgz; sudo tar xf ./a.tar.xz -C /etc/demo",
    "sudo apt-get -y install $(cat pkgs.txt)",
    "xargs sudo apt-get install -y < pkgs.txt",
    "sudo apt-get install -y ./a.deb jq/stable empty; sudo dpkg -i ./*.deb; sudo dpkg -r jq",
    "sudo npm uninstall -g --prefix /usr/local @scope/x; GEM_HOME=/opt/gems gem uninstall x",
    "sudo useradd -r -d /srv/app app; sudo usermod -aG app user; sudo userdel app",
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
    "PATH=/workspace/.venv/bin:$PATH pip uninstall -y x",
    "PATH=.venv/bin:$PATH sudo python3 -m pip uninstall -y x",
    "source .venv/bin/activate; sudo pip uninstall -y x",
    "sudo uv run pip uninstall -y x",
    "npm uninstall -g --prefix /workspace x",
    "npm_config_prefix=$PWD npm uninstall -g x",
    "node/bin/npm uninstall -g x",
    "cargo uninstall --root /workspace x",
    'cargo uninstall --root "$(cat name)" x',
    "CARGO_HOME=.cargo cargo uninstall x",
    "gem uninstall -i /workspace/vendor x",
    "gem uninstall -iempty x",
    "gem uninstall --install-dir vendor x",
    "dpkg --root=/workspace/rootfs -P x",
    "DPKG_ROOT=rootfs dpkg -P x",
    "ln -s /workspace /opt/w; dpkg --root /opt/w -P x",
    "dpkg --pre-invoke='rm notes.txt' -P x",
    "apt-get -o Dir=rootfs purge x",
    "apt-get -o APT::Update::Pre-Invoke::='rm notes.txt' update",
    "dnf --installroot rootfs remove x",
    "apk -p empty del x",
    "e2fsck -y ./disk.img",
    "sudo deluser --remove-all-files user",
    "sudo useradd -d /workspace -M w; sudo userdel -rf w",
    "sudo userdel -rf w",
    "sudo usermod -m -d /srv/w w",
    "sudo tar -C /usr/../workspace -xf a.tar",
    'sudo tar -C "$(git config a.b)" -xf a.tar',
    "sudo $(cat name) notes.txt",
    "sudo rm $(cat name)",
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


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize(
    "wrapper",
    [
        "start-stop-daemon --start --exec /bin/rm -- /workspace/{}",
        "start-stop-daemon -S -b -d /workspace -x /bin/true -a /bin/rm -- {}",
        "daemonize -p /tmp/pid /bin/rm /workspace/{}",
        "chpst -u app rm {}",
        "setuidgid app rm {}",
    ],
)
def test_what_a_daemons_starter_runs_is_judged(scratch, wrapper, root):
    assert decision(wrapper.format("notes.txt"), scratch, writable_root=root) == "ask"
    assert decision(wrapper.format("../tmp/a"), scratch, writable_root=root) == "allow"


def test_a_system_that_is_shared_still_asks(scratch):
    assert (
        decision("apt-get purge a", scratch, writable_root=True, read_write={"values": ["/var/lib"]}) == "ask"
    )


@pytest.mark.parametrize("ordinary_user", [False, True])
@pytest.mark.long
def test_what_the_workload_put_among_the_systems_files_is_looked_at(
    shared_master, small_source, chat, scratch, ordinary_user
):
    (scratch / "notes.txt").write_text("the caller's")
    master = shared_master("process", gated=True, ordinary_user=ordinary_user)
    with master.client() as client:
        client.pull_image(small_source, name="small")
        with client.create(chat, workspace=master.give(scratch), policy=WRITABLE) as sandbox:
            sh(sandbox, "sudo rm -r /srv; cd /usr/local/bin; printf '#!/bin/sh\\nrm notes.txt' > tidy")
            sh(sandbox, "cd /usr/local/bin; cp tidy old; cp tidy /etc/motd; chmod +x tidy old /etc/motd")
            sh(sandbox, "touch -d 2020-01-01 /usr/local/bin/old /etc/motd")
            sh(sandbox, "mkdir /opt; ln -s /workspace /opt/w")
            sh(sandbox, "chmod 600 /opt")
            for command in (
                "tidy",
                "/usr/local/bin/tidy",
                "old",
                "/etc/motd",
                "chmod 700 /opt; rm /opt/w/notes.txt",
                "rm notes.txt",
            ):
                process = sandbox.execute(command)
                while not (process.action.ticket_id or process.action.HasField("start_time")):
                    process.next_state()
                assert process.action.ticket_id, command
    assert (scratch / "notes.txt").exists()
