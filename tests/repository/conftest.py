import contextlib

import pytest

from master_service.repository import deadlines
from master_service.repository.database import Database
from tests.support.postgres import new_database


@pytest.fixture
def url(postgres):
    return new_database(postgres.get_connection_url())


@pytest.fixture
def opened():
    with contextlib.ExitStack() as stack:

        async def open_database(location):
            database = stack.enter_context(contextlib.closing(Database(location)))
            await database.open()
            return database

        yield open_database


@pytest.fixture
def short_deadlines(monkeypatch):
    """A context, so that only calls that are meant to fail are hurried."""

    @contextlib.contextmanager
    def shortened():
        with monkeypatch.context() as patch:
            patch.setattr(deadlines, "QUEUE_SECONDS", 0.3)
            patch.setattr(deadlines, "CALL_SECONDS", 0.6)
            yield

    return shortened
