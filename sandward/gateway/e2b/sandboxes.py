"""The control routes for sandboxes. Each is a chat of its own."""

import contextlib
import hashlib
import os
import time
from typing import Annotated, Any

from pydantic import Field

from sandward.client.connection import duration
from sandward.client.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, SandwardError
from sandward.gateway.e2b import labels, lifetimes, snapshots, templates
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.calls import Calls
from sandward.gateway.e2b.describing import handle_of
from sandward.gateway.e2b.errors import form_of, unsupported
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.inside import Inside
from sandward.gateway.e2b.policies import Wishes, narrowing
from sandward.gateway.e2b.starting import start_template
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.policy.v1.policy_pb2 import Policy
from sandward.wire.e2b import ACCESS_REQUEST_ID

_Seconds = Annotated[int, Field(ge=0, le=lifetimes.LONGEST_SECONDS)]
_DEFAULT_SECONDS = 300
_MAX_FORKS = 20


class _AutoResume(Body):
    enabled: bool = False


class _Create(Wishes):
    template_id: str = Field("base", alias="templateID")
    timeout: _Seconds = _DEFAULT_SECONDS
    metadata: dict[str, str] = {}
    env_vars: dict[str, str] = {}
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: _AutoResume = _AutoResume()
    # Every sandbox has an access token.
    secure: bool = True


class _Timeout(Body):
    timeout: _Seconds


class _Pause(Body):
    memory: bool = True
    # A pause always needs the sandbox agent's answer.
    require_healthy_guest: bool = True


class _Connect(Body):
    timeout: _Seconds = _DEFAULT_SECONDS
    memory: bool = True


class _Fork(Body):
    timeout: _Seconds = _DEFAULT_SECONDS
    count: int = Field(1, ge=1, le=_MAX_FORKS)


async def create(exchange: Exchange) -> None:
    calls, wanted = exchange.with_key(), exchange.body(_Create)
    if wanted.auto_resume.enabled and not (wanted.auto_pause and wanted.auto_pause_memory):
        raise InvalidArgumentError("autoResume: needs autoPause, with memory")
    template = await templates.find(calls, wanted.template_id)
    built = template.settings
    wanted.cpu_count, wanted.memory_mb = wanted.cpu_count or built.cpus, wanted.memory_mb or built.memory_mb
    policy = narrowing(wanted, template.granted)
    pausing = Policy.ON_EXPIRY_PAUSE if wanted.auto_pause_memory else Policy.ON_EXPIRY_STOP
    on_expiry = pausing if wanted.auto_pause else Policy.ON_EXPIRY_DELETE
    settings = built.but(host_mask=wanted.network.mask_request_host, env={}, tags=[], cpus=0, memory_mb=0)
    common: dict[str, Any] = _for_any_new(wanted.timeout) | {
        "labels": settings.as_labels(labels.SANDBOX, wanted.metadata),
        "wake_on_use": wanted.auto_resume.enabled,
        "env": built.env | wanted.env_vars,
    }
    chat_id = _new_chat(key := exchange.headers.get("idempotency-key", ""))
    if key:  # An earlier sandbox with that key may have timed out.
        await lifetimes.remove_idle_files(calls, chat_id)
    if template.chat_id:
        if policy.ListFields():
            raise unsupported("changing the limits or the network of a snapshot")
        fork = pb.ForkSandboxRequest(
            chat_id=template.chat_id, new_chat_id=chat_id, on_expiry=on_expiry, **common
        )
        fork.checkpoint = snapshots.CHECKPOINT
        made = await calls.ask("ForkSandbox", fork)
    else:
        policy.MergeFrom(template.policy)
        policy.on_expiry = on_expiry
        made = await calls.ask(
            "CreateSandbox", pb.CreateSandboxRequest(chat_id=chat_id, policy=policy, **common)
        )
    await exchange.json(await _ready(exchange, calls, made, wanted.timeout), 201)


async def fork(exchange: Exchange, sandbox_id: str) -> None:
    calls, wanted = exchange.with_key(), exchange.body(_Fork)
    parent, results = await labels.look_up(calls, sandbox_id), list[dict[str, Any]]()
    if parent.state != parent.STATE_RUNNING:
        raise AlreadyExistsError(f"sandbox {sandbox_id} is paused; resume it first")
    for _ in range(wanted.count):
        request = pb.ForkSandboxRequest(
            chat_id=parent.chat_id, new_chat_id=_new_chat(""), **_for_any_new(wanted.timeout)
        )
        request.labels.update(parent.labels)
        request.wake_on_use = parent.wake_on_use
        try:
            made = await calls.ask("ForkSandbox", request)
            results.append({"sandbox": await _ready(exchange, calls, made, wanted.timeout)})
        except SandwardError as error:
            results.append({"error": {"code": form_of(error)[0], "message": str(error)}})
    await exchange.json(results, 201)


