"""The built-in `command` agent: a program in the chat's sandbox, with the task as JSON on its stdin."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from sandward.client import Completed, ResourceExhaustedError
from sandward.handlers.functions import AgentError, Save, Task
from sandward.handlers.sandboxed import BuiltInAgent, chat_of, defer_if_held, find_action

_GIVEN = (
    "id",
    "input",
    "chat_id",
    "history",
    "attempt",
    "idempotency_key",
    "requester",
    "instruction",
    "messages",
)
_MAX_OUTPUT_BYTES = 2 * 2**20
_KEPT_CHARACTERS = 4000


class CommandAgent(BuiltInAgent):
    def __init__(self, settings: Mapping[str, Any], master: str, key_of: Callable[[str], str]) -> None:
        super().__init__(master, key_of)
        self._argv = settings["argv"]

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        given = json.dumps({name: task[name] for name in _GIVEN})
        request_id = f"{task.idempotency_key}/command"
        async with self.sandbox(task) as sandbox:
            if not task.checkpoint.get("sent"):
                await save({"sent": True})
            elif not await find_action(sandbox, request_id):
                raise AgentError("it was interrupted, and its sandbox can't say whether the command ran")
            try:
                process = await sandbox.execute(self._argv, stdin=given, request_id=request_id)
            except ResourceExhaustedError:
                await save({"sent": False})
                raise
            while not (process.action.HasField("start_time") or process.action.HasField("result")):
                defer_if_held(process.action)
                await process.next_state()
            done = await process.wait(capture_bytes=_MAX_OUTPUT_BYTES)
            if not (done.exit_code or done.missing_bytes):
                return await self._with_artifacts(task, _result_of(done))

        problem = done.action.result.message or (
            f"exit code {done.exit_code}" if done.exit_code else "too much output"
        )
        tails = {
            "stdout": done.text[-_KEPT_CHARACTERS:],
            "stderr": done.stderr.decode(errors="replace")[-_KEPT_CHARACTERS:],
        }
        # Asking a person the same thing again would only annoy them.
        raise AgentError(problem, tails, final=done.outcome in ("refused", "failed_to_start"))

    async def _with_artifacts(self, task: Task, result: dict[str, Any]) -> dict[str, Any]:
        """The program has no key, so it names the files to keep."""
        if isinstance(paths := result.get("artifact_paths"), list):
            async with self.client(task) as client:
                kept = [
                    await client.create_artifact(
                        chat_of(task), str(path), request_id=f"{task.idempotency_key}/{number}"
                    )
                    for number, path in enumerate(paths)
                ]
            result["artifact_ids"] = [each.artifact_id for each in kept]
        return result


def _result_of(done: Completed) -> dict[str, Any]:
    try:
        result = json.loads(done.stdout)
    except (ValueError, RecursionError):
        result = None
    return result if isinstance(result, dict) else {"text": done.text.strip()}
