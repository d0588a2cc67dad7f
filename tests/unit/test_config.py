import pytest

from master_service.adapter.settings.config import load_config
from sandward.wire.errors import Refusal


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text.replace("HERE", str(tmp_path)))
        return load_config(tmp_path / "config.yaml")

    return load


def test_variables_override_the_file_which_overrides_defaults(load, monkeypatch):
    monkeypatch.setenv("SANDWARD_LEASES__MAX_TTL", "2H")
    monkeypatch.setenv("SANDWARD_LISTEN", "127.0.0.1:1, [::1]:2")
    config = load("\ufeffleases: {default_ttl: 5m, max_ttl: 60}\r\nagent:\r\ntenants:\r\n  acme:\r\n")
    assert config.leases.model_dump() == {"default_ttl": 300, "max_ttl": 7200, "max_lifetime": 7 * 86400}
    assert config.listen == ["127.0.0.1:1", "[::1]:2"]
    assert list(config.domain_tenants()) == ["default", "acme"]


def test_a_public_address_needs_tls_or_an_explicit_setting(load):
    with pytest.raises(Refusal, match="allow_plaintext"):
        load("listen: ['0.0.0.0:7411']")
    assert load("listen: ['0.0.0.0:7411']\nallow_plaintext: true").listen == ["0.0.0.0:7411"]


@pytest.mark.parametrize(
    ("text", "naming"),
    [
        ("lisen: []", "lisen: is not a known key"),
        ("_env_file: x", "_env_file: is not a known key"),
        ("api_token: secret", "api_token: is not a known key"),
        ("leases: {ttl: 1}", "leases.ttl: is not a known key"),
        ("leases: {default_ttl: soon}", "leases.default_ttl: must be a number of seconds"),
        ("listen: [7411]", "listen.0"),
        ("leases: 5m", "leases: must hold keys and their values"),
        ("escalation: {agents: {a: {address: 'http://a:1'}}}", "escalation.agents.a.address: is a URL"),
        ("escalation: {agents: {a: {kind: model, base_url: 'a:1/v1'}}}", "a.base_url: must begin with http"),
        ("escalation: {agents: {a: {address: 'a:1'}}}", "escalation: agents do nothing"),
        (
            "escalation: {agents: {a: {kind: command, argv: [x], lease: true}}}",
            "lease is for an agent of kind grpc",
        ),
        (
            "tenants: {a: {escalation: {agents: {x: {address: 'a:1'}}, chains: {c: [x]}}}, "
            "b: {escalation: {chains: {c: [x]}}}}",
            "tenants.b.escalation: chains.c: there is no agent 'x'",
        ),
        ("deps_dir: /no/such", "deps_dir: /no/such does not exist"),
        (
            "tenants: {a: {profiles: {p: {network: {mod: open}}}}}",
            "tenants.a.profiles.p: network.mod: is not",
        ),
        ("tenants: {a: {workspace_roots: [HERE]}, b: {workspace_roots: [HERE/..]}}", "overlap"),
    ],
)
def test_mistakes_are_named(load, text, naming):
    with pytest.raises(Refusal) as caught:
        load(text)
    assert naming in str(caught.value) and "secret" not in str(caught.value).partition(": ")[2]
