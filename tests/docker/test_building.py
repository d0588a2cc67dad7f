"""The Dockerfile under each of Docker's builders."""

import os
import shutil
import subprocess

import pytest

from tests.support.engine import engine_address
from tests.support.masters import CHECKOUT

# Debian's own client has BuildKit built in. A newer one needs the buildx plugin.
DOCKER = shutil.which("docker", path="/usr/bin") or "docker"


@pytest.mark.parametrize("buildkit", ["0", "1"])
@pytest.mark.parametrize("wheels", [[], ["some.whl"]])
@pytest.mark.engine
def test_it_builds_with_and_without_wheels(scratch, buildkit, wheels):
    (scratch / "deploy").mkdir()
    for name in (
        ".dockerignore",
        "pyproject.toml",
        "requirements.txt",
        "deploy/requirements.py",
        "deploy/Dockerfile",
    ):
        shutil.copy(CHECKOUT / name, scratch / name)
    for name in wheels:
        (scratch / "build/wheels").mkdir(parents=True)
        (scratch / "build/wheels" / name).touch()
    env = os.environ | {"DOCKER_HOST": engine_address(), "DOCKER_BUILDKIT": buildkit}
    stage = ["--build-arg", "BASE_IMAGE=local/bare:1", "--target", "requirements"]
    build = [DOCKER, "build", "--quiet", "-f", "deploy/Dockerfile", *stage, "."]
    image = subprocess.check_output(build, cwd=scratch, env=env, text=True).strip()
    listing = subprocess.check_output(
        [DOCKER, "run", "--rm", "--network=none", image, "/bin/ls"], env=env, text=True
    )
    assert listing.split() == ["pyproject.toml", "requirements.py", "requirements.txt", *wheels]
