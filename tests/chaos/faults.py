"""The faults that strike Sandward's own parts. Each is a context in which it is held, and gives its Effect.

What one kills stays dead after it, until the site is restored.
"""

import contextlib
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from master_service.adapter.host import kernel
from sandward.client import ResourceExhaustedError, UnavailableError
from sandward.wire.boot import AGENT_PORT
from tests.chaos import host
from tests.chaos.bystanders import EVERYTHING, ON_DOCKER, Effect, only
from tests.chaos.site import POSTGRES_PORT, SERVICES_GROUP
from tests.support.engine import engine_socket
from tests.support.processes import eventually, is_alive

# All that needs neither the master nor its database.
_UNDER_HELD_LEASES = only("command", "write")
# A create may first have to wait until a fork helper counts as stuck.
_REPLACEMENT_SECONDS = 20


@contextlib.contextmanager
def kill_master(site, choices):
    site.master.kill()
    yield Effect("the master", _UNDER_HELD_LEASES)


@contextlib.contextmanager
def pause_master(site, choices):
    with _paused(site.master.process.pid):
        yield Effect("the master", _UNDER_HELD_LEASES)


@contextlib.contextmanager
def kill_worker(site, choices):
    site.worker.kill()
    yield Effect("the second escalation worker")


@contextlib.contextmanager
def kill_agent(site, choices):
    pid, chat = choices.choice(eventually(lambda: _racers_agents(site)))
    _kill(pid)
    yield Effect(chat or "a chat that is starting or passing, or a spare")


@contextlib.contextmanager
def pause_agent(site, choices):
    pid, chat = choices.choice(eventually(lambda: _racers_agents(site)))
    with _paused(pid):
        yield Effect(chat or "a chat that is starting or passing, or a spare")


@contextlib.contextmanager
def pause_busy_agent(site, choices):
    """Two for which the master must wait. The callers may delete theirs, but the other lasts."""

    def create():
        # A neighbour may have filled the disk this moment.
        with contextlib.suppress(ResourceExhaustedError, UnavailableError):
            return site.create(client, "stuck", {})

    with site.master.client() as client, eventually(create) as sandbox:
        stuck = site.agent_pid(sandbox.info.sandbox_id)
        pid, chat = choices.choice(eventually(lambda: [each for each in _racers_agents(site) if each[1]]))
        with ThreadPoolExecutor() as background, _paused(stuck, pid):
            background.submit(sandbox.renew)
            yield Effect(f"stuck and {chat}")


@contextlib.contextmanager
def kill_helper(site, choices):
    pid = choices.choice(eventually(lambda: _helpers(site)))
    effect = Effect(host.describe(pid))
    _kill(pid)
    yield effect


@contextlib.contextmanager
def pause_helper(site, choices):
    """Sometimes with the helpers below it, such as the child that the agents' parent keeps waiting."""
    helpers = eventually(lambda: _helpers(site))
    pid, with_children = choices.choice(helpers), choices.choice([False, True])
    with _paused(pid), _paused(*(each for each in host.children(pid) if with_children and each in helpers)):
        yield Effect(host.describe(pid), deadline=_REPLACEMENT_SECONDS)


@contextlib.contextmanager
def cut_agents(site, choices):
    """From the master alone: their callers still reach them."""
    spared = EVERYTHING - only("renewal", "approval", chats=["bystander-open"])
    # Each packet that the master sends marks its connection, so that the answers can be dropped too.
    owner = f"-m owner --gid-owner {SERVICES_GROUP} --suppl-groups"
    with _firewall(
        f"OUTPUT -p tcp --dport {AGENT_PORT} {owner} -j CONNMARK --set-mark 1",
        f"OUTPUT -p tcp --dport {AGENT_PORT} -m connmark --mark 1 -j DROP",
        f"INPUT -p tcp --sport {AGENT_PORT} -m connmark --mark 1 -j DROP",
    ):
        yield Effect("contained-open and bystander-open", spared)


@contextlib.contextmanager
def pause_store(site, choices):
    with site.s3.away():
        yield Effect("the remote store")


