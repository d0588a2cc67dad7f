"""The manual's examples work."""

import re
import subprocess
import sys

import pytest
import yaml

from master_service.adapter.config import Config
from sandward.bots.config import BotConfig
from sandward.wire.policy_file import parse_policy
from tests.support.manual import PAGES, blocks
from tests.support.masters import CHECKOUT


def examples(language):
    found = ((page, text) for page in PAGES for text in blocks(page, language))
    return [pytest.param(text, id=page.name) for page, text in found if "\nserve(" not in text]


@pytest.mark.parametrize("source", examples("python"))
def test_python_examples_run(master, scratch, source):
    subprocess.run([sys.executable, "-c", source], env=master.env, cwd=scratch, check=True, timeout=60)


@pytest.mark.parametrize("text", examples("yaml"))
def test_yaml_examples_are_a_config_or_a_policy(text):
    document = yaml.safe_load(text)
    if "operators" in document:
        assert BotConfig(name="bot", **document).operators
        return
    assert (
        Config(**document)
        if document.keys() <= Config.model_fields.keys()
        else parse_policy(document).ByteSize()
    )


def test_links_lead_somewhere():
    links = ((page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text()))
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_each_guarantee_names_a_test_that_exists():
    page = CHECKOUT / "docs/guarantees.md"
    named = re.findall(r"\[(\w+)\]\((\.\./tests/[\w/]+\.py)\)", page.read_text())
    missing = [name for name, path in named if f"def test_{name}(" not in (page.parent / path).read_text()]
    assert named and not missing
