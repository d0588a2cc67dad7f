"""`run --staged` never loses work."""

import os
import pty
import re

import pytest

from tests.policy.conftest import fill
from tests.support.masters import Master
from tests.support.repositories import committed, git

EDIT = "echo new > made.txt; echo more >> a"


@pytest.fixture
def project(scratch):
    return committed(fill(scratch / "project", {"a": "one\n"}))


@pytest.fixture
def run(scratch, project):
    return lambda *words: Master(scratch).cli("run", "--workspace", project, *words)


@pytest.mark.long
def test_with_no_terminal_it_saves_a_patch_and_commits_and_says_where(run, project):
    done = run("--staged", "-c", f"git commit -q --allow-empty -m kept; {EDIT}; exit 3")
    assert done.returncode == 3 and not git(project, "status", "--short")
    for words in re.findall(r": git (.*)", done.stderr.decode()):
        git(project, *words.split())
    assert git(project, "status", "--short") == " M a\n?? made.txt\n"
    assert git(project, "log", "--format=%s", "NEW_BRANCH") == "kept\nfirst\n"


@pytest.mark.long
def test_it_takes_apply_or_patch(run, project, scratch):
    assert run("--staged", "--patch", scratch / "out.patch", "-c", EDIT).returncode == 0
    git(project, "apply", "--check", scratch / "out.patch")
    unwritable = run("--staged", "--patch", scratch / "no/such.patch", "-c", EDIT)
    assert unwritable.returncode == 125 and b"saved as a patch" in unwritable.stderr
    assert run("--staged", "--apply", "-c", f"git switch -qc work; {EDIT}").returncode == 0
    assert git(project, "status", "-sb") == "## main\n M a\n?? made.txt\n"
    assert run("--staged", "--", "true").stderr == b""


@pytest.mark.long
def test_a_conflict_is_saved_as_a_patch(scratch, project):
    words = ("run", "--workspace", project, "--apply", "-c", f"{EDIT}; echo ready; read")
    with Master(scratch).spawn(*words, stdin=-1) as process:
        process.stdout.readline()
        (project / "a").write_text("the owner's\n")
        _, said = process.communicate(b"\n")
    assert process.returncode == 125 and b"not applied" in said and b"saved as a patch" in said


@pytest.mark.parametrize("answer", [b"y\n", b"\n"])
@pytest.mark.long
def test_on_a_terminal_it_shows_them_and_asks(scratch, project, answer):
    keys, terminal = pty.openpty()
    words = ("run", "--workspace", project, "--staged", "-c", EDIT)
    with Master(scratch).spawn(*words, stdin=terminal, stderr=terminal) as process:
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(keys, 4096)
        os.write(keys, answer)
        assert process.wait(timeout=60) == 0 and b"+more" in shown
    applied = answer == b"y\n"
    assert ((project / "made.txt").exists(), any(scratch.glob("home/patches/*"))) == (applied, not applied)
    os.close(keys)
    os.close(terminal)


def test_a_staged_profile_says_what_it_discarded(run, project):
    done = run("--profile", "coding", "-c", "echo new > made.txt")
    assert done.returncode == 0 and b"discarded: A made.txt" in done.stderr and b"--apply" in done.stderr
    assert not (project / "made.txt").exists()


def test_an_interrupted_run_saves_its_work_and_applies_none(scratch, project):
    words = ("run", "--workspace", project, "--apply", "-c", f"{EDIT}; echo ready; sleep 300")
    with Master(scratch).spawn(*words) as process:
        process.stdout.readline()
        process.terminate()
        assert b"saved as a patch" in process.stderr.read() and process.wait() == 143
    assert not (project / "made.txt").exists()


@pytest.mark.long
def test_commits_in_a_linked_worktree_are_saved(scratch, project):
    git(project, "worktree", "add", "-q", linked := scratch / "linked")
    master = Master(scratch)
    env = master.env | {"PATH": "/usr/bin:/bin", "HOME": str(scratch / "nobody")}
    done = master.cli(
        "run", "--dev", "--", "git", "commit", "--allow-empty", "-m", "kept", cwd=linked, env=env
    )
    [words] = re.findall(r": git (.*)", done.stderr.decode())
    git(project, *words.split())
    assert git(project, "log", "--format=%s", "NEW_BRANCH") == "kept\nfirst\n"
