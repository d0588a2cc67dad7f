"""The use cases on a real database, with a backend, agents and a clock that the test controls."""

import asyncio
import contextlib
import dataclasses
import gc
import random
import weakref
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from master_service.adapter.egress.proxies import Proxies
from master_service.adapter.host.paths import LocalPaths
from master_service.adapter.volumes.folders import ChatStorage
from master_service.adapter.volumes.local import LocalVolumes
from master_service.domain.identity import Key, Tenant
from master_service.domain.policy import Isolation
from master_service.domain.quotas import Quotas
from master_service.domain.roles import Role
from master_service.domain.sandbox import Lifetimes, State
from master_service.domain.tickets import ActionSubject, EventBatch, Ticket
from master_service.domain.tokens import TokenMint
from master_service.repository import task_tables
from master_service.repository.chats import SqlChatStore
from master_service.repository.database import Database
from master_service.repository.keys import SqlKeyStore
from master_service.repository.ledger import SqlLedger
from master_service.repository.replicas import Alone
from master_service.repository.sandboxes import SqlSandboxStore
from master_service.repository.spares import SqlSpareStore
from master_service.usecase.admission import Admission
from master_service.usecase.approvals import Approvals
from master_service.usecase.background import TaskOwner
from master_service.usecase.changes import Changes
from master_service.usecase.leases import Leases
from master_service.usecase.pools import Pools
from master_service.usecase.ports.runtime import NotRunning, Running
from master_service.usecase.reconciler import Reconciler
from master_service.usecase.sandboxes import Sandboxes, SandboxRequest
from master_service.usecase.supervision.backends import Backends
from master_service.usecase.supervision.events import EventCollector
from master_service.usecase.supervision.parts import Parts
from master_service.usecase.supervision.supervisor import Supervisors
from master_service.usecase.workspaces import Workspaces
from sandward.wire.errors import Reason, Refusal

CALLER = Key("k", "caller", "default", frozenset(Role), "hash", 0)


class FakeBackend:
    """The Runtime, AgentLink and Telemetry ports."""

    name, isolations, local, issue_certificate = "fake", (Isolation.PROCESS,), True, bytes

    enforces, root_stand_in = frozenset(), 0

    def __init__(self):
        self.present, self.running, self.pushed = set(), set(), {}
        self.broken, self.events = set(), []
        self.hung, self.may_answer = set(), asyncio.Event()
        self.may_start = asyncio.Event()
        self.may_start.set()

    def _check(self, step, reason=Reason.BACKEND_UNAVAILABLE):
        if step in self.broken:
            raise Refusal(reason, f"{step} is broken")

    def sandbox_event(self, event, sandbox):
        self.events.append(event)

    def objections(self, policy):
        return {}

    async def provision(self, sandbox_id):
        self.present.add(sandbox_id)

    async def start(self, spec):
        self.running.add(spec.id)
        await self.may_start.wait()
        self._check("address")
        return "address"

    async def stop(self, sandbox_id):
        self._check("stop")
        self.running.discard(sandbox_id)

    async def deprovision(self, sandbox_id):
        await self.stop(sandbox_id)
        self.present.discard(sandbox_id)

    async def inspect(self, sandbox_id):
        self._check("inspect")
        return Running("address") if sandbox_id in self.running else NotRunning("gone")

    async def wait(self, sandbox_id):
        await asyncio.Event().wait()

    async def list_ids(self):
        return set(self.present)

    async def sync(self, sandbox, address):
        self._check("sync", Reason.AGENT_UNREACHABLE)
        await self._unless_hung(sandbox.id)
        self.pushed[sandbox.id] = {lease.id for lease in sandbox.leases if not lease.revoked}

    async def _unless_hung(self, sandbox_id):
        if sandbox_id in self.hung:
            await self.may_answer.wait()

    async def decide(self, ticket, address):
        await self._unless_hung(ticket.sandbox_id)

    async def ping(self, sandbox_id, address):
        self._check("sync", Reason.AGENT_UNREACHABLE)

    async def await_entrypoint(self, sandbox, address):
        pass

    async def pull(self, sandbox_id, address, cursor, *, wait=False, seal=False):
        await self._unless_hung(sandbox_id)
        if wait:
            await asyncio.Event().wait()
        return EventBatch("boot", [])

    async def disconnect(self, sandbox_id):
        pass


