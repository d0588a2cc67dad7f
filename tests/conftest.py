import asyncio
import contextlib
import functools
import os
import shutil
import tempfile
import threading
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from master_service.adapter.runtime.process import cgroups
from master_service.domain.policy import Policy
from sandward import handlers
from tests.support import janitor
from tests.support.engine import BACKENDS, engine_address
from tests.support.masters import CHECKOUT, LAUNCH, DeployedMaster, Master
from tests.support.postgres import IMAGE, new_database
from tests.support.s3 import S3Server

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
os.environ["PATH"] += f"{os.pathsep}{CHECKOUT}/.tools/bin"


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        stack = contextlib.ExitStack()
        stack.enter_context(janitor.watching(os.environ.pop("TEST_OWNER", None)))
        config.add_cleanup(stack.close)
        # Shorter than pytest's own choice, for the sake of sockets' paths.
        config.option.basetemp = config.option.basetemp or str(janitor.run_folder() / "pytest")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks what shows by its parameters or fixtures that it needs an engine, before `-m` is applied."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if (
            parameters.get("backend") in ("docker", "gvisor", "kubernetes")
            or parameters.get("database_url") == "postgresql"
            or {"postgres", "s3"} & set(item.fixturenames)
        ):
            item.add_marker("engine")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("backends")
    chosen = any("backend" in each.args[0] for each in metafunc.definition.iter_markers("parametrize"))
    if marker and "backend" in metafunc.fixturenames and not chosen:
        on_pods = os.environ.get("KUBE_NETNS") and not metafunc.definition.get_closest_marker("on_host")
        every = (*BACKENDS, *["kubernetes"] * bool(on_pods))
        backends = marker.args or [each for each in every if each != marker.kwargs.get("but")]
        if LAUNCH in ("image", "image-as-root"):  # What needs neither the host's tools nor an engine.
            backends = ["image"] if {"process", "docker"} <= set(backends) else backends
        metafunc.parametrize("backend", backends, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    # A case that is known to fail has run, though pytest reports it as skipped.
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI"):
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
        janitor.discard(folder)


@contextlib.contextmanager
def serving(config=None, **options):
    with scratch_folder() as folder:
        master = Master(folder, config, **options).start()
        with master.inheriting_code(), contextlib.closing(master):
            yield master


@pytest.fixture
def scratch():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture
def backend(request):
    return getattr(request, "param", "process")


@pytest.fixture(scope="session")
def shared_master():
    """Tests keep apart by using chats of their own."""

    @functools.cache
    def start(backend, tools_dir=None, **options):
        if backend == "kubernetes":
            return DeployedMaster(
                stack.enter_context(scratch_folder()), "gated" if options.get("gated") else "default"
            )
        return stack.enter_context(serving({"tools_dir": tools_dir}, backend=backend, **options))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def master(shared_master, backend):
    return shared_master(backend)


@pytest.fixture(scope="session")
def postgres():
    engine_address()
    os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"  # Its image can't be pulled.
    os.environ["TESTCONTAINERS_CONNECTION_MODE"] = "docker_host"
    os.environ["TESTCONTAINERS_HOST_OVERRIDE"] = "127.0.0.1"
    from testcontainers.community.postgres import PostgresContainer

    with PostgresContainer(IMAGE, driver=None) as container:
        yield container


@pytest.fixture(scope="session")
def s3():
    with scratch_folder() as folder, contextlib.closing(S3Server(folder / "s3")) as server:
        yield server.start()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """An empty PostgreSQL database, or None for SQLite."""
    if request.param == "sqlite":
        return None
    return new_database(request.getfixturevalue("postgres").get_connection_url())


@pytest.fixture
def new_master(backend):
    with contextlib.ExitStack() as stack:
        yield lambda config=None, **options: stack.enter_context(
            serving(config, **{"backend": backend, **options})
        )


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
def with_cgroups():
    if cgroups.objections(Policy(memory=1)):
        pytest.skip("this user may make no cgroups")


@pytest.fixture
def needs():
    def require(program):
        return shutil.which(program) or pytest.skip(f"{program} is not installed")

    return require


@pytest.fixture
def serve_handler():
    """Serves a function over real gRPC, and gives its address."""
    loop, stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def serve(function, **options):
        entering = stack.enter_async_context(handlers.serving(function, "127.0.0.1:0", **options))
        return f"127.0.0.1:{asyncio.run_coroutine_threadsafe(entering, loop).result()}"

    yield serve
    asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
