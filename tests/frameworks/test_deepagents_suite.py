"""LangChain's conformance suite."""

import uuid

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from sandward.frameworks.deepagents import SandwardBackend

pytestmark = pytest.mark.usefixtures("nobody_is_asked")

# These contradict the contract in deepagents.backends.protocol, which test_deepagents.py checks.
RELATIVE = "it wants relative paths from glob, which would bypass the framework's deny rules"
OUTDATED = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "it wants folders from glob, which now gives only files",
    "test_write_existing_file_fails": "write_file now tells the model that it replaces a file",
}


@pytest.fixture(autouse=True)
def outdated(request):
    if reason := OUTDATED.get(request.node.name):
        request.node.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


@pytest.mark.filterwarnings("ignore:Class-scoped fixture")
class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, master):
        with (
            master.client(master.service_key) as client,
            client.create(uuid.uuid4().hex, env={"PATH": "/chat/bin:/usr/bin:/bin"}) as sandbox,
        ):
            sandbox.files.make_link("/chat/bin/python", "/usr/bin/python3")  # Two cases call it that.
            yield SandwardBackend(sandbox)
