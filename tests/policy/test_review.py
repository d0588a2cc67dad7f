"""Staged changes as git would see them, and what else `changes` can do."""

import os
import shutil

import pytest

from sandward.client import AlreadyExistsError, FailedPreconditionError, InvalidArgumentError, NotFoundError
from tests.policy.conftest import STAGED, fill, snapshot
from tests.policy.test_staging import listed
from tests.support.calls import fails, refused, sh, workload
from tests.support.repositories import committed, git

GIT = {"filesystem": {"staged": True, "review": "git"}}
LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def repository(scratch):
    files = {
        "a": LINES,
        "old/b": "b\n",
        "old/deep/c": "c\n",
        ".gitignore": "*.log\nbuild/\n",
        "run": "#!/bin/sh\n",
    }
    return committed(fill(scratch / "repository", files))


@pytest.fixture
def sandbox(client, chat, repository):
    with client.create(chat, workspace=repository, policy=GIT) as created:
        yield created


def applied(client, chat, *paths, **options):
    held = client.approve(client.apply_changes(chat, *paths, **options).ticket_id).changes
    assert held.applied, held.problem
    return held


@pytest.mark.backends("process", "docker")
@pytest.mark.parametrize("ordinary_user", [False, True])
def test_the_owners_branch_and_index_stay_and_commits_come_as_a_branch(
    shared_master, backend, ordinary_user, chat, repository
):
    master = shared_master(backend, ordinary_user=ordinary_user)
    with (
        master.client() as client,
        client.create(chat, workspace=master.give(repository), policy=GIT) as sandbox,
    ):
        sh(
            sandbox,
            "git switch -qc work; echo more >> a; git commit -qam edit; git mv old new; git commit -qm move",
        )
        (repository / "run").touch()
        git(repository, "status")
        master.give(repository)
        found = client.list_changes(chat, "a", ".git")
        assert [each.path for each in found] == ["a"] and found.refs_changed

        held = applied(client, chat, branch="agent/work")
        assert [each.subject for each in held.commits] == ["move", "edit"] and held.commits[
            0
        ].author == "tester"
        assert "+more" in next(each.diff for each in held.changes if each.path == "a")
        assert git(repository, "rev-parse", "agent/work") == sh(sandbox, "git rev-parse HEAD")
        assert git(repository, "status", "-sb") == "## main\n" and not git(repository, "fsck", "--strict")
        assert {each.lstat().st_uid for each in repository.glob(".git/*/**/*")} == {repository.stat().st_uid}
        applied(client, chat, "a")
        assert git(repository, "status", "-sb") == "## main\n M a\n"


def test_what_git_ignores_is_counted_and_no_tracked_file_can_be_hidden(
    master, client, chat, sandbox, repository
):
    sh(
        sandbox,
        "mkdir -p build/x env/lib empty; touch build/x/{1..5} old/out.log env/lib/m",
    )
    sh(sandbox, "printf 'a\\nold/\\n' >> .gitignore; echo '*' > env/.gitignore")
    sh(sandbox, "git rm -q --cached a; echo hidden | tee -a a old/b; rm old/deep/c")
    expected = {".gitignore": "M", "a": "M", "old/b": "M", "old/deep/c": "D"}
    assert listed(client, chat) == expected
    done = master.cli("changes", chat, "--stat")
    assert done.stderr.count(b"\n") == 1 and b"8 files that git ignores" in done.stderr
    assert b"A build/x/1" in master.cli("changes", chat, "--stat", "--ignored").stdout
    applied(client, chat)
    assert not any((repository / name).exists() for name in ("build", "env", "empty", "old/out.log"))
    applied(client, chat, "build", include_ignored=True)
    assert len(os.listdir(repository / "build/x")) == 5


def test_a_deleted_folder_keeps_the_hosts_ignored_files(client, chat, repository):
    fill(repository, {"old/deep/kept.log": "kept"})
    with client.create(chat, workspace=repository, policy=GIT) as sandbox:
        sh(sandbox, "rm -r old")
        applied(client, chat)
        assert listed(client, chat) == {}
    assert set(snapshot(repository / "old")) == {"deep", "deep/kept.log"}


def test_a_part_of_a_repository_has_the_rules_above_it(client, chat, repository):
    with client.create(chat, workspace=repository / "old", policy=GIT) as sandbox:
        sh(sandbox, "touch out.log; echo more >> b")
        assert listed(client, chat) == {"b": "M"}
        git(repository / "old", "apply", input=b"".join(client.export_patch(chat)))
    assert (repository / "old/b").read_text() == "b\nmore\n"


