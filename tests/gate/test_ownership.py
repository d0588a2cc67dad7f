"""What the sandbox made is its own, after a restart too, and nothing else is."""

import pytest

from tests.checkpoints.test_gate import asks
from tests.support.calls import sh
from tests.support.processes import eventually, next_tick

pytestmark = pytest.mark.backends("process")


def restart(client, chat):
    client.stop(chat)
    client.start(chat)


def from_outside(path):
    next_tick()
    path.write_text("the owner's")
    next_tick()


@pytest.mark.backends("process", "docker")
def test_own_files_links_and_repositories_stay_its_own(client, chat, sandbox, folder):
    sh(sandbox, "echo x > own.txt; ln -s a latest; git init -q try; touch try/junk; mv b moved")
    for _ in range(2):
        restart(client, chat)
    for script in ("rm own.txt", "rm latest", "git -C try clean -fd", "git -C try reset --hard; rm -r try"):
        assert not asks(sandbox, script), script
    assert asks(sandbox, "rm a") and asks(sandbox, "rm moved") and (folder / "a").exists()


def test_what_was_born_or_changed_outside_any_action_is_the_callers(client, chat, sandbox, folder):
    sh(sandbox, "touch edited while-stopped untouched")
    from_outside(folder / "edited")
    from_outside(folder / "born")
    sh(sandbox, "chmod +x edited")
    assert asks(sandbox, "rm edited") and asks(sandbox, "rm born")
    client.stop(chat)
    from_outside(folder / "while-stopped")
    client.start(chat)
    asked = [asks(sandbox, f"rm {name}") for name in ("edited", "born", "while-stopped", "untouched")]
    assert asked == [True, True, True, False]


def test_a_background_jobs_file_in_a_kept_folder_is_its_own(master, client, chat):
    with client.create(chat) as sandbox:
        sh(sandbox, "(sleep 0.3; touch late.log later) &>/dev/null &")
        eventually(lambda: list(master.home.glob("chats/*/workspace/later")))
        assert not asks(sandbox, "rm late.log")
        restart(client, chat)
        assert not asks(sandbox, "rm later")


def test_a_version_managers_script_that_the_sandbox_changed_is_read(client, chat, folder):
    (folder / "nvm.sh").write_text('eval "$(echo : | sort)"\n')
    next_tick()
    with client.create(chat, workspace=folder) as sandbox:
        assert not asks(sandbox, ". ./nvm.sh")
        sh(sandbox, "echo : >> nvm.sh")
        assert asks(sandbox, ". ./nvm.sh")