@pytest.fixture
async def world(tmp_path, database_url):
    with contextlib.closing(Database(database_url or tmp_path / "master.db")) as database:
        await database.open()
        world = SimpleNamespace(
            now=1000.0, backend=FakeBackend(), store=SqlSandboxStore(database), database=database
        )

        def clock():
            return world.now

        fake, mint, ledger = world.backend, TokenMint("key"), SqlLedger(database)
        volumes, proxies, chats = LocalVolumes(tmp_path, 0, fake), Proxies(tmp_path), SqlChatStore(database)
        backends = Backends([fake], volumes, proxies, fake, mint)
        events = EventCollector(ledger, fake, proxies, clock, 60, fake)
        parts = Parts(world.store, backends, volumes, fake, events, mint, clock, fake, Alone(), TaskOwner())
        supervisors = world.supervisors = Supervisors(parts)
        world.leases = Leases(world.store, supervisors, mint, Lifetimes(10, 100, 250), clock)
        admission = Admission({"default": Tenant()}, [fake], LocalPaths(), [])
        changes = Changes(chats, volumes.stages, ledger, supervisors, world.leases, clock, 60)
        spares = SqlSpareStore(database, Alone())
        pools = Pools(spares, admission, parts)
        world.sandboxes = Sandboxes(
            world.store, admission, changes, pools, supervisors, world.leases, clock, volumes, fake
        )
        world.workspaces = Workspaces(chats, volumes, supervisors, clock, idle_ttl=50)
        world.approvals = Approvals(
            ledger, world.store, fake, proxies, changes, supervisors, clock, admission.tenants
        )
        world.reconciler = Reconciler(supervisors, spares, SqlKeyStore(database))

        async def create(chat="c", **options):
            return (await world.sandboxes.create(CALLER, SandboxRequest(chat, **options)))[0]

        world.create, world.latest = create, lambda chat="c": world.store.latest("default", chat)
        async with parts.tasks:
            yield world
            fake.may_answer.set()


async def finished(sweep):
    await asyncio.gather(*await sweep)


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("step", ["address", "sync"])
async def test_a_started_sandbox_is_removed_when_it_cannot_be_reached(world, step):
    world.backend.broken.add(step)
    with pytest.raises(Refusal):
        await world.create()
    assert not world.backend.present and not world.backend.running
    assert ((await world.latest()).state, step in (await world.latest()).reason) == (State.FAILED, True)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_started_sandbox_is_removed_when_saving_it_fails(world):
    trigger = """CREATE TRIGGER failing BEFORE UPDATE ON sandboxes WHEN NEW.state = 'RUNNING'
        BEGIN SELECT RAISE(ABORT, 'no'); END"""
    await world.database.transact(lambda connection: connection.exec_driver_sql(trigger))
    with pytest.raises(sa.exc.IntegrityError):
        await world.create()
    assert not world.backend.present and not world.backend.running
    assert (await world.latest()).state == State.FAILED


async def test_a_cancelled_create_still_finishes(world):
    world.backend.may_start.clear()
    call = asyncio.create_task(world.create())
    while not world.backend.running:
        await asyncio.sleep(0)
    call.cancel()
    world.backend.may_start.set()
    assert {(await world.create()).sandbox.id} == world.backend.running