def test_a_patch_has_binaries_modes_renames_links_and_any_name(master, chat, sandbox, repository, scratch):
    copy = shutil.copytree(repository, scratch / "copy")
    sh(sandbox, r"""head -c 3000000 /dev/urandom > blob; chmod +x run; mv a moved; ln -s moved link; rm -r old
                    echo x > old; echo y > $'odd "\n\xff'; touch empty junk""")  # fmt: skip
    assert master.cli("changes", chat, "--patch", scratch / "all.patch", "--exclude", "ju*").returncode == 0
    assert b"rename from a\n" in (scratch / "all.patch").read_bytes()
    git(copy, "apply", scratch / "all.patch")
    assert master.cli("changes", chat, "--apply", "--exclude", "junk").returncode == 0
    for each in (copy, repository):
        shutil.rmtree(each / ".git")
    assert snapshot(copy) == snapshot(repository) and not (copy / "junk").exists()


@pytest.mark.parametrize("state", ["committed", "edited", "untracked"])
@pytest.mark.long
def test_edits_on_both_sides_are_merged_and_a_true_conflict_names_its_lines(client, chat, repository, state):
    name = "notes" if state == "untracked" else "a"
    path, base = repository / name, LINES + "uncommitted\n" * (state != "committed")
    if state != "committed":
        path.write_text(base)
    with client.create(chat, workspace=repository, policy=GIT) as sandbox:
        sh(sandbox, f"sed -i 's/^line 2$/new\\nlines/; s/line 15/theirs/' {name}; chmod +x {name}")
        path.write_text(base.replace("line 15", "mine"))
        with refused(FailedPreconditionError, "CHANGE_CONFLICT", "the host's line 15)"):
            client.apply_changes(chat, merge=True)
        path.write_text(base.replace("line 9", "mine"))
        client.stop(chat)
        client.start(chat)
        with refused(FailedPreconditionError, "CHANGE_CONFLICT", "merge"):
            client.apply_changes(chat)
        stale = client.apply_changes(chat, merge=True)
        path.write_text(base.replace("line 8", "mine"))
        assert "no longer" in client.approve(stale.ticket_id).changes.problem
        assert applied(client, chat, merge=True).changes[0].merged
        whole = (
            base.replace("line 8", "mine").replace("line 15", "theirs").replace("line 2\n", "new\nlines\n")
        )
        assert path.read_text() == sh(sandbox, f"cat {name}") == whole and os.access(path, os.X_OK)
        assert listed(client, chat) == {}


def test_a_touch_on_either_side_is_no_change(client, chat, sandbox, repository):
    sh(sandbox, "touch a; echo theirs > old/b")
    (repository / "a").write_text("mine\n")
    (repository / "old/b").write_text("b\n")
    assert listed(client, chat) == {"old/b": "M"}
    applied(client, chat)
    client.stop(chat)
    client.start(chat)
    assert sh(sandbox, "cat a old/b") == "mine\ntheirs\n"


def test_a_branch_moves_no_ref_runs_no_hook_and_takes_no_bad_object(client, chat, repository, scratch):
    hook = fill(repository, {".git/hooks/reference-transaction": f"#!/bin/sh\ntouch {scratch}/ran; true\n"})
    (hook / ".git/hooks/reference-transaction").chmod(0o755)
    git(repository, "config", "core.fsmonitor", f"touch {scratch}/ran; false")
    with client.create(chat, workspace=repository, policy=GIT) as sandbox:
        with refused(NotFoundError, "CHANGES_NOT_FOUND", "no commit"):
            client.apply_changes(chat, branch="new")
        sh(sandbox, "git commit -q --allow-empty -m shown")
        with refused(AlreadyExistsError, "BRANCH_EXISTS"):
            client.apply_changes(chat, branch="main")
        with refused(InvalidArgumentError, "INVALID_FIELD", "not a name"):
            client.apply_changes(chat, branch="../HEAD")
        ticket = client.apply_changes(chat, branch="new")
        assert not (repository / ".git/refs/heads/new").exists()
        sh(sandbox, "git commit -q --allow-empty -m 'never shown'")
        assert client.approve(ticket.ticket_id).changes.applied and not (scratch / "ran").exists()
        assert git(repository, "log", "--format=%s", "new") == "shown\nfirst\n"

        ticket = client.apply_changes(chat, branch="taken")
        (repository / ".git/refs/heads/taken").write_text(main := git(repository, "rev-parse", "main"))
        assert "already" in client.approve(ticket.ticket_id).changes.problem
        assert git(repository, "rev-parse", "taken") == main

        tree = r"printf '100644 blob %s\t.git\n' $(git hash-object -w a) | git mktree"
        sh(sandbox, f"git update-ref HEAD $(git commit-tree -p HEAD -m bad $({tree}))")
        with refused(FailedPreconditionError, "FILE_UNSUITABLE", "hasDotgit"):
            client.apply_changes(chat, branch="bad")


