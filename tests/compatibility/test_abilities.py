"""What a master may ask of an agent, which can be older than it."""

import asyncio
import contextlib
import json
import os
import signal
from types import SimpleNamespace
from unittest import mock

import pytest

from master_service.adapter.agents.link import GrpcAgentLink
from master_service.domain.policy import DECLARATIONS, Entrypoint, Policy
from master_service.domain.tickets import Cursor
from master_service.domain.tokens import TokenMint
from sandward.client import FailedPreconditionError
from sandward.wire.boot import DISK_USAGE, AgentSettings, Boot
from sandward.wire.errors import Reason, Refusal
from tests.compatibility.releases import RELEASES, serve_with
from tests.support.calls import read_until, refused, sh
from tests.support.masters import Master
from tests.support.processes import eventually
from tests.support.source import patched_source

MIB = 2**20
DEEP = """
import os
for level in range(1100):
    os.mkdir("beside")
    os.mkdir("deeper")
    os.chdir("deeper")
open("file", "wb").write(os.urandom(2**20))
"""


def link_of(master):
    return contextlib.aclosing(GrpcAgentLink(TokenMint((master.home / "signing_key").read_text().strip())))


def ask(master, sandbox, method):
    async def call():
        async with link_of(master) as link:
            return await getattr(link, method)(sandbox.info.sandbox_id, sandbox.info.address)

    return asyncio.run(call())


def sync_spare(master, needs):
    """Gives a pool's spare, which has had no Sync yet, an entrypoint that is declared to need an ability."""
    eventually(lambda: "is ready in its pool" in master.log.read_text())
    [socket] = master.home.glob("run/*/*/agent.sock")
    plan = SimpleNamespace(workspace="", env=None, policy=Policy(entrypoint=Entrypoint(("touch", "started"))))
    sandbox = SimpleNamespace(
        id=socket.parent.name, grant_version=1, chat_id="c", agent_id="", plan=plan, leases=[], state=None
    )

    async def call():
        async with link_of(master) as link:
            await link.sync(sandbox, f"unix://{socket}")

    with mock.patch.dict(DECLARATIONS, entrypoint=DECLARATIONS["entrypoint"]._replace(ability=needs)):
        asyncio.run(call())


def entrypoint_ran(master):
    return any(master.home.glob("chats/*/*/started"))


def test_a_boot_line_holds_only_what_is_not_at_its_default():
    assert json.loads(Boot("hash").to_line()) == {"control_token_hash": "hash", "settings": {}}
    boot = Boot("hash", settings=AgentSettings(live_actions=3), memory=5, hints={"later": 1})
    assert Boot.from_line(boot.to_line()) == boot


def with_one_more_key(boot):
    import dataclasses

    return dataclasses.make_dataclass("Boot", [("later", bool, False)], bases=(boot,), frozen=True)


def also_sending(to_line, more):
    import json

    return lambda boot: json.dumps(json.loads(to_line(boot)) | more).encode() + b"\n"


@pytest.mark.backends("docker")
def test_a_released_image_starts_under_a_master_that_knows_more_keys(new_master, release, scratch):
    newer = patched_source(scratch, "sandward.wire.boot:Boot", with_one_more_key)
    with new_master({"docker": {"image": release.image}}, env=newer).client() as client:
        assert sh(client.create("c"), "echo on") == "on\n"


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"hints": {"later": 1}}, None),
        ({"later": 1}, "too old to enforce later"),
        ({"settings": {"later": 1}}, "too old to enforce settings.later"),
    ],
)
@pytest.mark.long
def test_an_agent_passes_over_an_unknown_hint_and_refuses_any_other_key(new_master, scratch, more, named):
    newer = patched_source(scratch, "sandward.wire.boot:Boot.to_line", also_sending, more)
    with new_master(env=newer).client() as client:
        if named:
            with refused(FailedPreconditionError, "LAUNCH_FAILED", named):
                client.create("c")
        else:
            assert sh(client.create("c"), "echo on") == "on\n"


@pytest.mark.long
def test_the_first_releases_agent_is_pinged_and_refused_what_it_lacks(releases, scratch):
    with contextlib.closing(Master(scratch, {"tenants": {"default": {"pools": {"default": 1}}}})) as master:
        serve_with(master, releases(RELEASES[0]).python)
        with pytest.raises(Refusal, match=r"^policy\.entrypoint: .*restart the sandbox") as caught:
            sync_spare(master, DISK_USAGE)
        assert caught.value.reason == Reason.AGENT_OUTDATED
        with master.client() as client, client.create("c") as sandbox:
            # The spare took this Sync for its first, so it had not heard of the other.
            assert sh(sandbox, "ls") == "" and not entrypoint_ran(master)
            ask(master, sandbox, "ping")
            with pytest.raises(Refusal, match="restart the sandbox") as caught:
                ask(master, sandbox, "disk_usage")
            assert caught.value.reason == Reason.AGENT_OUTDATED


