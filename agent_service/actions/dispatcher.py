"""Takes each proposed action through its states, and remembers the recent ones."""

import asyncio
import collections
import contextlib
import hashlib
import itertools
import logging
from collections.abc import Callable, Iterator

from google.protobuf.message import Message

from agent_service.actions.action import Action, Kind, State, Work, cancellation
from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.freezer import Freezer
from agent_service.actions.gatekeeper import Gatekeeper
from agent_service.actions.output import OutputBudget
from agent_service.approvals.outbox import Outbox
from agent_service.confine.passages import passages
from sandward.agent.v1.action_pb2 import Result
from sandward.policy.v1.risk_pb2 import Risk
from sandward.wire import fields
from sandward.wire.boot import STOPPED, AgentSettings
from sandward.wire.errors import Reason, Refusal

REMEMBERED_ACTIONS = 1000

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        settings: AgentSettings,
        gatekeeper: Gatekeeper,
        outbox: Outbox,
        checkpointer: Checkpointer,
        freezer: Freezer,
    ) -> None:
        self._checkpointer, self._freezer = checkpointer, freezer
        self._gatekeeper = gatekeeper
        self._outbox = outbox
        self._live_limit = settings.live_actions
        self._budget = OutputBudget(settings.action_output_bytes, settings.sandbox_output_bytes)
        self._numbers = itertools.count(1)
        self._actions: dict[str, Action] = {}
        self._requests: dict[str, Action] = {}
        self._live: dict[Action, asyncio.Task[None]] = {}
        self._ended: collections.deque[tuple[Action, str]] = collections.deque()

    def __iter__(self) -> Iterator[Action]:
        return iter(self._actions.values())

    def get(self, action_id: str) -> Action:
        if action := self._actions.get(action_id):
            return action
        raise Refusal(
            Reason.ACTION_NOT_FOUND,
            f"no action {action_id!r}; the sandbox knows the last {REMEMBERED_ACTIONS} since it started",
        )

    def submit(self, prepare: Callable[[], Work], lease_id: str, request: Message) -> Action:
        """A new action for what `prepare` gives, or the one that an earlier copy of the request made."""
        request_id = fields.request_id(getattr(request, "request_id", ""))
        digest = _digest(request)
        if earlier := self._requests.get(request_id):
            if digest != earlier.request_digest:
                problem = f"request_id: {request_id!r} was used for another request, action {earlier.id}"
                raise Refusal(Reason.REQUEST_ID_REUSED, problem, field="request_id")
            return earlier
        self._outbox.check_room()
        if self._freezer.is_frozen:
            raise Refusal(Reason.WRONG_STATE, "the sandbox is paused; resume it first")
        work = prepare()
        if len(self._live) >= self._live_limit and work.kind != Kind.KIND_ENTRYPOINT:
            work.release()
            problem = f"{self._live_limit} actions are live, which is the limit; wait for one or cancel one"
            raise Refusal(Reason.TOO_MANY_ACTIONS, problem)

        action = Action(next(self._numbers), work, lease_id, request_id, self._budget)
        action.request_digest = digest
        self._actions[action.id] = action
        if request_id:
            self._requests[request_id] = action
        self._live[action] = asyncio.create_task(self._drive(action, request_id))
        return action

    async def withdraw(self, action: Action) -> None:
        """End an action that has not begun to execute."""
        self._live[action].cancel()
        await action.finished()

    async def seal(self) -> None:
        """Take no more, and end the rest: an outcome that came later would never reach the audit log."""
        self._outbox.sealed = True
        await asyncio.sleep(0)  # A task that is cancelled before its first step retires nothing.
        for action, driver in self._live.items():
            if not (action.state == State.STATE_EXECUTING and action.work.runs_to_its_end):
                driver.cancel()
        if self._live:
            await asyncio.wait(self._live.values())

    async def _drive(self, action: Action, request_id: str) -> None:
        try:
            async with action.work.turn():
                if await self._gatekeeper.evaluate(action):
                    await self._freezer.thawed()
                    action.advance(State.STATE_FINISHED, await self._perform(action))
        except asyncio.CancelledError:
            action.abandon(cancellation(STOPPED) if self._outbox.sealed else cancellation())
        except Exception:
            logger.exception("action %s failed", action.id)
            action.abandon(
                Result(
                    outcome=Result.OUTCOME_FAILED,
                    exit_code=125,
                    message="internal error in the sandbox agent",
                )
            )
        self._retire(action, request_id)

    async def _perform(self, action: Action) -> Result:
        """Its result waits for its checkpoint, so that one which names a checkpoint can be relied on."""
        work, only_reads = action.work, action.record.verdict.finding.risk == Risk.RISK_P3
        how = {
            "wanted": work.is_checkpointed,
            "only_reads": only_reads,
            "secured": bool(action.undoable_paths),
        }
        async with self._checkpointer.around(**how) as checkpointed:
            await self._freezer.thawed()
            action.advance(State.STATE_EXECUTING)
            with self._gatekeeper.provenance.running():
                result = await work.perform(action)
            passages.open()
        if checkpointed:
            # A stop doesn't wait for it, and mustn't turn a finished action into a cancelled one.
            with contextlib.suppress(asyncio.CancelledError):
                result.checkpoint_id = await self._checkpointer.after(
                    action.id, work.summary, action.undoable_paths
                )
        return result

    def _retire(self, action: Action, request_id: str) -> None:
        self._gatekeeper.audit_outcome(action)
        action.work.release()
        del self._live[action]
        self._ended.append((action, request_id))
        if len(self._ended) > REMEMBERED_ACTIONS:
            oldest, oldest_request_id = self._ended.popleft()
            oldest.output.trim(0)
            del self._actions[oldest.id]
            self._requests.pop(oldest_request_id, None)


def _digest(request: Message) -> bytes:
    content = request.DESCRIPTOR.full_name.encode() + request.SerializeToString(deterministic=True)
    return hashlib.sha256(content).digest()