async def test_a_renewal_racing_expiry_leaves_it_renewed_or_gone(world):
    choices, outcomes = random.Random(1), set()
    for chat in map(str, range(40)):
        grant = await world.create(chat)
        world.now += 9.9

        async def expire():
            await asyncio.sleep(choices.choice([0, 0.001, 0.01]))
            world.now += 0.2
            await finished(world.reconciler.collect())

        async def renew(chat=chat, lease=grant.lease):
            await asyncio.sleep(choices.choice([0, 0.001, 0.01]))
            return await world.leases.renew(CALLER, chat, lease.id, None)

        # However slow the machine is, each side wins once.
        if chat == "0":
            await renew()
        if chat == "1":
            await expire()
        renewal, _ = await asyncio.gather(renew(), expire(), return_exceptions=True)
        renewed = not isinstance(renewal, Refusal)
        assert (await world.latest(chat)).state == (State.RUNNING if renewed else State.DELETED)
        assert (grant.sandbox.id in world.backend.running) == renewed
        outcomes.add(renewed)
    assert outcomes == {True, False}


async def test_leases_are_capped_by_max_ttl_and_the_maximum_lifetime(world):
    lease = (await world.create(ttl=9999)).lease
    assert lease.expire_time == 1100
    assert (await world.leases.renew(CALLER, "c", lease.id, 1)).expire_time == 1100
    for world.now in (1090, 1180):
        lease = await world.leases.renew(CALLER, "c", lease.id, None)
    assert lease.expire_time == 1250
    world.now = 1250
    await finished(world.reconciler.collect())
    assert (await world.latest()).reason == "it reached its maximum lifetime"


async def test_a_slow_start_takes_nothing_from_the_lease(world):
    async def create_slowly(seconds):
        world.backend.may_start.clear()
        call = asyncio.create_task(world.create(ttl=5))
        while not world.backend.running:
            await asyncio.sleep(0)
        world.now += seconds
        world.backend.may_start.set()
        return await call

    for _ in ("made", "started again"):
        grant = await create_slowly(60)
        await finished(world.reconciler.collect())
        assert (
            (await world.latest()).lease(grant.lease.id).expire_time
            == grant.lease.expire_time
            == world.now + 5
        )
        await world.sandboxes.stop(CALLER, "c")
    with pytest.raises(Refusal, match="maximum lifetime"):
        await create_slowly(200)


async def test_agents_that_hang_delay_no_other_chats_expiry_or_ticket(world):
    async def open_ticket(sandbox):
        origin = (sandbox.id, "default", sandbox.chat_id, sandbox.id, "boot", "action", "digest", "rule")
        ticket = Ticket(*origin, ActionSubject({}), world.now, world.now + 1, 0)
        await world.approvals.ledger.write("default", lambda page: page.save_ticket(ticket, None))

    for chat in map(str, range(40)):  # More than are looked at at once.
        await open_ticket(stuck := (await world.create(chat)).sandbox)
        world.backend.hung.add(stuck.id)
    world.now += 11
    async with asyncio.timeout(30):
        for sweep in (world.reconciler.collect, world.reconciler.sweep, world.approvals.sweep):
            await sweep()

    await open_ticket(sound := (await world.create()).sandbox)
    world.now += 2

    async def is_rejected():
        await world.approvals.sweep()
        ticket = await world.approvals.ledger.ticket(sound.id)
        return ticket.state.name == "REJECTED" and not ticket.undelivered

    async def has_ended():
        await world.reconciler.collect()
        return not (await world.latest()).live

    await until(is_rejected)
    world.now += 100
    await until(has_ended)
    assert world.backend.running == world.backend.hung


async def test_a_supervisor_lasts_only_as_long_as_its_sandbox(world):
    await world.create()
    supervisor = weakref.ref(world.supervisors.of("default", "c"))
    gc.collect()
    assert supervisor()
    await world.sandboxes.delete(CALLER, "c")

    async def is_gone():
        gc.collect()
        return supervisor() is None

    await until(is_gone)


async def test_what_cannot_be_reached_is_left_alone(world):
    await world.create()
    world.backend.broken.add("inspect")
    assert (await world.reconciler.reconcile()).unreachable("default") == 1
    assert (await world.latest()).state == State.RUNNING and world.backend.running


