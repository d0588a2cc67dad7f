"""The routes that tell of sandboxes: one, a list, or what one uses."""

import asyncio
import functools
import math
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, unquote

from sandward.agent.v1.agent_pb2 import GetUsageRequest
from sandward.client.errors import InvalidArgumentError
from sandward.gateway.e2b import labels, lifetimes
from sandward.gateway.e2b.exchange import Exchange
from sandward.gateway.e2b.pages import send_page
from sandward.gateway.e2b.policies import MEBIBYTE
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.policy.v1.policy_pb2 import Network, Policy

# The SDKs choose their features by it.
_ENVD_VERSION = "0.6.4"
_SAMPLE_SECONDS = 0.1
# Older SDKs give a time in milliseconds.
_MILLISECONDS_FROM = 10**11
# E2B's samples are this far apart, so a range that ended so lately is taken to hold the present.
_RESOLUTION_SECONDS = 5


def handle_of(sandbox: pb.Sandbox, domain: str, access: pb.Lease, traffic: pb.Lease) -> dict[str, Any]:
    return _detail(domain, sandbox) | {"envdAccessToken": access.token, "trafficAccessToken": traffic.token}


async def get(exchange: Exchange, sandbox_id: str) -> None:
    await exchange.json(_detail(exchange.domain, await labels.look_up(exchange.with_key(), sandbox_id)))


async def list_sandboxes(exchange: Exchange) -> None:
    query = exchange.query
    metadata = [
        f"{unquote(name)}={unquote(value)}" for name, value in parse_qsl(query.get("metadata", ""), True)
    ]
    states = set(",".join(query.getlist("state")).split(",")) - {""} or {"running", "paused"}
    if not states <= {"running", "paused"}:
        raise InvalidArgumentError("state: must be running or paused")
    try:
        since = datetime.fromisoformat(query.get("startedAfter") or "1970-01-01T00:00Z").timestamp()
    except ValueError:
        raise InvalidArgumentError("startedAfter: must be a time, as in RFC 3339") from None
    request = pb.ListSandboxesRequest(labels=[f"{labels.KIND}={labels.SANDBOX}", *metadata])
    found = [
        each
        for each in await exchange.with_key().all_of("ListSandboxes", request, "sandboxes")
        if labels.is_live(each)
        and _state(each) in states
        and each.create_time.ToMicroseconds() / 1e6 >= since
        and query.get("template") in (None, *_names(each))
    ]
    await send_page(exchange, found, functools.partial(_detail, exchange.domain))


async def metrics(exchange: Exchange, sandbox_id: str) -> None:
    """One sample, of the present."""
    calls, now = exchange.with_key(), int(time.time())
    sandbox, given = (
        await labels.look_up(calls, sandbox_id),
        (exchange.number("start", 0), exchange.number("end", now)),
    )
    start, end = (each // 1000 if each > _MILLISECONDS_FROM else each for each in given)
    if _state(sandbox) != "running" or not start <= now <= end + _RESOLUTION_SECONDS:
        await exchange.json([])
        return
    agent = calls.with_token((await lifetimes.access_lease(calls, sandbox.chat_id)).token)
    request = GetUsageRequest(chat_id=sandbox.chat_id)
    before, since = await agent.ask("GetUsage", request), time.monotonic()
    await asyncio.sleep(_SAMPLE_SECONDS)
    usage = await agent.ask("GetUsage", request)
    used = (usage.cpu_time.ToMilliseconds() - before.cpu_time.ToMilliseconds()) / 1000
    sample = {
        "timestamp": datetime.fromtimestamp(min(now, end), UTC).isoformat(),
        "timestampUnix": min(now, end),
        "cpuCount": math.ceil(usage.cpus),
        "cpuUsedPct": min(max(100 * used / (time.monotonic() - since) / (usage.cpus or 1), 0), 100),
        "memUsed": usage.memory_bytes,
        "memTotal": usage.memory_limit_bytes,
        "memCache": 0,
        "diskUsed": usage.disk_bytes,
        "diskTotal": usage.disk_limit_bytes,
    }
    await exchange.json([sample])


def _state(sandbox: pb.Sandbox) -> str:
    return "paused" if sandbox.state in (sandbox.STATE_PAUSED, sandbox.STATE_STOPPED) else "running"


def _names(sandbox: pb.Sandbox) -> tuple[str, str]:
    """Its template's id and name."""
    settings = labels.Settings.of(sandbox.labels)
    return settings.build_id or settings.template, settings.template


def _detail(domain: str, sandbox: pb.Sandbox) -> dict[str, Any]:
    policy, (template_id, alias), paused = sandbox.policy, _names(sandbox), _state(sandbox) == "paused"
    return {
        "sandboxID": sandbox.sandbox_id,
        "clientID": sandbox.chat_id,
        "templateID": template_id,
        "alias": alias,
        "envdVersion": _ENVD_VERSION,
        "domain": domain,
        "state": _state(sandbox),
        "startedAt": sandbox.create_time.ToJsonString(),
        "endAt": sandbox.expire_time.ToJsonString(),
        "expiresAt": sandbox.expire_time.ToJsonString() if paused else None,
        "pausedRetentionSeconds": None,
        "cpuCount": math.ceil(policy.limits.cpus),
        "memoryMB": policy.limits.memory // MEBIBYTE,
        "diskSizeMB": policy.limits.disk // MEBIBYTE,
        "metadata": labels.metadata_of(sandbox),
        "allowInternetAccess": policy.network.mode == Network.MODE_OPEN,
        "network": {"allowPublicTraffic": policy.network.public_ports},
        "lifecycle": {
            "onTimeout": "kill" if policy.on_expiry == Policy.ON_EXPIRY_DELETE else "pause",
            "autoResume": sandbox.wake_on_use,
        },
    }
