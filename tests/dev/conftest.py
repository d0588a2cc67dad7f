import subprocess

import pytest

from tests.support.masters import Master, as_ordinary_user

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin"


class Developer:
    """An ordinary user with a home folder, and a project in it. The gate is on."""

    def __init__(self, folder):
        self.home = folder / "user"
        self.project = self.home / "src/project"
        self.project.mkdir(parents=True)
        self.master = Master(folder, ordinary_user=True, gated=True)
        self.env = {"HOME": str(self.home), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        self.env |= {"SANDWARD_HOME": str(self.master.home)}

    def write(self, files, below=None):
        """One that starts with #! is made executable, and `-> TARGET` is a link."""
        for name, text in files.items():
            (path := (below or self.home) / name).parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("-> "):
                path.symlink_to(text.removeprefix("-> "))
            else:
                path.write_text(text)
                path.chmod(0o755 if text.startswith("#!") else 0o644)

    def put_on_path(self, *folders):
        self.env["PATH"] = ":".join([*(str(self.home / each) for each in folders), self.env["PATH"]])

    def outside(self, script, cwd=None):
        self.master.give(self.master.folder)
        argv = as_ordinary_user(["bash", "-ec", script])
        return _output(subprocess.run(argv, env=self.env, cwd=cwd or self.project, capture_output=True))

    def cli(self, *words, cwd=None):
        self.master.give(self.master.folder)
        return self.master.cli(*words, env=self.env, cwd=cwd or self.project)

    def inside(self, script, *options, cwd=None):
        return _output(self.cli("run", "--dev", *options, "-c", f"set -e; {script}", cwd=cwd))


def _output(done):
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-4000:]
    return done.stdout.decode()


@pytest.fixture
def user(scratch):
    return Developer(scratch)