async def test_a_revocation_that_missed_the_agent_is_an_error_and_is_pushed_later(world):
    kept, revoked = await world.create(), await world.create()
    world.backend.broken.add("sync")
    with pytest.raises(Refusal):
        await world.leases.revoke(CALLER, "c", revoked.lease.id)
    assert "unreachable" in (await world.latest()).reason
    world.backend.broken.clear()

    async def answers():
        return not (await world.latest()).reason

    await until(answers)
    assert world.backend.pushed[kept.sandbox.id] == {kept.lease.id}


@pytest.mark.parametrize(
    ("interrupted", "settled"),
    [(State.STARTING, State.STOPPED), (State.STOPPING, State.STOPPED), (State.DELETING, State.DELETED)],
)
async def test_reconciliation_finishes_what_a_crash_interrupted(world, interrupted, settled):
    sandbox = (await world.create()).sandbox
    await world.store.save(dataclasses.replace(sandbox, state=interrupted, reason="asked"))
    await world.reconciler.reconcile()
    assert (await world.latest()).state == settled and not world.backend.running


async def test_the_database_refuses_a_second_live_sandbox_and_a_stale_save(world):
    sandbox = (await world.create()).sandbox
    twin = dataclasses.replace(sandbox, id="twin", leases=[dataclasses.replace(sandbox.leases[0], id="l")])
    for write in (world.store.add(twin, Quotas()), world.store.save(dataclasses.replace(sandbox, version=0))):
        with pytest.raises(Refusal) as caught:
            await write
        assert caught.value.reason == Reason.CONCURRENT_CHANGE
    assert await world.store.live() == [sandbox]


async def test_a_revoked_key_loses_its_leases_while_the_backend_is_down(world):
    keys, other = (
        SqlKeyStore(world.database),
        dataclasses.replace(CALLER, id="o", name="other", token_hash="o"),
    )
    await keys.add(other)
    kept = await world.create()
    await world.sandboxes.create(other, SandboxRequest("c"))
    world.backend.broken.add("inspect")
    await keys.revoke(other.id, world.now)
    await finished(world.reconciler.collect())
    assert world.backend.pushed[kept.sandbox.id] == {kept.lease.id}


async def test_only_files_that_stay_idle_expire(world, tmp_path):
    folders = {}
    for chat in ("idle", "back", "busy"):
        storage = ChatStorage.of(tmp_path, (await world.create(chat, ttl=100)).sandbox.storage_id)
        folders[chat] = storage.folder
    for chat in ("idle", "back"):
        await world.sandboxes.delete(CALLER, chat)
    world.now += 49
    await finished(world.workspaces.expire())
    assert all(folder.exists() for folder in folders.values())
    await world.create("back")
    world.now += 2
    await finished(world.workspaces.expire())
    assert [chat for chat, folder in folders.items() if folder.exists()] == ["back", "busy"]
    assert not list((tmp_path / "trash").iterdir())
    assert (await world.create("idle")).sandbox.storage_id != folders["idle"].name


async def test_pages_cover_every_sandbox_once(world):
    for chat in "abcde":
        await world.create(chat)
    first, position = await world.store.page("default", {}, ended=False, after=0, size=3)
    second, end = await world.store.page("default", {}, ended=False, after=position, size=2)
    assert ([each.chat_id for each in first + second], end) == (list("abcde"), 0)


async def test_the_migrations_make_the_declared_tables_on_a_durable_database(world, database_url):
    def inspect(connection):
        checks = (
            ["SHOW synchronous_commit"] if database_url else ["PRAGMA journal_mode", "PRAGMA synchronous"]
        )
        settings = [connection.exec_driver_sql(each).scalar() for each in checks]
        return compare_metadata(MigrationContext.configure(connection), task_tables.metadata), settings

    assert await world.database.transact(inspect) == ([], ["on"] if database_url else ["wal", 2])


async def test_several_can_open_one_new_sqlite_file_at_once(tmp_path):
    for number in range(15):
        with contextlib.ExitStack() as stack:
            databases = [
                stack.enter_context(contextlib.closing(Database(tmp_path / str(number)))) for _ in range(4)
            ]
            assert len(set(await asyncio.gather(*(each.open() for each in databases)))) == 1
