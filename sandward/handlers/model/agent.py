"""The loop of replies and tool calls.

It runs outside the sandbox, so its key never enters. The conversation is saved before each tool call,
so an attempt that comes again goes on where it was.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from sandward.client import (
    AsyncSandbox,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    ToolCall,
)
from sandward.client.pictures import pictures_shown
from sandward.handlers.functions import CURRENT_STEP, AgentError, Defer, Save, Task
from sandward.handlers.model.asking import next_reply
from sandward.handlers.model.conversation import Conversation
from sandward.handlers.model.provider import Provider
from sandward.handlers.model.replies import CUT_OFF, Message, Reply, arguments_of, text_of
from sandward.handlers.sandboxed import BuiltInAgent, defer_if_held, find_action
from sandward.wire.telemetry import Providers
from sandward.wire.text import visible

_SYSTEM_PROMPT = (
    "You work in a Linux sandbox, whose files are in /workspace. Use the tools to do what the user asks, "
    "then answer in plain words. To hand over a file, give its full path in your answer. A person may reject "
    "a destructive command: if so, don't try to get the same effect another way. If you can't do the task, "
    "call give_up."
)
_UNSURE = "The service was interrupted, and it is not known whether this ran. Check before you repeat it."
_GIVE_UP = {
    "type": "function",
    "function": {
        "name": "give_up",
        "description": "Pass the task on to someone else.",
        "parameters": {
            "type": "object",
            "properties": {
                "reason": {"type": "string", "description": "What stood in the way, and what you learned."}
            },
            "required": ["reason"],
        },
    },
}
_CALL_CUT_OFF = "Error: your reply was cut off at its token limit, so this was not run. Make smaller calls."
_CALL_UNREAD = "Error: your tool call was malformed, so nothing was run. Its arguments must be a JSON object."
_MAX_CONTINUATIONS = 4
_QUOTED_CHARACTERS, _STEP_CHARACTERS = 200, 80


class ModelAgent(BuiltInAgent):
    def __init__(
        self, settings: Mapping[str, Any], master: str, key_of: Callable[[str], str], telemetry: Providers
    ) -> None:
        super().__init__(master, key_of)
        self._provider, self._settings = Provider(settings, telemetry), settings

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        conversation, settings = Conversation.restored(task.checkpoint), self._settings
        conversation.budget = conversation.budget or settings["context_characters"]

        async def keep(*, unsent: bool = False) -> None:
            await save(conversation.checkpoint() | {"unsent": unsent, CURRENT_STEP: _step(conversation)})

        # Only the first unanswered call of a saved conversation can have been sent before.
        maybe_sent = not task.checkpoint.get("unsent")
        if task.checkpoint.get("unsent") or not task.checkpoint:
            await keep()
        async with self.sandbox(task) as sandbox:
            offered = await sandbox.list_tools(interpreter=settings["interpreter"])
            system, tools = settings["system_prompt"] or _SYSTEM_PROMPT, [*offered.definitions(), _GIVE_UP]
            while True:
                # Shown once and never saved, as one can be larger than all of a conversation.
                pictures: list[tuple[str, str]] = []
                for call in conversation.unanswered():
                    request_id = f"{task.idempotency_key}/{conversation.position}"
                    try:
                        output = await _use_tool(sandbox, call, request_id, pictures, maybe_sent=maybe_sent)
                    except ResourceExhaustedError:
                        await keep(unsent=True)
                        raise
                    conversation.add({"role": "tool", "tool_call_id": call["id"], "content": output})
                    maybe_sent = False
                    await keep()
                maybe_sent = False
                if conversation.step_count >= settings["max_steps"]:
                    raise AgentError(f"it had no answer after {settings['max_steps']} steps", final=True)
                before = conversation.adaptations
                try:
                    reply = await next_reply(self._provider, system, task, conversation, tools, pictures)
                except Defer:
                    if conversation.adaptations != before:  # A wait that saves nothing costs no time.
                        await keep()
                    raise
                if answer := _take(reply, conversation):
                    return {"text": answer}
                await keep()


def _take(reply: Reply | None, conversation: Conversation) -> str:
    """Gives the model's whole answer; or adds to the conversation, for it to go on."""
    if reply is None:
        conversation.add({"role": "assistant", "content": "[a tool call]"})
        conversation.add({"role": "user", "content": _CALL_UNREAD})
    elif "content_filter" in reply.finish_reason:
        raise AgentError("the provider's content filter cut the answer off", final=True)
    elif reply.message.get("tool_calls"):
        conversation.add(reply.message)
    elif not text_of(reply.message).strip():
        if refusal := reply.message.get("refusal"):
            raise AgentError(f"the model refused: {refusal}", final=True)
        if reply.is_cut_off:
            raise AgentError("the model's answer was cut off at its token limit, with no text")
        raise AgentError("the model's answer was empty")
    elif not reply.is_cut_off:
        return conversation.answer(reply.message)
    elif len(conversation.pieces()) < _MAX_CONTINUATIONS:
        conversation.ask_for_the_rest(reply.message)
    else:
        raise AgentError(f"the model's answer was cut off {_MAX_CONTINUATIONS + 1} times", final=True)
    return ""


async def _use_tool(
    sandbox: AsyncSandbox,
    call: Message,
    request_id: str,
    pictures: list[tuple[str, str]],
    *,
    maybe_sent: bool,
) -> str:
    """Adds to `pictures` those that it shows."""
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    if name == "give_up":
        raise AgentError(f"it gave up: {_reason(call)}", final=True)
    if call.get(CUT_OFF):
        return _CALL_CUT_OFF
    try:
        arguments_of(call)
    except ValueError as error:
        began = arguments[:_QUOTED_CHARACTERS]
        return (
            f"Error: nothing was run, as the arguments must be a JSON object: {error}. Yours began: {began}"
        )
    if maybe_sent:
        if (earlier := await find_action(sandbox, request_id)) is None:
            return _UNSURE
        # Run again, it would wait for the decision, on the attempt's time.
        defer_if_held(earlier)
    try:
        report = await sandbox.run(ToolCall(name=name, arguments=arguments), request_id=request_id)
    except (InvalidArgumentError, NotFoundError, PermissionDeniedError, FailedPreconditionError) as error:
        return f"Error: {error}"
    defer_if_held(report.action)
    pictures += await pictures_shown(report, sandbox)
    return report.text


def _reason(call: Message) -> str:
    with contextlib.suppress(ValueError, KeyError):
        return str(arguments_of(call)["reason"])
    return str(call["function"]["arguments"])


def _step(conversation: Conversation) -> str:
    """For the person who waits."""
    if not (calls := conversation.unanswered()):
        return f"Step {conversation.step_count + 1}: thinking"
    subject = ""
    with contextlib.suppress(ValueError):
        arguments = arguments_of(calls[0])
        subject = str(arguments.get("command") or arguments.get("path") or "").strip().partition("\n")[0]
    doing = f"{calls[0]['function']['name']} {subject}".strip()
    return f"Step {conversation.step_count}: {visible(doing[:_STEP_CHARACTERS])}"
