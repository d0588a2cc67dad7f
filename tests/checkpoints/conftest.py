import pytest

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