def test_without_git_review_part_of_a_repository_is_applied_only_with_a_warning(
    master, client, chat, repository
):
    with client.create(chat, workspace=repository, policy=STAGED) as sandbox:
        sh(sandbox, "git switch -qc work; echo more >> a; git commit -qam edit")
        (repository / ".git/index").touch()
        with refused(FailedPreconditionError, "CHANGE_CONFLICT", "exclude .git"):
            client.apply_changes(chat)
        client.discard_changes(chat, ".git/index")
        assert "part of a git repository" in client.apply_changes(chat).changes.warnings[0]
        assert not applied(client, chat, exclude=[".git"]).warnings
    assert git(repository, "status", "-sb") == "## main\n M a\n"


@pytest.mark.long
def test_a_path_that_matches_nothing_is_reported_and_any_name_can_be_discarded(master, client, chat, folder):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sh(sandbox, r"mkdir d; touch $'raw\xff' $'shown\xff' 'plain\xff' d/kept.md d/other")
        done = master.cli("changes", chat, ":!junk")
        assert not done.stdout and b"matches no change" in done.stderr and b"--exclude" in done.stderr
        for name in ("raw\udcff", r"shown\xff", r"plain\xff"):
            assert master.cli("changes", chat, "--discard", name).returncode == 0
        assert master.cli("changes", chat, "--discard", "--exclude", "*.md").returncode == 0
        assert listed(client, chat) == {"d": "A", "d/kept.md": "A"}


@pytest.mark.backends("process", "docker")
def test_processes_outlive_what_is_safe_and_a_restart_is_told(master, client, chat, folder):
    with client.create(chat, workspace=folder, policy=STAGED) as sandbox:
        sandbox.execute(["sleep", "300"]).detach()
        sh(sandbox, "echo new | tee edit added; rm keep")
        assert not applied(client, chat).restarts and listed(client, chat) == {}
        sh(sandbox, "rm added")
        fill(folder, {"edit": "the host's again\n", "keep": "back\n"})
        assert listed(client, chat) == {"added": "D"}

        sh(sandbox, "rm -r tree; mkdir junk; touch junk/file")
        done = master.cli("changes", chat, "--discard", "tree", "junk")
        assert (done.returncode, done.stderr, listed(client, chat)) == (0, b"", {"added": "D"})
        assert (
            sh(sandbox, "cat tree/sub/y") == "y\n"
            and fails(sandbox, "ls junk")
            and workload(sandbox) == ["sleep"]
        )

        sh(sandbox, r"touch $'odd\n'; mkdir made")
        assert b"restarts the sandbox" in master.cli("changes", chat, "--discard", "odd\n").stderr
        assert b"restarts the sandbox" in master.cli("changes", chat, "--apply").stdout
        assert sh(sandbox, "cat edit keep") == "the host's again\nback\n" and workload(sandbox) == []


@pytest.mark.backends("process", "docker")
def test_a_folder_of_the_callers_can_be_renamed(client, chat, repository):
    (repository / "old/deep").chmod(0o550)
    fill(repository, {"other/file": "", "third/file": ""})
    before = snapshot(repository)
    with client.create(chat, workspace=repository, policy=STAGED) as sandbox:
        assert "R  old/deep/c -> new/deep/c" in sh(sandbox, "git mv old new && git status --short")
        assert sh(sandbox, "stat -c %a new/deep") == "550\n"
        rename = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])' {} 2>&1 || true".format
        assert "not empty" in sh(sandbox, rename("other third"))
        assert "Invalid argument" in sh(sandbox, rename("other other/inside"))
        assert "cross-device" in sh(sandbox, rename("other /tmp/other"))
        assert (
            sh(sandbox, "mkdir empty;" + rename("other empty") + "; ls empty third")
            == "empty:\nfile\n\nthird:\nfile\n"
        )
        sandbox.files.move("third", "fourth")
    assert snapshot(repository) == before


def test_pages_join_up(client, chat, sandbox):
    sh(sandbox, "mkdir -p many/in; cd many; seq 2500 | xargs touch; touch {1..2500..2}.log in/last")
    found = client.list_changes(chat)
    assert len({each.path for each in found}) == len(found) == 2503 and found.ignored_files == 1250
