"""What the sandbox made is its own, after a restart too, and nothing else is."""

import asyncio
import threading

import pytest

from agent_service.actions import gatekeeper
from agent_service.actions.action import Action, Kind, Work
from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.output import OutputBudget
from agent_service.approvals.outbox import Outbox
from agent_service.approvals.provenance import Provenance
from agent_service.confine.hidden import Hidden
from agent_service.gate.bash.scope import fresh_scope
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.boot import BASE_ENVIRONMENT
from tests.gate.waiting import asks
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


class Script(Work):
    kind = Kind.KIND_COMMAND

    def __init__(self, text):
        self.summary = text

    def submit_to(self, judge):
        judge.script(self.summary, fresh_scope(BASE_ENVIRONMENT), "")


def surveying(monkeypatch, provenance, folder):
    monkeypatch.setattr(gatekeeper, "_SURVEY_SECONDS", 3600)
    monkeypatch.setattr(gatekeeper.workspace, "path", str(folder))
    keeper = gatekeeper.Gatekeeper(Outbox(2**20), provenance, Checkpointer(Hidden(), list), 0)
    keeper.configure(Policy(), b"", str(folder))
    return keeper


async def test_only_an_action_that_may_write_waits_for_the_survey_of_the_callers_files(monkeypatch, tmp_path):
    (tmp_path / "a").touch()
    surveyed, provenance = threading.Event(), Provenance(None)
    monkeypatch.setattr(provenance, "survey", lambda roots, on_large: surveyed.wait())
    keeper = surveying(monkeypatch, provenance, tmp_path)
    try:
        writing, withdrawn, reading = (
            asyncio.create_task(keeper.evaluate(Action(1, Script(text), "", "", OutputBudget(1, 1))))
            for text in (f"touch {tmp_path}/b", f"touch {tmp_path}/c", "echo hi")
        )
        assert await reading
        withdrawn.cancel()
        await asyncio.wait([withdrawn])
        assert not writing.done()
    finally:
        surveyed.set()
    assert await writing


@pytest.mark.parametrize(("files", "calls"), [(4999, 0), (5001, 1)])
def test_a_survey_says_once_that_a_workspace_is_large(tmp_path, files, calls):
    for number in range(files):
        (tmp_path / str(number)).touch()
    said = []
    Provenance(None).survey([str(tmp_path)], lambda: said.append(True))
    assert len(said) == calls


async def test_an_action_does_not_wait_for_the_survey_of_a_large_workspace(monkeypatch, tmp_path):
    (tmp_path / "a").touch()
    surveyed, provenance = threading.Event(), Provenance(None)
    monkeypatch.setattr(provenance, "survey", lambda roots, on_large: (on_large(), surveyed.wait()))
    keeper = surveying(monkeypatch, provenance, tmp_path)
    try:
        assert await keeper.evaluate(Action(1, Script(f"touch {tmp_path}/b"), "", "", OutputBudget(1, 1)))
    finally:
        surveyed.set()
