"""Pydantic AI's conformance suite, with every optional fixture, so that it skips nothing."""

import pytest
from pydantic_ai.workspaces import WorkspaceRef
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from sandward.frameworks.pydantic_ai import SandwardBackend

pytestmark = pytest.mark.usefixtures("nobody_is_asked")


@pytest.fixture(scope="module")
def shared(master):
    with master.client(master.service_key) as client, client.create("conformance") as sandbox:
        yield WorkspaceRef(provider="sandward", id=sandbox.info.chat_id)


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    async def backend(self, shared):
        async with SandwardBackend(shared) as backend:
            yield backend

    @pytest.fixture
    def fresh_backend(self):
        return SandwardBackend

    @pytest.fixture
    def attach_backend(self):
        return SandwardBackend

    @pytest.fixture
    def destroy_environment(self):
        return SandwardBackend.destroy
