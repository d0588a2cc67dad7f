"""`make test-install`: Sandward as a user gets it, with no network and no checkout in sight."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import scratch_folder
from tests.support.guides import GUIDES, reading
from tests.support.manual import blocks
from tests.support.masters import CHECKOUT, Master, as_ordinary_user, clean_environment, hiding
from tests.support.source import PACKAGES


class Installed(Master):
    def command(self, *words):
        return self.as_user(self.folder / "venv/bin/sandward", *words)

    def as_user(self, *argv):
        argv = list(map(str, argv))
        return as_ordinary_user(argv, with_checkout=False) if self.ordinary_user else hiding([CHECKOUT], argv)

    def run(self, *argv):
        done = subprocess.run(
            self.as_user(*argv), env=self.env, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pip_install(self, wanted):
        self.run("venv/bin/pip", "install", "--quiet", "--no-index", "--find-links", "dist", wanted)


def install(folder, source, *, ordinary_user):
    shutil.copytree(CHECKOUT / "dist", folder / "dist")
    shutil.copytree(CHECKOUT / "examples/textstats", folder / "project")
    wanted = "sandward"
    if source == "git":
        next(folder.glob("dist/sandward-*.whl")).unlink()
        for part in PACKAGES:
            shutil.copytree(CHECKOUT / part, folder / "git" / part)
        for part in ("pyproject.toml", "README.md", ".gitignore"):
            shutil.copy(CHECKOUT / part, folder / "git")
        script = (
            "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm all"
        )
        subprocess.run(script, shell=True, cwd=folder / "git", check=True, env=clean_environment(HOME=folder))
        wanted = f"git+file://{folder}/git"
    site = Installed(folder, ordinary_user=ordinary_user, env={"HOME": folder}, gated=True)
    site.run(os.path.realpath(sys.executable), "-m", "venv", "venv")
    site.pip_install(wanted)
    return site


def follow_the_guides(site):
    site.pip_install("sandward[model,telegram]")
    for follow in GUIDES:
        (home := site.folder / follow.__name__).mkdir()
        with reading(site.give(home), site.folder / "venv/bin", site.as_user) as reader:
            follow(reader)


@pytest.mark.parametrize("ordinary_user", [False, True], ids=["root", "ordinary"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_the_main_job_and_the_guides_from_outside_the_checkout(scratch, source, ordinary_user):
    site = install(scratch, source, ordinary_user=ordinary_user)
    sandward = scratch / "venv/bin/sandward"
    site.run(sandward, "doctor")
    site.run(sandward, "run", "--workspace", "project", "--", "python3", "-m", "unittest")
    site.with_gateway = True
    try:
        site.start()
        assert site.run("venv/bin/python", "-c", *blocks("README.md", "python")) == "42\n"
        site.run(sandward, "create", "c", "--workspace", "project")
        with site.spawn("exec", "c", "--", "rm", "textstats.py") as held:
            ticket = re.search(rb"ticket (\w+)", held.stderr.readline())[1].decode()
            site.run(sandward, "tickets", "approve", ticket)
        assert held.returncode == 0 and not (scratch / "project/textstats.py").exists()
        site.run(sandward, "task", "resolve", site.run(sandward, "task", "submit", "help").strip(), "done")
        assert '"openapi"' in site.run("curl", "-fsS", "--noproxy", "*", f"{site.url}/api/v1/openapi.json")
        assert "inbox" in site.run("curl", "-fsS", "--noproxy", "*", f"{site.url}/console/views/inbox.js")
    finally:
        site.close()
    if ordinary_user:  # As the guides' reader would be.
        follow_the_guides(site)


@pytest.fixture(scope="module")
def bare():
    with scratch_folder() as folder:
        yield install(folder, "wheel", ordinary_user=False)


def test_a_missing_extra_names_the_command_that_installs_it(bare):
    agent = {"kind": "model", "base_url": "http://127.0.0.1:1", "model": "m"}
    model = json.dumps({"agents": {"m": agent}, "chains": {"default": ["m"]}})
    uses = {
        "console": (["console"], {}),
        "mcp": (["mcp"], {}),
        **{name: (["bot", name], {}) for name in ("matrix", "max", "telegram")},
        "postgres": (["serve"], {"SANDWARD_DATABASE_URL": "postgresql://127.0.0.1:1/none"}),
        "kubernetes": (["serve"], {"SANDWARD_BACKENDS": "kubernetes"}),
        "s3": (["serve"], {"SANDWARD_STORAGE__REMOTE": "s3://bucket"}),
        "model": (["serve"], {"SANDWARD_ESCALATION": model}),
    }
    for extra, (words, settings) in uses.items():
        done = bare.cli(*words, env=bare.env | settings, text=True)
        assert done.returncode == 1 and done.stderr.endswith(f'pip install "sandward[{extra}]"\n'), (
            done.stderr
        )

    bare.pip_install("sandward[postgres]")
    assert "Connection refused" in bare.cli("serve", env=bare.env | uses["postgres"][1], text=True).stderr
