"""A sandbox lives until its timeout. The leases that an SDK holds are as long as the master grants."""

import contextlib
import time

from sandward.client.connection import duration
from sandward.client.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from sandward.gateway.e2b.calls import Calls
from sandward.master.v1 import sandbox_pb2 as pb
from sandward.master.v1.workspace_pb2 import DeleteWorkspaceRequest
from sandward.policy.v1.scope_pb2 import SCOPE_PORTS
from sandward.wire.e2b import ACCESS_REQUEST_ID

LONGEST_SECONDS = 366 * 24 * 3600
# A lease with more than this share left isn't worth a commit.
_FRESH_SHARE = 0.9


async def access_lease(calls: Calls, chat_id: str, timeout: float = 0) -> pb.Lease:
    """The same one for each key, for as long as it is renewed."""
    return await _lease(calls, pb.CreateLeaseRequest(chat_id=chat_id, request_id=ACCESS_REQUEST_ID), timeout)


async def traffic_lease(calls: Calls, chat_id: str, timeout: float = 0) -> pb.Lease:
    request = pb.CreateLeaseRequest(chat_id=chat_id, request_id="e2b ports", scopes=[SCOPE_PORTS])
    return await _lease(calls, request, timeout)


async def set_timeout(calls: Calls, chat_id: str, seconds: float | None) -> None:
    await calls.ask(
        "SetSandboxTimeout", pb.SetSandboxTimeoutRequest(chat_id=chat_id, timeout=duration(seconds))
    )


async def remove(calls: Calls, sandbox: pb.Sandbox) -> None:
    """With its files."""
    await calls.ask("DeleteSandbox", pb.DeleteSandboxRequest(chat_id=sandbox.chat_id, allow_missing=True))
    await remove_idle_files(calls, sandbox.chat_id)


async def remove_idle_files(calls: Calls, chat_id: str) -> None:
    """Not those of a live sandbox."""
    with contextlib.suppress(NotFoundError, FailedPreconditionError):
        await calls.ask("DeleteWorkspace", DeleteWorkspaceRequest(chat_id=chat_id))


async def _lease(calls: Calls, request: pb.CreateLeaseRequest, timeout: float) -> pb.Lease:
    request.ttl.FromSeconds(LONGEST_SECONDS)
    lease: pb.Lease = await calls.ask("CreateLease", request)
    if timeout > (longest := lease.ttl_cut_to.seconds or LONGEST_SECONDS):
        raise InvalidArgumentError(f"timeout: is more than the master's leases.max_ttl, {longest} s")
    if lease.expire_time.seconds - time.time() < max(timeout, longest * _FRESH_SHARE):
        renewal = pb.RenewLeaseRequest(chat_id=request.chat_id, lease_id=lease.lease_id, ttl=request.ttl)
        await calls.ask("RenewLease", renewal)
    return lease