@pytest.mark.long
def test_todays_agent_takes_a_policy_only_if_it_has_each_ability(new_master):
    master = new_master({"tenants": {"default": {"pools": {"default": 1}}}})
    with pytest.raises(Refusal, match=r"^policy.entrypoint: "):
        sync_spare(master, "later")
    sync_spare(master, DISK_USAGE)
    eventually(lambda: entrypoint_ran(master))


def test_a_ping_fails_while_the_agent_is_paused(master, sandbox, monkeypatch):
    ask(master, sandbox, "ping")
    monkeypatch.setattr("master_service.adapter.agents.link._PING_SECONDS", 0.3)
    os.kill(agent := master.agent_pid(sandbox.info.sandbox_id), signal.SIGSTOP)
    try:
        with pytest.raises(Refusal) as caught:
            ask(master, sandbox, "ping")
    finally:
        os.kill(agent, signal.SIGCONT)
    assert caught.value.reason == Reason.AGENT_UNREACHABLE


@pytest.mark.backends()
@pytest.mark.on_host
def test_an_agent_measures_the_blocks_of_its_files(master, sandbox, backend):
    def mebibytes():
        return ask(master, sandbox, "disk_usage") // MIB

    assert mebibytes() == 0
    sh(sandbox, "head -c 2M /dev/urandom | tee a /tmp/scratch > /chat/b; ln a again; ln -s /usr link")
    if backend != "gvisor":  # It reports a sparse file as full.
        sh(sandbox, "truncate -s 1G sparse")
    assert mebibytes() == 4
    holder = sandbox.execute("exec 3> gone 4>&3; rm gone; head -c 3M /dev/urandom >&3; echo held; sleep 99")
    read_until(holder, "held")
    assert mebibytes() == 7
    for mode in ("000", "400", "300"):
        sh(sandbox, f"mkdir -p in/locked; chmod {mode} in/locked")
        with pytest.raises(Refusal, match="/workspace/in/locked is locked") as caught:
            mebibytes()
        assert caught.value.reason == Reason.FILE_UNSUITABLE
    sh(sandbox, "chmod 700 in/locked")
    assert mebibytes() == 7


def test_a_deep_tree_is_measured_and_a_denied_folder_is_no_obstacle(master, client, chat, scratch):
    (scratch / "secret").mkdir()
    denying = {"filesystem": {"denied": ["/workspace/secret"]}}
    with client.create(chat, workspace=scratch, policy=denying) as sandbox:
        assert sandbox.execute(["python3", "-c", DEEP]).wait().exit_code == 0
        by_du = int(sh(sandbox, "du -scB1 /workspace /chat | tail -1").split()[0])
        assert ask(master, sandbox, "disk_usage") == by_du > MIB


@pytest.mark.backends("docker")
def test_a_wait_on_a_tcp_agent_outlasts_quiet_and_ends_when_its_connection_is_cut(
    master, client, chat, monkeypatch
):
    monkeypatch.setattr("master_service.adapter.agents.link._QUIET_SECONDS", 0.2)
    monkeypatch.setattr("master_service.adapter.agents.link._PING_SECONDS", 3)
    info = client.create(chat, policy={"network": {"mode": "open"}}).info
    opened, cut, chunks = [], set(), asyncio.Queue()

    async def relay(reader, writer):
        """A connection that is cut stays open, and carries nothing more."""

        async def carry(source, target):
            with contextlib.closing(target):
                while data := await source.read(65536):
                    chunks.put_nowait(data)
                    if writer not in cut:
                        target.write(data)

        opened.append(writer)
        far_reader, far_writer = await asyncio.open_connection(*info.address.rsplit(":", 1))
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async def wait_through_a_cut():
        server = await asyncio.start_server(relay, "127.0.0.1", 0)
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with link_of(master) as link, asyncio.timeout(30):
            waiting = asyncio.create_task(link.pull(info.sandbox_id, address, Cursor(), wait=True))
            for _ in range(30):
                await chunks.get()
            assert not waiting.done()
            cut.update(opened)
            with pytest.raises(Refusal, match="does not answer"):
                await waiting
            await link.ping(info.sandbox_id, address)
        server.close()

    asyncio.run(wait_through_a_cut())
