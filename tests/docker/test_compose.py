"""docker-compose.yml, on the images that `make image` built."""

import os
import re
import subprocess

import pytest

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


def test_it_has_no_default_secret(needs):
    engine_socket()
    argv = [needs("docker-compose"), "--env-file", os.devnull, "config"]
    done = subprocess.run(argv, cwd=CHECKOUT, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode and "run make up" in done.stderr
