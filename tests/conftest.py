import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

from master_service.adapter.runtime.storage import remove_tree
from tests.support.masters import CHECKOUT, Master, as_ordinary_user
from tests.support.processes import eventually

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


@pytest.fixture(scope="session")
def postgres_socket_folder():
    os.environ["PATH"] += "".join(f"{os.pathsep}{each}" for each in Path("/usr/lib/postgresql").glob("*/bin"))
    programs = Path(shutil.which("initdb") or pytest.skip("PostgreSQL is not installed")).resolve().parent
    with scratch_folder() as folder:
        Master(folder, ordinary_user=True)
        subprocess.run(
            as_ordinary_user([programs / "initdb", "-NU", "test", "-E", "UTF8", folder / "data"]),
            check=True,
            cwd="/",
        )
        argv = as_ordinary_user([programs / "postgres", "-D", folder / "data", "-k", folder, "-h", ""])
        with subprocess.Popen(argv, cwd="/", start_new_session=True) as server:
            eventually(
                lambda: subprocess.run([programs / "pg_isready", "-qh", folder, "-U", "test"]).returncode == 0
            )
            yield folder
            os.killpg(server.pid, signal.SIGQUIT)
        eventually(lambda: not (folder / "data/postmaster.pid").exists())


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """An empty PostgreSQL database, or None for SQLite."""
    if request.param == "sqlite":
        return None
    name, folder = f"test_{uuid.uuid4().hex}", request.getfixturevalue("postgres_socket_folder")
    with psycopg.connect(host=str(folder), user="test", dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"postgresql://test@/{name}?host={folder}"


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
