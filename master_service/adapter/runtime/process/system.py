"""The part of the host that a process sandbox sees: its tools, read-only."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from master_service.adapter.runtime.layout import HOSTS_PROCESSORS, Bind, Layout
from master_service.adapter.runtime.process.public_config import public_config
from master_service.domain.paths import RESERVED, folders_above, overlap, within
from master_service.domain.policy import NetworkMode
from master_service.domain.sandbox import Plan
from sandward.wire.boot import AGENT_CODE

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /libx32"
# What tools need though it is generated, or a host may have changed it. See public_config.py for the rest.
_SYSTEM_CONFIG = """
    alternatives ca-certificates crypto-policies fonts inputrc ld.so.cache magic mime.types
    os-release perl pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs protocols services
    ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone vim
"""
_VERSIONED_CONFIG = ("java-", "python3")
_NETWORK_CONFIG = "hosts resolv.conf"
# A sandbox has its own, or none.
_OWN_CONFIG = "group hostname hosts localtime nsswitch.conf passwd resolv.conf"
_VAR_TMP = "/var/tmp"
_COPY = f"{AGENT_CODE}/etc"

logger = logging.getLogger(__name__)


def system_layout(plan: Plan) -> Layout:
    layout, policy = Layout(), plan.policy
    for path in filter(os.path.exists, _SYSTEM.split()):
        layout.grant(path, os.path.realpath(path))
    names = (_SYSTEM_CONFIG + (_NETWORK_CONFIG if policy.network == NetworkMode.OPEN else "")).split()
    names += [each for each in os.listdir("/etc") if each.startswith(_VERSIONED_CONFIG)]
    paths = (*plan.host_paths, *(policy.denied or ()), plan.working_directory)
    if not any(overlap(_VAR_TMP, name) for each in paths for name in (each, os.path.realpath(each))):
        layout.links[_VAR_TMP] = "/tmp"
    if within(zone := os.path.realpath("/etc/localtime"), "/usr"):
        layout.links["/etc/localtime"] = zone  # Programs read the zone's name from the link.
    else:
        names.append("localtime")
    for path in filter(os.path.exists, (*(f"/etc/{name}" for name in names), HOSTS_PROCESSORS)):
        layout.binds[path] = Bind(os.path.realpath(path))
    return layout


def beside_copies(copied: Iterable[str], layout: Layout) -> list[str]:
    """Scratch folders. Package managers keep locks and logs beside a cache."""
    parents = filter(layout.has_room_for, sorted(set(map(os.path.dirname, copied)) - {"/tmp"}))
    # There, the workload could move the agent's code or configuration aside.
    guarded = (*RESERVED, "/etc")
    return [each for each in parents if not any(overlap(each, own) for own in guarded)]


def add_public_config(layout: Layout, cache: Path) -> None:
    """Call last: it fills only the places that the policy has neither granted nor denied."""
    if any(within("/etc", each) for each in layout.withheld) or layout.mount_of("/etc"):
        return
    try:
        copy = public_config(cache / "system", frozenset((_SYSTEM_CONFIG + _OWN_CONFIG).split()))
    except OSError as error:
        logger.warning("programs will lack their packages' files in /etc, as no copy can be kept: %s", error)
        return
    taken = {*layout.binds, *layout.files, *layout.links, *layout.withheld}
    above_taken = {folder for each in taken if each.startswith("/etc/") for folder in folders_above(each)}

    def link(folder: str) -> None:
        """One mount and many links, since each mount slows a start."""
        for entry in os.scandir(f"{copy}{folder}"):
            if (inside := f"/etc{folder}/{entry.name}") in above_taken and inside not in taken:
                if entry.is_dir(follow_symlinks=False):
                    link(f"{folder}/{entry.name}")
            elif inside not in taken:
                target = os.readlink(entry) if entry.is_symlink() else f"{_COPY}{folder}/{entry.name}"
                layout.links[inside] = target
            elif inside in layout.withheld and not entry.is_symlink():
                layout.masks[f"{_COPY}{folder}/{entry.name}"] = entry.is_dir()

    link("")
    layout.binds[_COPY] = Bind(os.path.realpath(copy))
