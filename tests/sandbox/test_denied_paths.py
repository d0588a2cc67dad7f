"""git and tar pass over what a policy denies, and the owner's repository stays as it was."""

import subprocess

import pytest

from tests.support.calls import fails, read_until, sh

pytestmark = [pytest.mark.backends(), pytest.mark.on_host]

DENIED = [".env", "keys", "src/a 1%s.pem", "skipped", "src/local \\key", "private"]


class Repository:
    def __init__(self, folder):
        self.folder = folder
        tracked = (".env", "keys/one", "keys/deep/two", "src/a 1%s.pem", "skipped", "src/code")
        self.write(tracked)
        self.git("init", "-qb", "main")
        self.git("config", "user.name", "Owner")
        self.git("config", "user.email", "owner@example.com")
        self.git("add", "-A")
        self.git("commit", "-qm", "first")
        self.git("update-index", "--skip-worktree", "skipped")
        self.write(("src/local \\key", "private/token"))
        self.settings = self.lasting_settings()

    def write(self, names):
        for name in names:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text("as it was\n")

    def git(self, *words):
        return subprocess.check_output(["git", "-C", self.folder, *words], text=True)

    def lasting_settings(self):
        marked = [line for line in self.git("ls-files", "-v").splitlines() if line[0] != "H"]
        files = [
            *self.folder.glob(".git/info/*"),
            *self.folder.glob(".git/*.lock"),
            self.folder / ".git/config",
        ]
        return marked, {each: each.read_text() for each in files}


@pytest.fixture
def owners(scratch):
    repository = Repository(scratch)
    yield repository
    assert repository.lasting_settings() == repository.settings
    assert repository.git("diff", "main", "--", *DENIED) == ""


@pytest.fixture
def inside(client, chat, owners):
    def create(by=client, **filesystem):
        denied = [f"/workspace/{each}" for each in DENIED]
        return by.create(
            chat, workspace=owners.folder, policy={"filesystem": {"denied": denied, **filesystem}}
        )

    yield create
    client.delete(chat, allow_missing=True)


@pytest.mark.backends("process", "docker")  # The tests' gVisor fails GNU's stat calls.
def test_tar_passes_over_them(inside):
    listed = sh(inside(), "tar -cf /tmp/all.tar --exclude .git . && tar -tf /tmp/all.tar")
    assert sorted(listed.split()) == ["./", "./keys/", "./private/", "./src/", "./src/code"]


def test_git_neither_adds_them_nor_takes_them_for_changed(inside, owners):
    sandbox = inside()
    assert (
        sh(sandbox, "git status --porcelain; git diff HEAD; git describe --always --dirty=! | tr -dc !") == ""
    )
    sh(sandbox, "echo 1 > new; cd src; echo 1 > code; git add -A; git -C / -C workspace commit -qm second")
    sh(
        sandbox,
        "echo 2 > new; git -c alias.save='commit -qam third' save; echo 3 > new",
    )
    assert sh(sandbox, ["git", "status", "--porcelain"]) == " M new\n"
    assert fails(sandbox, "git diff --quiet")
    assert owners.git("log", "--format=", "--name-only", "-2").split() == ["new", "new", "src/code"]
    assert owners.git("status", "--porcelain") == ' M new\n?? private/\n?? "src/local \\\\key"\n'


def test_stashing_resetting_cleaning_and_rebasing_work(inside):
    sandbox = inside()
    sh(sandbox, "echo 1 | tee new src/code; git stash -u && test ! -e new && git stash pop")
    assert sh(sandbox, "git status --porcelain") == " M src/code\n?? new\n"
    assert sh(sandbox, "git reset -q --hard && git clean -fdx && git checkout -q .") == "Removing new\n"
    steps = (
        "git switch -qc side; touch a; git add .; git commit -qm a; git switch -q main; touch b; git add ."
    )
    sh(sandbox, f"set -e; {steps}; git commit -qm b; git rebase -q side; test -e a")
    assert sh(sandbox, "git status --porcelain; find /tmp -mindepth 1 ! -name .npmrc") == ""


def test_the_users_own_ignores_and_other_repositories_are_untouched(inside):
    sandbox = inside()
    sh(sandbox, "mkdir -p ~/.config/git; printf '*.log' > ~/.config/git/ignore; touch a.log")
    assert sh(sandbox, "git status --porcelain") == ""
    script = "git clone -q . /tmp/other; cd /tmp/other; echo 1 > .env; git status --porcelain"
    assert sh(sandbox, script) == " M .env\n"


def test_a_git_that_is_killed_or_overtaken_spoils_nothing(inside, owners):
    sandbox = inside()
    waiting = "exec git -c 'alias.slow=!git add one; echo added; read -r line' slow"
    sh(sandbox, "touch one two")
    killed = sandbox.execute(waiting, keep_stdin_open=True)
    read_until(killed, "added")
    killed.kill()
    overtaken = sandbox.execute(waiting, keep_stdin_open=True)
    read_until(overtaken, "added")
    owners.git("add", "two")
    overtaken.write(b"\n")
    assert overtaken.wait().exit_code == 128
    assert owners.git("diff", "--cached", "--name-only") == "two\n"


@pytest.mark.backends("process", "docker")
@pytest.mark.parametrize("filesystem", [{"read_only": ["/workspace/.git"]}, {"staged": True}])
def test_the_status_is_right_where_the_owners_index_cannot_be_written(inside, filesystem):
    assert sh(inside(**filesystem), "echo 1 > src/code; git status --porcelain") == " M src/code\n"


@pytest.mark.backends("process")
def test_the_gate_judges_git_as_ever(inside, shared_master, backend, chat):
    with shared_master(backend, gated=True).client() as gated:
        sandbox = inside(gated)
        assert sandbox.run("git status", yield_after=20).action.verdict.finding.rule.startswith("git")
        assert sandbox.run("git reset --hard").action.ticket_id
        gated.delete(chat)


def test_git_is_the_systems_own_when_nothing_in_the_workspace_is_denied(client, chat):
    with client.create(chat, policy={"filesystem": {"denied": ["/workspace/missing"]}}) as sandbox:
        assert sh(sandbox, "command -v git") == "/usr/bin/git\n"
