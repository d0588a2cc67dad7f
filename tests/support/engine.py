"""The private Docker engine that tests/hosts/with-docker.sh starts. Tests never use any other."""

import functools
import os
from pathlib import Path

import docker
import pytest

BACKENDS = ("process", "docker", "gvisor")


def engine_address():
    if not os.environ.get("DOCKER_NETNS"):
        pytest.skip("it needs the tests' own Docker engine: run `make test-all`")
    return os.environ["DOCKER_HOST"]


def engine_socket():
    return Path(engine_address().removeprefix("unix://"))


@functools.cache
def engine():
    return docker.DockerClient(engine_address())


def containers_of(home):
    installations = [each.name for each in home.glob("docker/*")]
    return [
        container
        for each in installations
        for container in engine().containers.list(
            all=True, sparse=True, filters={"label": f"sandward.installation={each}"}
        )
    ]