async def connect(exchange: Exchange, sandbox_id: str) -> None:
    calls, wanted = exchange.with_key(), exchange.body(_Connect)
    sandbox = await labels.look_up(calls, sandbox_id)
    chat_id, was = sandbox.chat_id, sandbox.state
    if was == sandbox.STATE_PAUSED and not wanted.memory:
        was = (await calls.ask("StopSandbox", pb.StopSandboxRequest(chat_id=chat_id))).state
    access = await lifetimes.access_lease(calls, chat_id, wanted.timeout)
    traffic = await lifetimes.traffic_lease(calls, chat_id, wanted.timeout)
    if was != sandbox.STATE_RUNNING:
        sandbox = await calls.ask("StartSandbox", pb.StartSandboxRequest(chat_id=chat_id))
    if (
        was != sandbox.STATE_RUNNING
        or sandbox.expire_time.ToMilliseconds() / 1000 < time.time() + wanted.timeout
    ):
        await lifetimes.set_timeout(calls, chat_id, wanted.timeout or _DEFAULT_SECONDS)
    if was == sandbox.STATE_STOPPED:
        await start_template(Inside.of(calls, sandbox, access.token))
    handle = handle_of(sandbox, exchange.domain, access, traffic)
    await exchange.json(handle, 200 if was == sandbox.STATE_RUNNING else 201)


async def set_timeout(exchange: Exchange, sandbox_id: str) -> None:
    calls, seconds = exchange.with_key(), exchange.body(_Timeout).timeout
    if (sandbox := await labels.look_up(calls, sandbox_id)).state != sandbox.STATE_RUNNING:
        raise NotFoundError(f"sandbox {sandbox_id} is paused")
    await _renew(calls, sandbox, seconds)
    await lifetimes.set_timeout(calls, sandbox.chat_id, seconds)
    await exchange.json(None, 204)


async def pause(exchange: Exchange, sandbox_id: str) -> None:
    calls, wanted = exchange.with_key(), exchange.body(_Pause)
    if (sandbox := await labels.look_up(calls, sandbox_id)).state != sandbox.STATE_RUNNING:
        raise AlreadyExistsError(f"sandbox {sandbox_id} is already paused")
    await _renew(calls, sandbox, 0)
    if wanted.memory:
        await calls.ask("PauseSandbox", pb.PauseSandboxRequest(chat_id=sandbox.chat_id))
    else:
        await calls.ask("StopSandbox", pb.StopSandboxRequest(chat_id=sandbox.chat_id))
        await lifetimes.set_timeout(calls, sandbox.chat_id, None)
    await exchange.json(None, 204)


async def kill(exchange: Exchange, sandbox_id: str) -> None:
    """One that has ended by itself still has files to remove."""
    calls = exchange.with_key()
    if not labels.is_live(sandbox := await labels.look_up(calls, sandbox_id, live=False)):
        await lifetimes.remove_idle_files(calls, sandbox.chat_id)
        raise NotFoundError(f"sandbox {sandbox_id!r} was not found")
    await lifetimes.remove(calls, sandbox)
    await exchange.json(None, 204)


def _new_chat(idempotency_key: str) -> str:
    return "e2b-" + hashlib.sha256(idempotency_key.encode() or os.urandom(16)).hexdigest()[:20]


def _for_any_new(timeout: int) -> dict[str, Any]:
    longest = duration(lifetimes.LONGEST_SECONDS)
    return {"ttl": longest, "request_id": ACCESS_REQUEST_ID, "timeout": duration(timeout or _DEFAULT_SECONDS)}


async def _renew(calls: Calls, sandbox: pb.Sandbox, timeout: int) -> None:
    await lifetimes.access_lease(calls, sandbox.chat_id, timeout)
    await lifetimes.traffic_lease(calls, sandbox.chat_id, timeout)


async def _ready(exchange: Exchange, calls: Calls, made: Any, timeout: int) -> dict[str, Any]:
    """`made` is the answer of a create or a fork."""
    if getattr(made, "reused", False):
        return handle_of(
            made.sandbox,
            exchange.domain,
            made.lease,
            await lifetimes.traffic_lease(calls, made.sandbox.chat_id),
        )
    try:
        traffic = await lifetimes.traffic_lease(calls, made.sandbox.chat_id, timeout)
        await start_template(Inside.of(calls, made.sandbox, made.lease.token))
    except SandwardError:
        with contextlib.suppress(SandwardError):
            await lifetimes.remove(calls, made.sandbox)
        raise
    return handle_of(made.sandbox, exchange.domain, made.lease, traffic)
