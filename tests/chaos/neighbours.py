"""The faults that a hostile workload causes from inside its sandbox. Each touches only its own chat.

Every script stops at a few times its limit, so the host is safe even from a product that enforces none.
"""

import contextlib

from sandward.client import SandwardError, UnavailableError
from sandward.master.v1.sandbox_pb2 import Sandbox
from tests.chaos.bystanders import EVERYTHING, Effect, only
from tests.chaos.site import DISK_BYTES
from tests.support.processes import eventually

_CHAT = "neighbour"
_LIMITS = {"memory": "128MiB", "processes": 64}


@contextlib.contextmanager
def hog_memory(site, choices):
    script = "cat /dev/zero > /tmp/big; while :; do head -c 512M /dev/zero | tail; echo status $?; done"
    with _neighbour(site, choices, _LIMITS, script, until="status 137"):
        yield Effect(_CHAT)


@contextlib.contextmanager
def hog_process_ids(site, choices):
    script = "for _ in {1..256}; do sleep 600 & done; wait"
    with _neighbour(site, choices, _LIMITS, script, until="fork: retry"):
        yield Effect(_CHAT)


@contextlib.contextmanager
def hog_limited_disk(site, choices):
    """It takes under half the disk, so nobody may notice, however far it overshoots."""
    piece = f"head -c {DISK_BYTES // 64} /dev/zero > /chat/$n"
    script = f"for n in {{1..24}}; do {piece}; echo wrote $n; sleep 0.02; done"
    with _neighbour(site, choices, {"disk": "32MiB"}, script, until="wrote 9", must_be_stopped=True):
        yield Effect(_CHAT)


@contextlib.contextmanager
def hog_whole_disk(site, choices):
    """It takes each byte that comes free. Until the master has stopped it, the disk is full for everyone."""
    script = "while :; do cat /dev/zero >> /chat/big; sleep 0.02; done"
    with _neighbour(site, choices, {}, script, until="No space left", must_be_stopped=True):
        # Only the master can make room, so a write is owed only with a create, which shows that it is there.
        yield Effect(
            _CHAT, EVERYTHING - only("write"), excused=frozenset({"NO_SPACE", "DATABASE_UNAVAILABLE"})
        )


@contextlib.contextmanager
def _neighbour(site, choices, limits, script, *, until, must_be_stopped=False):
    """In force once the script has printed `until`, which shows that it has hit the limit."""
    isolation = choices.choice(["process", "process", "container"] if site.with_docker else ["process"])
    policy = {"isolation": isolation, "limits": limits, "commands": {"mode": "unchecked"}}
    with site.master.client() as client, site.create(client, _CHAT, policy) as sandbox:
        process, printed = sandbox.execute(script, timeout=300), ""
        # The master may stop it sooner.
        with contextlib.suppress(*[SandwardError] * must_be_stopped):
            for text in process.text():
                if until in (printed := printed + text):
                    break
        assert until in printed or must_be_stopped, f"the neighbour met no limit: {printed}"
        process.detach()
        yield
        site.restore()
        if must_be_stopped:
            stopped = _insist(lambda: (info := client.get(_CHAT)).state == Sandbox.STATE_STOPPED and info)
            assert "disk" in stopped.reason, stopped
        _insist(lambda: client.delete(_CHAT, allow_missing=True) or True)
        _insist(lambda: client.delete_workspace(_CHAT, allow_missing=True) or True)


def _insist(condition):
    """A second fault may have only just ended."""

    def holds():
        with contextlib.suppress(UnavailableError):
            return condition()

    return eventually(holds)
