"""E2B's own packages, unmodified. `make test-e2b` runs these again with the versions of a year before."""

import asyncio
import contextlib
import functools
import importlib.metadata
import inspect
import threading

import e2b
import e2b_code_interpreter
import pytest

from tests.conftest import serving

IS_OLD = importlib.metadata.version("e2b").startswith("2.9.")
newer = pytest.mark.newer_e2b


def pytest_collection_modifyitems(items):
    items[:] = [each for each in items if not (IS_OLD and each.get_closest_marker("newer_e2b"))]


class Waited:
    """An object of the asynchronous SDK, whose calls block."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        return self._wrapped(getattr(self._target, name))

    def __call__(self, *arguments, **options):
        async def call():
            plain = [each._target if isinstance(each, Waited) else each for each in arguments]
            result = self._target(*plain, **options)
            return await result if inspect.isawaitable(result) else result

        return self._wrapped(asyncio.run_coroutine_threadsafe(call(), self._loop).result())

    def _wrapped(self, value):
        if isinstance(value, list):
            return list(map(self._wrapped, value))
        is_ours = "_async" in type(value).__module__ or callable(value)
        return Waited(value, self._loop) if is_ours else value


@pytest.fixture(scope="session")
def loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)


@contextlib.contextmanager
def serving_e2b(config=None, **options):
    with serving(
        {"e2b_listen": "127.0.0.1:0", **(config or {})}, gateway=True, gated=True, **options
    ) as master:
        yield master


@pytest.fixture(scope="session")
def master():
    """Its default profile is that of a fresh master."""
    profiles = {
        "small": {"limits": {"memory": "512MiB"}},
        "careful": {"commands": {"rules": [{"match": "touch *", "decision": "ask"}]}},
        "undoable": {"filesystem": {"checkpoints": "auto"}},
        "strict": {"commands": {"mode": "strict"}},
        "listed": {"network": {"mode": "allowlist", "allow": ["*.example.com:443", "example.org:22"]}},
        "public-listed": {
            "network": {"public_ports": True, "mode": "allowlist", "allow": ["example.org:443"]}
        },
        "public": {"network": {"public_ports": True}},
    }
    with serving_e2b({"tenants": {"default": {"profiles": profiles}, "other": {}}}) as master:
        yield master


def point_at(monkeypatch, master, key):
    monkeypatch.setenv("E2B_API_URL", master.e2b_url)
    monkeypatch.setenv("E2B_SANDBOX_URL", master.e2b_url)
    monkeypatch.setenv("E2B_API_KEY", key)
    monkeypatch.setenv("E2B_DOMAIN", "localhost")  # So that no mistake can lead to E2B itself.


@functools.cache
def service_key(master):
    return master.cli("keys", "create", "e2b", "--e2b").stdout.decode().strip()


@pytest.fixture(autouse=True)
def environment(monkeypatch, master):
    point_at(monkeypatch, master, service_key(master))


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def sdk(flavour, loop):
    return (
        e2b_code_interpreter.Sandbox if flavour == "sync" else Waited(e2b_code_interpreter.AsyncSandbox, loop)
    )


@pytest.fixture
def create(request, environment):
    """With the blocking SDK, unless the test uses `sdk`."""
    sdk = request.getfixturevalue("sdk") if "sdk" in request.fixturenames else e2b.Sandbox
    with contextlib.ExitStack() as stack:

        def make(*arguments, **options):
            stack.callback((made := sdk.create(*arguments, **options)).kill)
            return made

        yield make


@pytest.fixture
def box(sdk, create):
    return create()
