import contextlib
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from master_service.adapter.runtime.storage import remove_tree
from tests.support.masters import CHECKOUT, Master

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
os.environ["PATH"] += f"{os.pathsep}{CHECKOUT}/.tools/bin"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr}"
    return report


@contextlib.contextmanager
def scratch_folder():
    """Unlike pytest's, it is open to an ordinary user."""
    folder = Path(tempfile.mkdtemp(prefix="sw-")).resolve()
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        remove_tree(folder)


@contextlib.contextmanager
def serving(config=None, **options):
    with scratch_folder() as folder, contextlib.closing(Master(folder, config, **options).start()) as master:
        yield master


@pytest.fixture
def scratch():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture(scope="session")
def master():
    """Shared between tests, which keep apart by using chats of their own."""
    with serving() as shared:
        yield shared


@pytest.fixture(scope="session")
def ordinary_master():
    with serving(ordinary_user=True) as shared:
        yield shared


@pytest.fixture
def new_master():
    with contextlib.ExitStack() as stack:
        yield lambda config=None, **options: stack.enter_context(serving(config, **options))


@pytest.fixture
def client(master):
    with master.client() as connected:
        yield connected


@pytest.fixture
def chat():
    return f"chat-{uuid.uuid4().hex}"


@pytest.fixture
def sandbox(client, chat):
    with client.create(chat) as created:
        yield created


@pytest.fixture
def needs():
    def require(program):
        return shutil.which(program) or pytest.skip(f"{program} is not installed")

    return require
