"""docker-compose.yml, on the images that `make image` built."""

import os
import re
import subprocess
import tarfile

import pytest
import yaml

from sandward.bots.config import BotConfig
from sandward.cli.parser import parse
from sandward.client import Client
from tests.support.engine import engine_socket
from tests.support.masters import CHECKOUT, clean_environment


@pytest.fixture
def compose(scratch, needs):
    subprocess.run([CHECKOUT / "scripts/write-env.sh", scratch / "env", scratch / "workspaces"], check=True)
    env = clean_environment(
        POSTGRES_IMAGE="local/postgres:15",
        DOCKER_SOCKET=engine_socket(),
        MASTER_PORT=0,
        ESCALATION_PORT=0,
        GATEWAY_PORT=0,
        BACKUPS=scratch / "backups",
        MODEL_API_KEY="a-models-key",
    )
    program = [needs("docker-compose"), "--env-file", scratch / "env", "-p", "sandward-test"]

    def run(*words, check=True):
        done = subprocess.run(
            [*program, *words], cwd=CHECKOUT, env=env, capture_output=True, text=True, input=""
        )
        assert not (check and done.returncode), done.stderr + run("logs", check=False)
        return done.stdout

    try:
        run("up", "--detach", "--wait")
        yield run
    finally:
        run("exec", "-T", "master", "sandward", "rm", "c", check=False)
        run("down", "--volumes", "--timeout", "1")


@pytest.mark.engine
def test_it_comes_up_and_runs_a_command_in_a_sandbox(compose, scratch):
    folder = scratch / "workspaces/project"
    folder.mkdir()
    os.chown(folder, 4242, 4242)
    token = re.search("API_TOKEN=(.*)", (scratch / "env").read_text())[1]
    master, escalation = (
        compose("port", *each).strip() for each in (("master", "7411"), ("escalation", "7412"))
    )
    assert master.startswith("127.0.0.1:") and escalation.startswith("127.0.0.1:")

    with Client(master, token) as client:
        assert client.create("c", workspace=folder).info.backend == "docker"
    with Client(escalation, token) as client:
        task = client.submit_task("help")
    with Client(compose("port", "gateway", "7480").strip(), token) as client:
        assert client.connect("c").execute("echo relayed").wait().text == "relayed\n"
        assert client.get_task(task.task_id).task_id == task.task_id
    compose("restart", "master")
    compose("up", "--detach", "--wait")
    inside = ("exec", "-T", "master", "sandward")
    assert compose(*inside, "exec", "c", "-c", "touch made ~/kept; id -u") == "4242\n"
    assert (folder / "made").stat().st_uid == 4242
    assert task.task_id in compose(*inside, "task", "list")
    assert token not in compose("logs")

    assert compose("exec", "-T", "escalation", "printenv", "MODEL_API_KEY") == "a-models-key\n"
    scrape = "import sys, urllib.request as r; print(r.urlopen(f'http://{sys.argv[1]}/metrics').read())"
    for target in scraped("sandward"):
        assert "sandward_" in compose("exec", "-T", "master", "python", "-c", scrape, target)
    compose("--profile", "backup", "run", "--rm", "-T", "--no-deps", "backup", "once")
    (backup,) = scratch.glob("backups/2*")
    assert task.task_id in (backup / "database.sql").read_text()
    with tarfile.open(backup / "files.tar") as files:
        assert any(name.endswith("/kept") for name in files.getnames())


def scraped(job):
    jobs = yaml.safe_load((CHECKOUT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    return next(each["static_configs"][0]["targets"] for each in jobs if each["job_name"] == job)


@pytest.mark.engine
def test_the_optional_services_are_off_by_default_and_fit_their_configs(needs, scratch):
    subprocess.run([CHECKOUT / "scripts/write-env.sh", scratch / "env", scratch / "workspaces"], check=True)

    def services(profiles):
        argv = [needs("docker-compose"), "--env-file", scratch / "env", "config"]
        env = clean_environment(COMPOSE_PROFILES=profiles)
        return yaml.safe_load(subprocess.check_output(argv, cwd=CHECKOUT, env=env))["services"]

    every = services("bot,prometheus,backup")
    assert every.keys() - services("").keys() == {"bot", "prometheus", "backup"}
    mounts = [each for service in every.values() for each in service["volumes"] if each.get("read_only")]
    assert all(os.path.exists(each["source"]) for each in mounts if each["type"] == "bind")
    assert {port["host_ip"] for service in every.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }
    assert all(name.startswith("SANDWARD_BOT_") for name in every["bot"]["environment"])
    assert parse(every["bot"]["command"]).platform == "telegram"
    bot = BotConfig(name="bot", **yaml.safe_load((CHECKOUT / "deploy/bot.yaml").read_text()))
    assert scraped("sandward-bot") == [bot.metrics_listen.replace("0.0.0.0", "bot")]


@pytest.mark.engine
def test_it_has_no_default_secret(needs):
    engine_socket()
    argv = [needs("docker-compose"), "--env-file", os.devnull, "config"]
    done = subprocess.run(argv, cwd=CHECKOUT, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode and "run make up" in done.stderr
