"""Makes a policy of what a create asks for. It only narrows its template's, whatever the key may do."""

import fnmatch
import re

from pydantic import Field

from sandward.client.errors import PermissionDeniedError
from sandward.gateway.e2b.bodies import Body
from sandward.gateway.e2b.errors import unsupported
from sandward.policy.v1.policy_pb2 import Network, Policy, StringList, Upstreams

MEBIBYTE = 2**20
_EVERYWHERE = {"0.0.0.0/0", "::/0"}
_WEB_PORTS = (80, 443)


class NetworkWishes(Body):
    allow_public_traffic: bool = True
    allow_out: list[str] = []
    deny_out: list[str] = []
    mask_request_host: str = Field(default="", pattern=r"^[!-~]*$")


class Wishes(Body):
    cpu_count: int = Field(0, ge=0, le=2**20)
    memory_mb: int = Field(0, ge=0, le=2**30, alias="memoryMB")
    allow_internet_access: bool = True
    network: NetworkWishes = NetworkWishes()


def narrowing(wishes: Wishes, granted: Policy) -> Policy:
    """What differs from `granted`, which has its profile's and the defaults filled in."""
    policy = Policy()
    for name, field, asked, unit in (
        ("cpuCount", "cpus", wishes.cpu_count, 1),
        ("memoryMB", "memory", wishes.memory_mb * MEBIBYTE, MEBIBYTE),
    ):
        limit = getattr(granted.limits, field)
        if limit and asked > limit:
            raise PermissionDeniedError(
                f"{name}: is above the {limit / unit:g} of profile {granted.profile!r}"
            )
        if asked not in (0, limit):
            setattr(policy.limits, field, asked)
    if granted.network.public_ports and not wishes.network.allow_public_traffic:
        policy.network.public_ports = False
    if not _EVERYWHERE.issuperset(wishes.network.deny_out):
        raise unsupported("network.denyOut with anything but 0.0.0.0/0")
    if wishes.network.deny_out or not wishes.allow_internet_access:
        if allowed := [each for host in wishes.network.allow_out for each in _allowed(host, granted)]:
            only = Network(mode=Network.MODE_ALLOWLIST, unlisted=Network.UNLISTED_DENY, upstreams=Upstreams())
            only.allow.CopyFrom(StringList(values=allowed))
            policy.network.MergeFrom(only)
        elif granted.network.mode != Network.MODE_NONE:
            policy.network.mode = Network.MODE_NONE
    elif granted.network.mode != Network.MODE_OPEN:
        for host in wishes.network.allow_out:
            _allowed(host, granted)
    return policy


def _allowed(given: str, granted: Policy) -> list[str]:
    if "/" in (host := given.lower().removesuffix("/32")):
        raise unsupported(f"network.allowOut with a range of addresses, {given[:100]},")
    if granted.network.mode == Network.MODE_OPEN:
        return [f"{host}:{port}" for port in _WEB_PORTS]
    listed = (each.rpartition(":") for each in granted.network.allow.values)
    found = [
        f"{host}:{port}" for name, _, port in listed if fnmatch.fnmatchcase(host, re.sub(r"\[", "[[]", name))
    ]
    if not found:
        raise PermissionDeniedError(
            f"network.allowOut: {given[:100]} is not allowed by profile {granted.profile!r}"
        )
    return found
