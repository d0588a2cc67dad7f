"""Keeps the credentials for the API server fresh.

A plugin runs again when its answer is about to expire, and files are read again each minute. Both also happen
when the server rejects what it was sent. The kubeconfig itself is read once, so that a change of its current
context can't move a running master to another cluster.
"""

import asyncio
import contextlib
import json
import logging
import math
import os
import signal
import time
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from kubernetes.aio import client, config
from kubernetes.aio.config.exec_provider import ExecProvider
from kubernetes.aio.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

PLUGIN_SECONDS = 20
REREAD_SECONDS = 60
RETRY_SECONDS = 5
_EXPIRY_MARGIN_SECONDS = 10
_SHOWN_CHARACTERS = 500

logger = logging.getLogger(__name__)


class _Loader(KubeConfigLoader):
    """The library's own waits for a plugin for ever, and goes on with no credentials if it fails."""

    plugin_expiry: float | None = None

    async def load_from_exec_plugin(self) -> bool:
        assert self._user
        status = await _run_plugin(ExecProvider(self._user["exec"]))
        if status.get("token"):
            self.token = f"Bearer {status['token']}"
        else:
            self.cert_file, self.key_file = (
                FileOrData(status, None, name, base64_file_content=False).as_file()
                for name in ("clientCertificateData", "clientKeyData")
            )
        expiry = status.get("expirationTimestamp")
        self.plugin_expiry = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        return True


class Credentials:
    def __init__(self, kubeconfig: Path | None) -> None:
        """Without a kubeconfig, they are the pod's own service account."""
        self._kubeconfig = kubeconfig
        self._loader: Any = None
        self._renewing = asyncio.Lock()
        self._due_time = self._quiet_until = -math.inf
        self._certificate = b""
        # The latest, after the one that it replaced, which a watch may still be using.
        self._clients: list[Any] = []
        self.version = 0
        # Why the last renewal failed, if it did.
        self.problem = ""

    async def api(self) -> Any:
        """With the old credentials, if renewing fails. None, if there have never been any."""
        if time.time() >= self._due_time:
            await self.renew(self.version)
        return self._clients[-1] if self._clients else None

    async def renew(self, stale_version: int) -> None:
        """Of the calls that found one version stale, only the first does the work."""
        async with self._renewing:
            if self.version != stale_version or time.time() < self._quiet_until:
                return
            try:
                async with asyncio.timeout(PLUGIN_SECONDS):
                    await self._load()
                self.version, self.problem = self.version + 1, ""
            except Exception as error:  # The library lets through those of each file and provider.
                problem = str(error) or f"its credential plugin gave no answer in {PLUGIN_SECONDS:g} s"
                if self._clients and not self.problem:
                    logger.warning("the credentials for Kubernetes could not be renewed: %s", problem)
                self.problem = problem
                self.back_off()

    def back_off(self) -> None:
        """Renew nothing for a moment, as it has just been of no use."""
        if time.time() >= self._quiet_until:
            self._quiet_until = time.time() + RETRY_SECONDS

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.pop().close()

    async def _load(self) -> None:
        settings, expiry = client.Configuration(), None
        if self._kubeconfig:
            self._loader = self._loader or _Loader(  # type: ignore[no-untyped-call]
                KubeConfigMerger(str(self._kubeconfig)).config, config_base_path=None
            )
            await self._loader.load_and_set(settings)
            expiry = self._loader.plugin_expiry
        else:
            config.load_incluster_config(settings, try_refresh_token=False)
        settings.api_key = {name: token.strip() for name, token in settings.api_key.items()}
        certificate = Path(settings.cert_file).read_bytes() if settings.cert_file else b""
        if self._clients and certificate == self._certificate:
            self._clients[-1].configuration.api_key = settings.api_key
        else:
            # An open connection goes on with the certificate that it began with.
            self._clients.append(client.ApiClient(settings))
            self._certificate = certificate
            if len(self._clients) > 2:
                await self._clients.pop(0).close()
        now = time.time()
        self._due_time = (
            now + REREAD_SECONDS
            if expiry is None
            else max(expiry - _EXPIRY_MARGIN_SECONDS, now + RETRY_SECONDS)
        )


async def _run_plugin(plugin: Any) -> dict[str, str]:
    """Gives the `status` of its ExecCredential."""
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": False}}
    env = plugin.env | {"KUBERNETES_EXEC_INFO": json.dumps(request)}
    name = f"its credential plugin {plugin.args[0]}"
    process = await asyncio.create_subprocess_exec(
        *plugin.args, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        output, errors = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    if process.returncode:
        said = errors.decode(errors="replace").strip()[-_SHOWN_CHARACTERS:]
        raise config.ConfigException(f"{name} exited with {process.returncode}: {said}")
    # The message leaves out its output, which may hold a secret.
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        answer = json.loads(output)
        status: dict[str, str] = answer["status"]
        is_whole = status.get("token") or (status["clientCertificateData"] and status["clientKeyData"])
        if is_whole and answer["apiVersion"] == plugin.api_version:
            return status
    raise config.ConfigException(f"{name} printed no ExecCredential of {plugin.api_version}")
