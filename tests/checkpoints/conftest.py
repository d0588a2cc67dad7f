import contextlib

import pytest

from tests.conftest import scratch_folder
from tests.support.s3 import S3Server

AUTO = {"filesystem": {"checkpoints": "auto"}}


def auto(**filesystem):
    return {"filesystem": {"checkpoints": "auto", **filesystem}}


def store_of(master, name):
    """On the host: the folder of the chat that has a checkpoint of that id."""
    [record] = master.home.glob(f"chats/*/checkpoints/*-{name}.checkpoint")
    return record.parent


@pytest.fixture
def folder(scratch):
    (scratch / "project/sub").mkdir(parents=True)
    for name in ("a", "b", "sub/c"):
        (scratch / "project" / name).write_text(f"precious {name}\n")
    return scratch / "project"


@pytest.fixture
def sandbox(client, chat):
    with client.create(chat, policy=AUTO) as created:
        yield created


@pytest.fixture(scope="session")
def s3():
    with scratch_folder() as folder, contextlib.closing(S3Server(folder / "s3")) as server:
        yield server.start()
