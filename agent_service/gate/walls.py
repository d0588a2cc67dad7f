"""What a sandbox's policy itself keeps from doing lasting harm, so that nobody need be asked about it.

This counts only where the sandbox is undoable: where a checkpoint is taken before the action runs. Until then
the classes stand, whatever the policy shuts out; but for changes to a writable root, which is the sandbox's
own.
"""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterable
from dataclasses import replace

from agent_service.gate.file_view import FileView, within
from agent_service.gate.findings import Finding, Harm, Risk, Wall
from agent_service.gate.values import is_known
from sandward.policy.v1.policy_pb2 import Network, Policy
from sandward.wire.boot import EGRESS_PORT
from sandward.wire.hosts import host_and_port, is_inner_address, is_listed

_WEB_PORTS = (80, 443)
_SYSTEM = ("/bin", "/boot", "/etc", "/lib", "/lib64", "/nix", "/opt", "/sbin", "/snap", "/usr", "/var")
# A socket may appear at such a path at any moment.
_FOR_SOCKETS = re.compile(r"(/var)?/run(/.*)?|.*\.sock(et)?")
_MAX_SEARCHED_ENTRIES = 1_000_000
_SEARCH_KEPT_SECONDS = 60
_URL = re.compile(r"(?:(\w+)://)?(?:[^/@]*@)?(\[[^\]]*\]|[^/:?#]*)(?::([^/?#]*))?")
_LOOPBACK = re.compile(r"(.*\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|")
_BECAUSE = {
    Harm.FILES: (Wall.CHECKPOINTS, "which a checkpoint can bring back"),
    Harm.PACKAGES: (Wall.CHECKPOINTS, "which a checkpoint can bring back"),
    Harm.PROCESSES: (Wall.ISOLATION, "and reaches only the sandbox's own"),
    Harm.SERVER: (Wall.ISOLATION, "and reaches only the sandbox's own servers"),
    Harm.CODE: (Wall.CHECKPOINTS, "but reaches nothing that can't be undone"),
}
_OF_THE_ROOT = (Harm.SYSTEM, Harm.PACKAGES)
_FAILS = (Wall.ISOLATION, "which can only fail here")


class Walls:
    def __init__(self, policy: Policy) -> None:
        network, self._filesystem = policy.network, policy.filesystem
        self.is_open = network.mode == Network.MODE_OPEN
        self._has_proxy = network.mode == Network.MODE_ALLOWLIST
        self._allow = list(network.allow.values)
        self._asks_for_hosts = network.unlisted == Network.UNLISTED_ASK
        self._unguarded = {each.name for each in network.upstreams.values if not each.HasField("ask")}
        self._has_entrypoint = bool(policy.entrypoint.argv)
        # Whether a command could get a destructive request through to another machine.
        self.carries = bool(self.is_open or self._allow or self._asks_for_hosts or self._unguarded)
        self._found_socket: tuple[float, bool] | None = None

    def may_reach(self, url: str) -> bool:
        """Whether a request for it could leave the sandbox."""
        parts = _URL.match(url.lower())
        if self.is_open or not parts or not is_known(parts[2]):
            return self.carries
        scheme, host, port = parts.groups("")
        if not is_known(port):
            return self.carries and not _LOOPBACK.fullmatch(host)
        port = port or ("443" if scheme == "https" else "80")
        if not re.fullmatch("[0-9]{1,5}", port):
            return False
        if is_listed(f"{host}:{port}", self._allow):
            return True
        if not _LOOPBACK.fullmatch(host):
            return self._asks_for_hosts
        return int(port) == EGRESS_PORT and bool(self._unguarded)

    def may_cover(self, finding: Finding, files: FileView) -> bool:
        in_reach = bool(files.checkpointed) or (
            self._filesystem.writable_root and finding.harm in _OF_THE_ROOT
        )
        return in_reach and finding.risk <= Risk.P1 and not finding.decision

    def covering(self, findings: list[Finding], files: FileView) -> list[Finding]:
        """The same, with each that a wall covers as P2."""
        grave = {each for each in findings if self.may_cover(each, files)}
        covered = {harm for harm in {each.harm for each in grave} if self._covers(harm, files)}
        return [self._covered(each) if each in grave and each.harm in covered else each for each in findings]

    def _covered(self, finding: Finding) -> Finding:
        wall, because = _BECAUSE.get(finding.harm, _FAILS)
        if finding.harm in _OF_THE_ROOT and self._filesystem.writable_root:
            wall, because = Wall.ISOLATION, "in a root that is the sandbox's own"
        if finding.harm == Harm.CODE and self._has_proxy:
            wall = Wall.PROXY
        return replace(finding, risk=Risk.P2, reason=f"{finding.reason}, {because}", wall=wall)

    def _covers(self, harm: Harm, files: FileView) -> bool:
        wide = self.is_open or self._lists_more_than_the_web()
        match harm:
            case Harm.READ_ONLY:
                return True
            case Harm.FILES:
                return files.all_can_be_undone()
            case Harm.PACKAGES:
                return (
                    self._filesystem.writable_root and not self._filesystem.read_write.values
                ) or files.all_can_be_undone()
            case Harm.PROCESSES:
                return not self._has_entrypoint
            case Harm.SYSTEM:
                granted = self._filesystem.read_write.values
                writable = any(
                    within(one, other) or within(other, one) for one in granted for other in _SYSTEM
                )
                return not (writable or self._has_socket(files))
            case Harm.ENGINE:
                return not (wide or self._has_socket(files))
            case Harm.REMOTE:
                return not (self.carries or self._has_socket(files))
            case Harm.SERVER:
                return not self._has_entrypoint and self._covers(Harm.CODE, files)
            case Harm.CODE:
                return not (wide or self._unguarded or self._has_socket(files)) and files.all_can_be_undone()
        return False

    def _lists_more_than_the_web(self) -> bool:
        places = map(host_and_port, self._allow)
        return any(port not in _WEB_PORTS or is_inner_address(host) for host, port in places)

    def _has_socket(self, files: FileView) -> bool:
        """Whether one of the host's can be dialled. None can through an overlay."""
        if not self._found_socket or time.monotonic() - self._found_socket[0] > _SEARCH_KEPT_SECONDS:
            shown = self._filesystem.read_only.values
            found = any(map(_FOR_SOCKETS.fullmatch, (*shown, *self._filesystem.read_write.values)))
            self._found_socket = time.monotonic(), found or self._holds_socket(shown, files)
        return self._found_socket[1] or self._holds_socket(files.folders.granted, files)

    def _holds_socket(self, roots: Iterable[str], files: FileView) -> bool:
        files = replace(files, looks_left=_MAX_SEARCHED_ENTRIES)
        # A denied file shows as a socket.
        denied = set(map(files.resolve, self._filesystem.denied.values))
        pending, seen = list(set(map(files.resolve, roots))), 0
        while pending:
            if (path := pending.pop()) in denied:
                continue
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.lstat(files.locate(path)).st_mode) and not files.is_own(path):
                    return True
                with os.scandir(files.locate(path)) as entries:
                    for entry in entries:
                        seen += 1
                        if not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                            pending.append(os.path.join(path, entry.name))
            if seen > _MAX_SEARCHED_ENTRIES:
                return True
        return False
