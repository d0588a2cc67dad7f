"""One real master with the gate on. Its profile is undoable, and the adapters have only a `service` key."""

import concurrent.futures
import contextlib
import os
import runpy

import pytest

from tests.conftest import serving
from tests.support.masters import CHECKOUT
from tests.support.processes import eventually

os.environ.update(
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    INSPECT_DISPLAY="none",
    PYDANTIC_AI_NO_BANNER="1",
)

# The one thing that is asked about.
HELD = "touch released"
PROFILE = {"filesystem": {"checkpoints": "auto"}}
ASKING = {"commands": {"rules": [{"match": HELD, "decision": "ask"}]}}
COMMENT = "not before Friday"


def pytest_configure(config):
    """The suites use these, whose plugins are off. anyio's would run fixtures in a loop of its own."""
    for marker in ("anyio", "benchmark", "vcr"):
        config.addinivalue_line("markers", marker)


@contextlib.contextmanager
def undoable_master(**options):
    config = {"tenants": {"default": {"profiles": {"default": dict(PROFILE)}}}, "ticket_ttl": "20s"}
    with serving(config, **options) as master, master.client() as client:
        master.service_key = client.create_key("framework", ["service"]).token
        yield master


@pytest.fixture(scope="session")
def master():
    with undoable_master() as master:
        yield master


@pytest.fixture(autouse=True)
def environment(master, monkeypatch, tmp_path):
    point_at(master, monkeypatch)
    for name in ("XDG_DATA_HOME", "XDG_STATE_HOME", "INSPECT_LOG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def nobody_is_asked(client):
    before = tickets(client)
    yield
    assert [each for name, each in tickets(client).items() if name not in before] == []


@pytest.fixture
def nothing_is_left(client):
    def kept():
        return {each.chat_id for each in [*client.list_sandboxes(), *client.list_workspaces()]}

    before = kept()
    yield
    assert kept() <= before


@pytest.fixture
def operator(client):
    """Decides the next tickets in another thread: None approves, and text rejects with that comment."""

    def decide(comments, meanwhile):
        for comment in comments:
            ticket = pending_ticket(client)
            meanwhile(ticket)
            client.reject(ticket.ticket_id, comment=comment) if comment else client.approve(ticket.ticket_id)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        jobs = []
        yield lambda *comments, meanwhile=id: jobs.append(pool.submit(decide, comments, meanwhile))
        for job in jobs:
            job.result()


def point_at(master, monkeypatch):
    monkeypatch.setenv("SANDWARD_ADDRESS", master.address)
    monkeypatch.setenv("SANDWARD_API_TOKEN", master.service_key)


def tickets(client):
    return {each.ticket_id: each for each in client.list_tickets(show_closed=True)}


def pending_ticket(client):
    return eventually(client.list_tickets)[0]


def outlast_a_lease(client, chat_id):
    """Returns when the lease has been renewed past the moment at which it would have run out."""

    def expiry():
        return max(each.expire_time.ToNanoseconds() for each in client.list_leases(chat_id))

    ttl = max(each.ttl.ToNanoseconds() for each in client.list_leases(chat_id))
    first = expiry()
    eventually(lambda: expiry() > first + ttl)


def run_example(name):
    """The example's own code, in this process, which has paid for the framework's import."""
    return runpy.run_path(str(CHECKOUT / "examples/frameworks" / name))
