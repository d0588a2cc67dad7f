"""One watch on an installation's pods, and what a pod's status means."""

import asyncio
import collections
import logging
import weakref
from dataclasses import dataclass
from typing import Any

from master_service.adapter.runtime.endings import how_it_ended, last_words
from master_service.adapter.runtime.kubernetes.cluster import Cluster, Object
from master_service.adapter.runtime.kubernetes.objects import INSTALLATION_LABEL, SANDBOX_LABEL
from master_service.domain.paths import BUNDLE
from master_service.usecase.background import log_setback
from master_service.usecase.ports.runtime import NotRunning, Running
from sandward.wire.boot import AGENT_PORT
from sandward.wire.errors import Reason, Refusal

_RETRY_SECONDS = 1
_SYNC_SECONDS = 10
_REMEMBERED_ENDS = 10_000
_HOPELESS = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "CreateContainerError")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pending:
    why: str
    unschedulable: bool = False


State = Running | NotRunning | Pending
NO_AGENT = NotRunning("the image that `kubernetes.image` names has no agent; `make image` builds one")


def state_of(pod: Object) -> State:
    status = pod["status"]
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    states = [
        each.get("state", {})
        for kind in ("initContainer", "container")
        for each in status.get(f"{kind}Statuses") or ()
    ]
    # An init container's, until it has succeeded.
    container: Object = next(
        (each for each in states[:-1] if each.get("terminated", {}).get("exitCode") != 0), [{}, *states][-1]
    )
    if (disruption := conditions.get("DisruptionTarget", {})).get("status") == "True":
        return NotRunning(f"its pod was evicted: {_said(status if status.get('reason') else disruption)}")
    if status.get("reason") and status["phase"] == "Failed":
        return NotRunning(f"its pod failed: {_said(status)}")
    if "deletionTimestamp" in pod["metadata"]:
        return NotRunning("its pod was deleted")
    if ended := container.get("terminated"):
        if ended.get("reason") == "StartError" and BUNDLE in ended.get("message", ""):
            return NO_AGENT
        reason = (
            "it ran out of memory" if ended.get("reason") == "OOMKilled" else how_it_ended(ended["exitCode"])
        )
        words = last_words(ended.get("message", "").encode()).removeprefix("ready")
        return NotRunning(": ".join(filter(None, (reason, words))))
    if "running" in container and container is states[-1] and (ip := status.get("podIP")):
        return Running(f"[{ip}]:{AGENT_PORT}" if ":" in ip else f"{ip}:{AGENT_PORT}")
    if (waiting := container.get("waiting", {})).get("reason") in _HOPELESS:
        return NotRunning(f"its pod can't start: {_said(waiting)}")
    if (scheduling := conditions.get("PodScheduled", {})).get("status") == "False":
        return Pending(f"its pod can't be scheduled: {_said(scheduling)}", unschedulable=True)
    return Pending(f"its pod has not started: {_said(waiting) or status['phase']}")


def _said(part: dict[str, Any]) -> str:
    return ": ".join(filter(None, (part.get("reason"), part.get("message", "")[:500])))


class Pods:
    """By sandbox id. It may lag the cluster by a moment."""

    def __init__(self, cluster: Cluster, installation: str) -> None:
        self._cluster = cluster
        self._selector = f"{INSTALLATION_LABEL}={installation}"
        # With each pod's uid: a restarted sandbox's new pod has its old name.
        self.present: dict[str, tuple[str, State]] = {}
        self.ended: collections.OrderedDict[str, State] = collections.OrderedDict()
        self._synced = asyncio.Event()
        self._waiting: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()

    def next_change(self, sandbox_id: str) -> asyncio.Event:
        return self._waiting.setdefault(sandbox_id, asyncio.Event())

    async def require_synced(self) -> None:
        try:
            async with asyncio.timeout(_SYNC_SECONDS):
                await self._synced.wait()
        except TimeoutError:
            raise Refusal(Reason.BACKEND_UNAVAILABLE, "the cluster's pods can't be watched") from None

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            try:
                version = await self._list()
                while True:
                    async for event in self._cluster.watch(
                        "pods", labelSelector=self._selector, resourceVersion=version
                    ):
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            self._note(event["object"], deleted=event["type"] == "DELETED")
            except Exception as error:
                self._synced.clear()
                log_setback(logger, "the watch on pods begins again", error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _list(self) -> str:
        missing, query = set(self.present), {"labelSelector": self._selector, "limit": "500", "continue": ""}
        while True:
            page = await self._cluster.get("pods", **query)
            missing -= {self._note(pod, deleted=False) for pod in page["items"]}
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                break
        for sandbox_id in missing:
            del self.present[sandbox_id]
        for sandbox_id in list(self._waiting):
            self._wake(sandbox_id)
        self._synced.set()
        return str(page["metadata"]["resourceVersion"])

    def _note(self, pod: Object, *, deleted: bool) -> str:
        sandbox_id: str = pod["metadata"]["labels"].get(SANDBOX_LABEL, "")
        self.present[sandbox_id] = (pod["metadata"]["uid"], state := state_of(pod))
        if deleted:
            del self.present[sandbox_id]
            self.ended[sandbox_id] = state
            if len(self.ended) > _REMEMBERED_ENDS:
                self.ended.popitem(last=False)
        self._wake(sandbox_id)
        return sandbox_id

    def _wake(self, sandbox_id: str) -> None:
        if waiter := self._waiting.pop(sandbox_id, None):
            waiter.set()
