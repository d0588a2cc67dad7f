"""Inspect's conformance suite, on Debian with a writable root, as some of its cases add a user."""

import pytest
import pytest_asyncio
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from sandward.frameworks.inspect_ai import SandwardEnvironment
from tests.frameworks.conftest import point_at, undoable_master

pytestmark = [pytest.mark.usefixtures("nobody_is_asked"), pytest.mark.asyncio(loop_scope="module")]

NEED_A_SECOND_USER = {
    "test_read_file_as_user": pytest.RaisesExc(AssertionError, match="got SandboxUserUnsupportedError"),
    "test_write_file_as_user": SandboxUserUnsupportedError,
}


@pytest.fixture(scope="module")
def master():
    with undoable_master(backend="image") as master:
        yield master


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(master):
    with pytest.MonkeyPatch.context() as patch:
        point_at(master, patch)
        environments = await SandwardEnvironment.sample_init("conformance", None, {})
        yield environments["default"]
        await SandwardEnvironment.sample_cleanup("conformance", None, environments, False)


@pytest.fixture
def sandbox_env(request, shared):
    if refusal := NEED_A_SECOND_USER.get(request.node.originalname):
        reason = "a sandbox has one real user, so none can keep a file from another"
        request.node.add_marker(pytest.mark.xfail(reason=reason, raises=refusal, strict=True))
    return shared
