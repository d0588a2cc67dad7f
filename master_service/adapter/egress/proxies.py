"""Starts and stops sandboxes' proxies, which outlive the master. It is the Egress port."""

import contextlib
import fcntl
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from master_service.adapter.egress.forking import ProxyForker
from master_service.adapter.egress.spool import Spool
from master_service.adapter.host import handle
from master_service.domain.destinations import SECRET_VARIABLE
from master_service.domain.policy import NetworkMode, Policy, Unlisted, policy_refusal
from master_service.domain.tickets import AgentEvent, Ticket
from sandward.wire.boot import EGRESS_LIST_NAME, EGRESS_SOCKET_NAME
from sandward.wire.errors import Reason, Refusal, failure_reason

if TYPE_CHECKING:
    from master_service.adapter.agents.link import GrpcAgentLink

_PASSED_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH")

logger = logging.getLogger(__name__)


class Proxies:
    def __init__(
        self, home: Path, parent_url: str | None = None, link: "GrpcAgentLink | None" = None
    ) -> None:
        """`link` signs decisions, for a policy that asks."""
        self._link = link
        self._root = home / "egress"
        self._parent_url = parent_url
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._forker: ProxyForker | None = None

    async def start(self, sandbox_id: str, policy: Policy) -> str | None:
        if policy.network != NetworkMode.ALLOWLIST:
            return None
        await self.stop(sandbox_id)
        folder = self._root / sandbox_id
        rules: dict[str, object] = {
            "allow": policy.allow,
            "upstreams": list(map(vars, policy.upstreams or ())),
        }
        if policy.proxy_asks:
            assert self._link
            rules |= {
                "public_key": self._link.signer.public_key.hex(),
                "ask_unlisted": policy.unlisted == Unlisted.ASK,
            }
        try:
            for each in ("socket", "refusals", *["decisions"] * policy.proxy_asks):
                (folder / each).mkdir(parents=True, exist_ok=True)
            (folder / "socket").chmod(0o755)
            if policy.allow or policy.unlisted == Unlisted.ASK:
                (folder / "socket" / EGRESS_LIST_NAME).write_text("\n".join(policy.allow or ()))
                (folder / "socket" / EGRESS_LIST_NAME).chmod(0o644)
            (folder / "rules").write_text(json.dumps(rules))
            await self._spawn(sandbox_id)
        except OSError as error:
            raise Refusal(
                failure_reason(error, Reason.LAUNCH_FAILED), f"its proxy can't start: {error}"
            ) from error
        return str(folder / "socket")

    async def revive(self, sandbox_id: str) -> None:
        folder = self._root / sandbox_id
        if (folder / "rules").exists() and not handle.is_running(folder / "process"):
            try:
                await self._spawn(sandbox_id)
            except (Refusal, OSError) as error:
                logger.warning("sandbox %s has no proxy, and so no network: %s", sandbox_id, error)

    async def stop(self, sandbox_id: str) -> None:
        (self._root / sandbox_id / "rules").unlink(missing_ok=True)
        await handle.kill(self._root / sandbox_id / "process")
        self._reap(sandbox_id)

    async def remove(self, sandbox_id: str) -> None:
        await self.stop(sandbox_id)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._root / sandbox_id)

    def events(self, sandbox_id: str) -> list[AgentEvent]:
        return Spool(self._root / sandbox_id / "refusals").read()

    def forget(self, sandbox_id: str, events: list[AgentEvent]) -> None:
        Spool(self._root / sandbox_id / "refusals").forget(events)

    def decide(self, ticket: Ticket) -> None:
        assert self._link
        folder = self._root / ticket.sandbox_id / "decisions"
        try:
            (folder / f".{ticket.id}").write_bytes(self._link.signed(ticket).SerializeToString())
            (folder / f".{ticket.id}").replace(folder / ticket.id)
        except FileNotFoundError:
            pass  # Its sandbox has ended.
        except OSError as error:
            problem = f"the proxy can't be told yet: {error.strerror}"
            raise Refusal(failure_reason(error, Reason.BACKEND_UNAVAILABLE), problem) from error

    async def _spawn(self, sandbox_id: str) -> None:
        self._reap(sandbox_id)
        folder = self._root / sandbox_id
        # Secrets join the rules only on their way to the proxy, and so are in no file.
        rules = json.loads((folder / "rules").read_text()) | {"parent": self._parent_url}
        for upstream in rules["upstreams"]:
            upstream["header"] = SECRET_VARIABLE.sub(_secret, upstream["header"])
        reading, writing = os.pipe()
        with open(writing, "wb") as stdin:
            with (
                open(reading, "rb"),
                _listener(folder / "socket") as listener,
                (folder / "log").open("wb") as log,
            ):
                pid = await self._new_process(sandbox_id, listener.fileno(), reading, log.fileno())
            handle.record(folder / "process", pid)
            text = json.dumps(rules).encode()
            if len(text) > fcntl.fcntl(stdin, fcntl.F_GETPIPE_SZ):  # The write must not wait for a reader.
                fcntl.fcntl(stdin, fcntl.F_SETPIPE_SZ, len(text))
            stdin.write(text)

    async def _new_process(self, sandbox_id: str, listener: int, stdin: int, log: int) -> int:
        spool = self._root / sandbox_id / "refusals"
        if self._forker and (pid := await self._forker.fork(spool, [listener, stdin, log])):
            return pid
        # The first has none to share its memory with, and `sandward run` would wait for the forker.
        self._forker = self._forker or ProxyForker(_run_package)
        child = self._children[sandbox_id] = _run_package(listener, spool, stdin=stdin, log=log)
        return child.pid

    def _reap(self, sandbox_id: str) -> None:
        if child := self._children.pop(sandbox_id, None):
            child.poll()
        else:  # A forked one becomes this process's child if its forker ends.
            handle.reap(self._root / sandbox_id / "process")


def _run_package(
    fd: int, *arguments: Path, stdin: int = subprocess.DEVNULL, log: int = subprocess.DEVNULL
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-I", "-m", __package__, str(fd), *arguments],
        stdin=stdin,
        stdout=log,
        stderr=log,
        cwd="/",
        env={name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ},
        pass_fds=[fd],
        start_new_session=True,
    )


def _listener(folder: Path) -> socket.socket:
    """Bound here, it takes connections before the proxy has started; and by descriptor, at any depth."""
    (folder / EGRESS_SOCKET_NAME).unlink(missing_ok=True)
    fd = os.open(folder, os.O_PATH)
    try:
        listener = socket.create_server(f"/proc/self/fd/{fd}/{EGRESS_SOCKET_NAME}", family=socket.AF_UNIX)
    finally:
        os.close(fd)
    (folder / EGRESS_SOCKET_NAME).chmod(0o666)
    return listener


def _secret(variable: re.Match[str]) -> str:
    value = os.environ.get(variable[1], "").strip()
    if not re.fullmatch("[ -~]+", value):
        problem = f"{variable[1]} is not set in the master's environment, or is not one line of ASCII"
        raise policy_refusal("upstreams", problem, Reason.LAUNCH_FAILED)
    return value
