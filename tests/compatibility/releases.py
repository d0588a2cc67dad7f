"""Each release's own code, from the project's history, to run beside today's."""

import functools
import io
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.releases import install
from master_service.domain.paths import BUNDLE
from tests.support.engine import engine
from tests.support.source import PACKAGES

# The oldest first. Add the commit of each release.
RELEASES = ("e6ddfad",)


@dataclass(frozen=True)
class Release:
    commit: str
    folder: Path

    @classmethod
    def unpack(cls, commit, folder):
        install(commit, folder)
        return cls(commit, folder)

    @property
    def python(self):
        return self.folder / ".venv/bin/python"

    @functools.cached_property
    def image(self):
        """Today's default image, with this release's agent in it."""
        context, packages = io.BytesIO(), f"{BUNDLE}/packages"
        recipe = self.folder / "agent.Dockerfile"
        recipe.write_text(
            f"FROM sandward-agent\nRUN rm -r {packages}/agent_service {packages}/sandward\n"
            f"COPY agent_service {packages}/agent_service\nCOPY sandward gen/sandward {packages}/sandward/\n"
        )
        with tarfile.open(fileobj=context, mode="w") as archive:
            for name in (recipe.name, *PACKAGES):
                archive.add(self.folder / name, name)
        context.seek(0)
        tag = f"sandward-agent-{self.commit}"
        engine().images.build(fileobj=context, custom_context=True, dockerfile=recipe.name, tag=tag, rm=True)
        return tag


def serve_with(master, python):
    """Starts the master from another installation. Its commands and its next start are today's."""
    with mock.patch("tests.support.masters.SANDWARD", [python, "-m", "sandward.cli"]):
        return master.start()


def output_of(argv, master):
    """What a program prints, when a user of that master runs it. It must succeed."""
    done = subprocess.run(
        argv, env=master.env, cwd=master.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
