import contextlib

import grpc
import pytest

from sandward.agent.v1.agent_pb2_grpc import AgentServiceStub
from sandward.client.sandbox import agent_endpoint


def sh(sandbox, script, **options):
    """The stdout of a script that must succeed."""
    done = sandbox.execute(script, **options).wait()
    assert done.exit_code == 0, (done.action.result, done.stderr)
    return done.text


def fails(sandbox, script):
    done = sandbox.execute(script).wait()
    assert done.outcome == "exited" and done.exit_code != 127, (done.action.result, done.stderr)
    return done.exit_code != 0


def workload(sandbox):
    """The names of the sandbox's processes, but for the agent and the one that asks."""
    lines = sandbox.execute(["ps", "-eo", "pid=,comm="]).wait().text.splitlines()
    return sorted(
        name for pid, name in (line.split(None, 1) for line in lines) if pid != "1" and name != "ps"
    )


def read_until(process, marker):
    seen = ""
    for text in process.text():
        seen += text
        if marker in seen:
            return seen
    raise AssertionError(f"{marker!r} is not in {seen!r}")


@contextlib.contextmanager
def refused(error, reason, naming=""):
    with pytest.raises(error) as caught:
        yield
    assert caught.value.reason == reason, caught.value
    assert naming in str(caught.value)


def bearer(token):
    return (("authorization", f"Bearer {token}"),)


@contextlib.contextmanager
def raw_stub(sandbox, stub=AgentServiceStub):
    with agent_endpoint(sandbox.info).open(grpc) as channel:
        yield stub(channel)
