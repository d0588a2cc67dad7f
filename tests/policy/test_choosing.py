"""policy explain and policy learn."""

import json

import pytest
import yaml

from master_service.adapter.grpc.policy_message import policy_from_message
from sandward.wire.policy_file import parse_policy, policy_document
from tests.policy.conftest import fill
from tests.support.masters import Master


@pytest.mark.long
def test_each_backend_says_what_it_cannot_enforce(new_master):
    config = {"backends": ["process", "docker"], "docker": {"host": "unix:///nowhere/docker.sock"}}
    master = new_master(config)
    with master.client() as admin, master.client(f"service:{master.token}") as service:
        offered = service.list_backends()
        process, docker = offered.backends
        assert offered.profiles == ["coding", "default"]
        assert (process.available, docker.available) == (True, False) and "nowhere" in docker.problem
        assert "policy.image" not in [each.field for each in process.unenforceable]
        lacking = [each.field for each in docker.unenforceable]
        assert lacking == [
            "policy.network.mode",
            "policy.filesystem.copy_on_write",
            "policy.filesystem.writable_root",
        ]

        answer = admin.explain_policy({"isolation": "container", "network": {"mode": "open"}})
        assert [[each.field for each in one.unenforceable] for one in answer.backends] == [
            ["policy.isolation"],
            ["policy.network.mode"],
        ]
        assert answer.HasField("refusal")
        assert admin.explain_policy({"image": "mine"}).policy.backend == "docker"
        assert service.explain_policy({"image": "mine"}).refusal.field == "policy.image"
        assert service.explain_policy({"profile": "coding"}).policy.filesystem.staged
    assert json.loads(master.cli("policy", "explain", "--json").stdout)["policy"]["backend"] == "process"


def test_explaining_needs_no_master(scratch):
    (scratch / "policy.yaml").write_text("isolation: virtualized")
    done = Master(scratch).cli("policy", "explain", scratch / "policy.yaml")
    assert done.returncode == 1 and b"can't enforce policy.isolation" in done.stdout


def test_the_coding_profile_keeps_what_the_default_one_requires(new_master):
    profiles = {"default": {"commands": {"mode": "strict"}, "filesystem": {"denied": ["/workspace/.env"]}}}
    with new_master({"tenants": {"default": {"profiles": profiles}}}).client() as client:
        document = policy_document(policy := client.explain_policy({"profile": "coding"}).policy)
    assert (document["commands"]["mode"], document["filesystem"]["denied"]) == ("strict", ["/workspace/.env"])
    assert policy_from_message(parse_policy(document)) == policy_from_message(policy)


@pytest.fixture
def host(scratch, needs):
    needs("strace")
    (scratch / "host").mkdir()
    return Master(scratch / "host")


@pytest.mark.long
def test_a_policy_learned_from_a_failing_command_makes_it_pass(host, scratch, web):
    server = web()
    fill(scratch, {"data/one": "1\n", "data/unused": "", "all/a": "", "out/old": "", ".ssh/id_rsa": "key\n"})
    script = f"""
        failed=0; trap failed=1 ERR
        python3 -c 'print(open("{scratch}/data/one").read())'
        cat {scratch}/.ssh/id_rsa
        ls {scratch}/all/
        echo new >> {scratch}/out/new
        curl -fsS http://{server.address}/hello
        test ! -e {scratch}/missing
        exit $failed
    """
    assert host.cli("run", "-c", script).returncode == 1
    learned = host.cli("policy", "learn", "-c", script)
    assert yaml.safe_load(learned.stdout) == {
        "filesystem": {
            "read_only": [f"{scratch}/.ssh/id_rsa", f"{scratch}/all", f"{scratch}/data/one"],
            "read_write": [f"{scratch}/out"],
        },
        "network": {"mode": "allowlist", "allow": [server.address]},
    }, learned.stderr
    assert f"# Look twice: {scratch}/.ssh/id_rsa".encode() in learned.stdout
    assert not server.requests and not (scratch / "out/new").exists()

    (scratch / "policy.yaml").write_bytes(learned.stdout)
    assert host.cli("run", "--policy", scratch / "policy.yaml", "-c", script).returncode == 0
    again = host.cli("policy", "learn", "--policy", scratch / "policy.yaml", "-c", script)
    assert yaml.safe_load(again.stdout) == yaml.safe_load(learned.stdout)


@pytest.mark.long
def test_ordinary_tools_need_nothing_and_a_denied_path_stays_denied(host, scratch):
    fill(scratch, {"w/.env": "", "policy.yaml": "filesystem: {denied: [/workspace/.env]}"})
    script = "git init -q; git status; python3 -c 'import ssl, json'; ls -l; id; perl -e 1; make -v; cat .env"
    done = host.cli(
        "policy", "learn", "--policy", scratch / "policy.yaml", "--workspace", scratch / "w", "-c", script
    )
    assert yaml.safe_load(done.stdout) == {"filesystem": {"denied": ["/workspace/.env"]}}
    assert b"# Not granted: /workspace/.env" in done.stdout


def test_escapes_in_a_json_policy_are_read_as_json_has_them(master, scratch):
    (scratch / "policy.json").write_text(r'{"filesystem": {"denied": ["/workspace/\ud83d\udd11"]}}')
    assert "/workspace/🔑" in master.cli("policy", "explain", scratch / "policy.json").stdout.decode()
    (scratch / "policy.json").write_text(r'{"\ud83d": 1}')
    assert b"is not a known key" in master.cli("policy", "explain", scratch / "policy.json").stderr


def test_a_rule_pasted_with_a_no_break_space_still_matches(master, scratch):
    (scratch / "policy.yaml").write_text('commands: {rules: [{match: "git\xa0status", decision: deny}]}')
    done = master.cli("check", "--policy", scratch / "policy.yaml", input=b'{"command": "git status"}')
    assert yaml.safe_load(done.stdout)["decision"] == "deny"
