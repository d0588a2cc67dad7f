"""Taking a checkpoint and undoing, as actions: so they pass the gate, and are audited."""

from typing import TYPE_CHECKING

from agent_service.actions.action import Action, Kind, Work
from agent_service.actions.checkpointer import Checkpointer
from agent_service.actions.output import Stream
from agent_service.approvals.provenance import Provenance
from agent_service.gate.findings import Risk
from agent_service.gate.judge import Judge
from sandward.agent.v1.action_pb2 import Result
from sandward.wire.errors import Refusal

if TYPE_CHECKING:
    from agent_service.checkpoints.history import History
    from agent_service.checkpoints.undoing import Undone


class _OnHistory(Work):
    runs_to_its_end = True
    is_checkpointed = False

    def __init__(self, checkpointer: Checkpointer) -> None:
        self._checkpointer = checkpointer
        self.refusal: Refusal | None = None

    async def perform(self, action: Action) -> Result:
        try:
            checkpoint_id, text = await self._checkpointer.use(lambda history: self._work(history, action))
        except Refusal as refusal:
            self.refusal = refusal
            return Result(outcome=Result.OUTCOME_FAILED, exit_code=125, message=str(refusal))
        action.output.append(Stream.STREAM_STDOUT, text.encode())
        return Result(outcome=Result.OUTCOME_EXITED, exit_code=0, checkpoint_id=checkpoint_id)

    def _work(self, history: "History", action: Action) -> tuple[str, str]:
        raise NotImplementedError


class TakeCheckpoint(_OnHistory):
    kind = Kind.KIND_TOOL

    def __init__(self, checkpointer: Checkpointer, name: str) -> None:
        super().__init__(checkpointer)
        self._name, self.summary = name, f"checkpoint {name}".strip()

    def submit_to(self, judge: Judge) -> None:
        judge.declared("checkpoint", Risk.P3, self.summary)

    def _work(self, history: "History", action: Action) -> tuple[str, str]:
        from sandward.wire.checkpoints.records import checked_name

        record = history.take(checked_name(self._name), "", only_if_changed=False, whatever_the_size=False)
        return record.id, f"took checkpoint {record.name or record.id}\n"


class Undo(_OnHistory):
    kind = Kind.KIND_UNDO

    def __init__(
        self, checkpointer: Checkpointer, provenance: Provenance, to: str, key_name: str = ""
    ) -> None:
        super().__init__(checkpointer)
        self._provenance, self._to = provenance, to
        self.summary = "undo" + (to and f" --to {to}") + (key_name and f" (for key {key_name!r})")
        self.undone: Undone | None = None

    def submit_to(self, judge: Judge) -> None:
        judge.declared("undo", Risk.P2, self.summary)

    def _work(self, history: "History", action: Action) -> tuple[str, str]:
        from agent_service.checkpoints.undoing import undo
        from sandward.wire.checkpoints.trees import LAYER

        def is_callers(path: str) -> bool:
            root, _, rest = path.partition("/")
            return (
                bool(history.folder)
                and root != LAYER
                and not self._provenance.is_own(f"{history.places.roots[root]}/{rest}")
            )

        before, after = self.undone = undo(history, self._to, action.id, is_callers)
        counts = f"{after.added} added, {after.modified} modified, {after.deleted} deleted"
        return after.id, f"{after.summary}\n{counts}\nto take this back, undo to {before.id}\n"