@contextlib.contextmanager
def end_store(site, choices):
    """In good order: what it has acknowledged is not Sandward's to keep."""
    site.s3.process.terminate()
    site.s3.process.wait()
    yield Effect("the remote store")


@contextlib.contextmanager
def kill_postgres(site, choices):
    site.postgres.kill(choices.choice(["KILL", "QUIT", "INT"]))
    site.postgres.wait()
    yield Effect("the database", _UNDER_HELD_LEASES)


@contextlib.contextmanager
def pause_postgres(site, choices):
    """Its kernel still acknowledges all that it is sent, so no keepalive notices."""
    site.postgres.reload()
    server = site.postgres.attrs["State"]["Pid"]
    with _paused(server), _paused(*host.children(server)):
        yield Effect("the database", _UNDER_HELD_LEASES)


@contextlib.contextmanager
def cut_postgres(site, choices):
    with _firewall(*(f"INPUT -i lo -p tcp --{end} {POSTGRES_PORT} -j DROP" for end in ("dport", "sport"))):
        yield Effect("the database", _UNDER_HELD_LEASES)


@contextlib.contextmanager
def kill_docker(site, choices):
    state = engine_socket().parent
    records = [state / "docker.pid", state / "docker-exec/containerd/containerd.pid"]
    pids = [int(each.read_text()) for each in records]
    os.kill(pids[0], choices.choice([signal.SIGKILL, signal.SIGTERM]))
    eventually(lambda: not any(map(is_alive, pids)), seconds=60)
    for each in records:
        each.unlink(missing_ok=True)  # The next engine would take a zombie for a live process.
    spared = frozenset((chat, work) for chat, work in EVERYTHING if chat not in ON_DOCKER)
    if site.postgres:
        yield Effect("every container, and so the database", spared & _UNDER_HELD_LEASES)
    else:
        yield Effect("every container", spared)


@contextlib.contextmanager
def fill_disk(site, choices):
    """From outside any sandbox, so the master can't mend it; and again whenever a deletion makes room."""

    def fill():
        with contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(2**20))
        # To the last byte, or to a few pages short of it, so that a write fails part of the way.
        spared = 4096 * choices.choice([0, 0, 1, 3, 8])
        ballast.truncate(max(os.fstat(ballast.fileno()).st_size - spared, 0))

    def refill():
        while not mended.wait(0.1):
            fill()

    mended, refilling = threading.Event(), threading.Thread(target=refill)
    with (site.disk / "ballast").open("ab", 0) as ballast:
        os.unlink(ballast.name)  # So that closing it frees the room.
        fill()
        refilling.start()
        try:
            yield Effect("the state folder's disk", only("command"))
        finally:
            mended.set()
            refilling.join()


def _racers_agents(site):
    """Each with its chat, if that is known."""
    chats = site.chats_by_agent()
    return [(pid, chats.get(pid)) for pid in host.agents(site.disk) if chats.get(pid) in (None, *site.chats)]


def _helpers(site):
    """The agents' parent, its child, a proxy, a bubblewrap, or whatever else of the master's there is."""
    own = {each.process.pid for each in (site.master, site.worker) if each.process}
    return sorted(host.marked() - own - host.sandboxed(site.disk).keys())


def _kill(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def _paused(*pids):
    """The master may end one meanwhile, and a descriptor can't come to mean another process."""

    def send(pidfd, number):
        with contextlib.suppress(ProcessLookupError):
            kernel.pidfd_send_signal(pidfd, number)

    with contextlib.ExitStack() as undo:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                undo.callback(os.close, pidfd := kernel.pidfd_open(pid))
                undo.callback(send, pidfd, signal.SIGCONT)
                send(pidfd, signal.SIGSTOP)
        yield


@contextlib.contextmanager
def _firewall(*rules):
    """Only ever in the engine's own network namespace. A dropped packet brings no reset."""
    iptables = ["nsenter", f"--net={os.environ['DOCKER_NETNS']}", "iptables", "--wait"]
    with contextlib.ExitStack() as undo:
        for rule in rules:
            subprocess.run([*iptables, "--append", *rule.split()], check=True)
            undo.callback(subprocess.run, [*iptables, "--delete", *rule.split()], check=True)
        yield
