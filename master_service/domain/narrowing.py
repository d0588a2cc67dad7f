"""The rule that a caller who is no admin may only narrow its profile."""

from collections.abc import Callable

from master_service.domain.destinations import host_and_port, is_inner_address, is_listed
from master_service.domain.paths import is_chat_path, within
from master_service.domain.policy import Decision, Isolation, NetworkMode, Policy, policy_refusal
from sandward.wire.boot import HOME, WORKSPACE
from sandward.wire.errors import Reason, Refusal

_HIDDEN, _READABLE, _WRITABLE = range(3)


def check_narrows(policy: Policy, profile: Policy, resolve: Callable[[str], str]) -> None:
    """Both have their defaults filled in. `resolve` gives a host path with its links resolved."""

    def wider(attribute: str, problem: str) -> Refusal:
        return policy_refusal(attribute, f"{problem} profile {policy.profile!r}", Reason.POLICY_TOO_WIDE)

    if (policy.isolation or Isolation.PROCESS) < (profile.isolation or Isolation.PROCESS):
        raise wider("isolation", "is weaker than that of")
    if profile.backend and policy.backend != profile.backend:
        raise wider("backend", "is not the one pinned by")
    if policy.image != profile.image:
        raise wider("image", "is not the image of")
    if (policy.commands or 0) > (profile.commands or 0):
        raise wider("commands", "is looser than that of")
    for rule in policy.rules or ():
        if rule.decision == Decision.ALLOW and rule not in (profile.rules or ()):
            raise wider("rules", f"`{rule.match}` is not allowed by")
    for rule in profile.rules or ():
        kept = any(each.match == rule.match and each.decision <= rule.decision for each in policy.rules or ())
        if rule.decision != Decision.ALLOW and not kept:
            raise wider("rules", f"must keep the rule for `{rule.match}` of")
    if policy.entrypoint != profile.entrypoint:
        raise wider("entrypoint", "is not the entrypoint of")
    for tool in policy.tools or ():
        if profile.tools is not None and tool not in profile.tools:
            raise wider("tools", f"{tool} is not a tool of")
    if profile.staged and not policy.staged:
        raise wider("staged", "is required by")
    if (policy.network or NetworkMode.NONE) > (profile.network or NetworkMode.NONE):
        raise wider("network", "is wider than that of")
    for host in policy.allow or ():
        # The proxy is on the host, and reaches places that an open container doesn't.
        anyhow = profile.network == NetworkMode.OPEN and not is_inner_address(host_and_port(host)[0])
        if not (anyhow or is_listed(host, profile.allow or ())):
            raise wider("allow", f"{host} is not allowed by")
    for name in ("memory", "cpus", "processes"):
        if getattr(profile, name) and getattr(policy, name) > getattr(profile, name):
            raise wider(name, f"is above the {getattr(profile, name)} of")
    for path in profile.denied or ():
        if not any(within(path, each) for each in policy.denied or ()):
            raise wider("denied", f"must keep {path}, which is denied by")

    # Access changes only at a listed path, so comparing there compares everywhere.
    asked, granted = _access_table(policy, resolve), _access_table(profile, resolve)
    for path in asked:
        if _access(asked, path) > _access(granted, path):
            attribute = "read_write" if asked[path] == _WRITABLE else "read_only"
            raise wider(attribute, f"{path} is not granted that way by")
    for path in granted:
        if _access(asked, path) > _access(granted, path):
            raise wider("read_only", f"must keep {path}, which is read-only in")


def _access_table(policy: Policy, resolve: Callable[[str], str]) -> dict[str, int]:
    table = {WORKSPACE: _WRITABLE, HOME: _WRITABLE}
    for paths, access in ((policy.read_write, _WRITABLE), (policy.read_only, _READABLE)):
        table.update({path if is_chat_path(path) else resolve(path): access for path in paths or ()})
    return table


def _access(table: dict[str, int], path: str) -> int:
    nearest = max((folder for folder in table if within(path, folder)), key=len, default=None)
    return _HIDDEN if nearest is None else table[nearest]
