import os

import pytest
from google.protobuf import json_format

from master_service.adapter.grpc.policy_message import policy_from_message, policy_to_message
from master_service.domain.policy import DEFAULTS
from sandward.wire.errors import Reason, Refusal
from sandward.wire.policy_file import parse_policy, read_policy

CLEAN = """\
isolation: container
filesystem: {read_only: [/data/ref], read_write: [], staged: false}
network: {mode: allowlist, allow: ["api.example.com:443"]}
limits: {memory: 1536MiB, cpus: 1, processes: 256}
"""
PROFILE = {
    "isolation": "container",
    "image": "agent:1",
    "filesystem": {
        "read_only": ["/data", "/out/frozen", "/workspace/.git"],
        "read_write": ["/out"],
        "denied": ["/data/secret"],
        "staged": True,
    },
    "network": {"mode": "allowlist", "allow": ["*.example.com:443"]},
    "limits": {"memory": "1G"},
    "tools": ["read"],
    "commands": {"rules": [{"match": "git push", "decision": "ask"}]},
}


def domain(document):
    return policy_from_message(parse_policy(document)).checked()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "policy").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_policy(tmp_path / "policy")

    return read


def test_unset_and_empty_differ(read):
    policy = policy_from_message(read(CLEAN))
    assert (policy.read_write, policy.denied, policy.staged, policy.memory) == ((), None, False, 1536 * 2**20)
    assert policy_to_message(policy) == read(CLEAN)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("container", "Container").replace("allowlist", "ALLOWLIST").replace("false", "'False'"),
        CLEAN.replace("1536MiB", "1.5GiB"),
        CLEAN.replace("1536MiB", "1536 m"),
        CLEAN + "image:\n",
    ],
)
def test_files_as_people_save_them(read, saved):
    assert read(saved) == read(CLEAN)


def test_a_tilde_in_a_path_is_the_readers_home(read, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    policy = read(
        "filesystem: {read_only: [~/sdk, /a/~], denied: {values: ['~']}}\nentrypoint: {argv: [~/run]}"
    )
    assert policy.filesystem.read_only.values == ["/home/someone/sdk", "/a/~"]
    assert (policy.filesystem.denied.values, policy.entrypoint.argv) == (["/home/someone"], ["~/run"])


def test_proto_json_reads_back(read):
    assert read(json_format.MessageToJson(read(CLEAN)).replace("  ", "\t")) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "naming"),
    [
        ("netwrok: {}", "policy.netwrok: is not a known key; did you mean network?"),
        ("network: {mode: closed}", "policy.network.mode: must be one of none, allowlist, open"),
        ("network: none", "policy.network: must hold keys"),
        ("filesystem: {denied: /a}", "policy.filesystem.denied: must be a list"),
        ("filesystem: {denied: [1]}", "policy.filesystem.denied[0]: must be text"),
        ("filesystem: {denied: [/a]}\nfilesystem: {}", "'filesystem' is given twice"),
        ("limits: {memory: lots}", "policy.limits.memory: must be a size"),
        ("limits: {processes: 1.5}", "policy.limits.processes: must be a whole number"),
        ("limits: {cpus: .nan}", "policy.limits.cpus"),
        ("\n", "is empty"),
        ("network:\n\tmode: none", "line 2: found character '\\t'"),
        ("- a", "must hold keys"),
        ("a: [", "line 1"),
        pytest.param("[" * 5000, "nested more than", id="deep"),
        pytest.param("#" * 2**21, "is larger than", id="large"),
    ],
)
def test_malformed_files_name_the_cause(read, content, naming):
    with pytest.raises(Refusal) as caught:
        read(content)
    assert caught.value.reason == Reason.INVALID_POLICY and naming in str(caught.value)


def narrow(document):
    profile = domain(PROFILE).inheriting(DEFAULTS)
    domain(document).inheriting(profile).check_narrows(profile, os.path.normpath)


@pytest.mark.parametrize(
    "document",
    [
        {},
        {"isolation": "virtualized"},
        {"tools": [], "commands": {"mode": "strict", "rules": [{"match": "git push", "decision": "deny"}]}},
        {"filesystem": {"read_write": [], "read_only": ["/data/part", "/out", "/workspace"]}},
        {"filesystem": {"read_write": ["/out/mine"], "denied": ["/data", "/workspace/.env"]}},
        {"network": {"mode": "none"}},
        {"network": {"allow": ["API.example.com:443", "*.eu.example.com:443"]}},
        {"limits": {"memory": "512M", "cpus": 2}},
    ],
)
def test_narrowing_is_allowed(document):
    assert narrow(document) is None


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"isolation": "process"}, "isolation"),
        ({"image": "other:1"}, "image"),
        ({"tools": ["shell"]}, "tools"),
        ({"commands": {"mode": "unchecked"}}, "commands.mode"),
        ({"commands": {"rules": []}}, "commands.rules"),
        ({"commands": {"rules": [{"match": "rm", "decision": "allow"}]}}, "commands.rules"),
        ({"filesystem": {"read_only": ["/database"]}}, "filesystem.read_only"),
        ({"filesystem": {"read_only": ["/data", "/workspace/.git"]}}, "filesystem.read_only"),
        ({"filesystem": {"read_only": ["/data", "/out/frozen"]}}, "filesystem.read_only"),
        ({"filesystem": {"read_write": ["/data/part"]}}, "filesystem.read_write"),
        ({"filesystem": {"read_write": ["/out/frozen/part"]}}, "filesystem.read_write"),
        ({"filesystem": {"denied": []}}, "filesystem.denied"),
        ({"filesystem": {"staged": False}}, "filesystem.staged"),
        ({"network": {"mode": "open"}}, "network.mode"),
        ({"network": {"allow": ["badexample.com:443"]}}, "network.allow"),
        ({"network": {"allow": ["api.example.com:80"]}}, "network.allow"),
        ({"limits": {"memory": "2G"}}, "limits.memory"),
    ],
)
def test_widening_is_refused_by_field(document, field):
    with pytest.raises(Refusal) as caught:
        narrow(document)
    assert (caught.value.reason, caught.value.metadata) == (
        Reason.POLICY_TOO_WIDE,
        {"field": f"policy.{field}"},
    )
