"""The README's first screen and the guides work from a checkout. tests/install has them as installed."""

import sys
from pathlib import Path

import pytest

from tests.support.guides import GUIDES, reading, start_project
from tests.support.manual import example, replaced
from tests.support.masters import CHECKOUT

pytestmark = pytest.mark.long


@pytest.fixture
def reader(scratch):
    with reading(scratch, Path(sys.executable).parent) as reader:
        yield reader


@pytest.mark.parametrize("follow", GUIDES)
def test_a_guide_works_from_its_first_example_to_its_last(reader, follow):
    follow(reader)


def test_the_readme_runs_a_coding_agent_and_undoes_its_work(reader, scratch):
    config = (CHECKOUT / "examples/coding-agent.yaml").read_text()
    assert config == example("docs/guide-coding-agent.md", "yaml", "upstreams")
    (scratch / "examples").mkdir()
    (scratch / "examples/coding-agent.yaml").write_text(reader.adapted(config))
    (scratch / ".venv").symlink_to(sys.prefix)
    project = start_project(reader)
    reader.open("README.md")
    reader.leave_running(replaced(reader.take("make setup"), "make setup", ":"), "is serving")
    screen = reader.type(replaced(reader.take("aider"), "$HOME/sandward", scratch))
    assert "\n+Counts words\n" in screen and "undo: aider" in screen, screen
    assert reader.type("sandward changes work --json") == "[]\n"
    assert not (project / "NOTES.md").exists()
