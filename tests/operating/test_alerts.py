"""The alert rules, and that the services export what they and the manual name."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from sandward.client import Client, NotFoundError, UnavailableError
from tests.bots.conftest import RunningBot
from tests.bots.stand_ins import MaxStandIn
from tests.support.masters import CHECKOUT
from tests.support.models import ENVIRONMENT, refusal, scripted_model
from tests.support.processes import eventually

FOLDER, CASES = CHECKOUT / "deploy/prometheus", CHECKOUT / "tests/operating/alert_cases.yml"
RULES = [
    rule for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"] for rule in group["rules"]
]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def scrape(address):
    with urllib.request.urlopen(f"http://{address}/metrics") as answer:
        return [
            each
            for family in text_string_to_metric_families(answer.read().decode())
            for each in family.samples
        ]


def values(samples, name, **labels):
    return [each.value for each in samples if each.name == name and each.labels.items() >= labels.items()]


def test_promtool_takes_the_rules_and_each_fires_when_it_should(needs):
    subprocess.run([needs("promtool"), "check", "config", FOLDER / "prometheus.yml"], check=True)
    subprocess.run([needs("promtool"), "test", "rules", CASES], check=True)
    names = {rule["alert"] for rule in RULES}
    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == names
    assert set(re.findall(r"`(Sandward\w+)`", (CHECKOUT / "docs/telemetry.md").read_text())) == names


@contextlib.contextmanager
def gateway_alone(master, metrics_address):
    """On the master's own config, whose metrics_listen is taken."""
    argv = master.command("gateway", "--config", master.folder / "config.yaml", "--e2b", "127.0.0.1:0")
    env = master.env | {"SANDWARD_GATEWAY_METRICS_LISTEN": metrics_address}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as gateway:
        try:
            yield [gateway.stdout.readline().split()[-1] for _ in range(2)]
        finally:
            gateway.terminate()


@pytest.mark.long
def test_every_metric_and_label_that_a_rule_or_the_manual_names_is_exported(new_master, scratch):
    addresses = [free_address() for _ in ("master", "gateway", "bot")]
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(scripted_model())
        model.script += ["Hello.", refusal(429, "Pay.", "insufficient_quota")]
        config = {
            "metrics_listen": addresses[0],
            "ticket_ttl": 1,
            "escalation": {"agents": {"a": model.agent()}, "chains": {"default": ["a"]}},
            # An engine that isn't there, for a backend's errors.
            "backends": ["process", "docker"],
            "docker": {"host": f"unix://{scratch}/none.sock"},
        }
        master = new_master(config, gated=True, env=ENVIRONMENT)
        url, e2b_url = stack.enter_context(gateway_alone(master, addresses[1]))
        master.gateway, master.tenants = url.removeprefix("http://"), iter(["default"])
        client = stack.enter_context(Client(master.gateway, master.token, reconnect_timeout=0))
        for _ in range(2):
            client.wait_for_task(client.submit_task("job", chat_id="c").task_id, until_human=True)
        assert client.connect("c").execute("pkill x").wait().outcome == "refused"
        with pytest.raises(UnavailableError):
            client.create("d", policy={"backend": "docker"})
        with pytest.raises(NotFoundError):
            client.get("none")
        for path in (f"{url}/api/v1/sandboxes", f"{url}/{os.getpid()}", f"{e2b_url}/sandboxes/private"):
            with pytest.raises(urllib.error.HTTPError):
                urllib.request.urlopen(path)
        bot = RunningBot(stack.enter_context(contextlib.closing(MaxStandIn())), master, scratch)
        stack.callback(bot.client.close)
        bot.start(metrics_listen=addresses[2])
        stack.callback(bot.kill)
        eventually(lambda: values(scrape(addresses[2]), "sandward_bot_messages_total"))
        eventually(lambda: values(scrape(addresses[0]), "sandward_ticket_decision_duration_seconds_count"))
        samples = scrape(addresses[0])
        master.kill(signal.SIGTERM)
        shutil.rmtree(master.home / "docker")  # Or the teardown would look for its containers.
        with pytest.raises(UnavailableError):
            client.get("c")
        eventually(lambda: values(scrape(addresses[2]), "sandward_bot_errors_total"))
        samples += scrape(addresses[1]) + scrape(addresses[2])

    for rule in RULES:
        selectors = re.findall(r"\b((?:sandward|gen_ai)_\w+)(?:\{(.*?)\})?", rule["expr"], re.DOTALL)
        assert selectors or rule["expr"].startswith("up{")
        used = {*re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", rule["expr"])))}
        for name, matchers in selectors:
            wanted = re.findall(r'(\w+)(=|=~)"(.*?)"', matchers)
            found = [
                each.labels
                for each in samples
                if each.name == name
                and all(re.fullmatch(it, each.labels.get(key, "")) for key, _, it in wanted)
            ]
            labels = used | set(re.findall(r'(\w+)[=!~]+"', matchers))
            assert any(labels <= each.keys() for each in found), (rule["alert"], name)

    manual = (CHECKOUT / "docs/telemetry.md").read_text()
    listed = {
        each.replace(".", "_")
        for each in re.findall(r"^\| `((?:sandward|gen_ai)\.\S+)`", manual, re.MULTILINE)
    }
    exported = {re.sub("(_seconds)?(_total|_count|_sum|_bucket)?$", "", each.name) for each in samples}
    assert {each for each in exported if each.startswith(("sandward", "gen_ai"))} == listed

    requests = {
        (each.labels["protocol"], each.labels["operation"], each.labels["code"])
        for each in samples
        if each.name == "sandward_gateway_request_duration_seconds_count"
    }
    assert requests >= {
        ("grpc", "SubmitTask", "OK"),
        ("grpc", "GetSandbox", "NOT_FOUND"),
        ("grpc", "GetSandbox", "UNAVAILABLE"),
        ("http", "ListSandboxes", "UNAUTHENTICATED"),
        ("http", "unknown", "NOT_FOUND"),
        ("e2b", "GET /sandboxes/*", "UNAUTHENTICATED"),
    }
    assert values(samples, "sandward_gateway_requests_active", protocol="http") == [0]
    assert values(samples, "gen_ai_client_token_usage_sum", gen_ai_token_type="input", agent="a") == [7]
