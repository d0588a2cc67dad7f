"""The built-in `model` agent: a tool-calling loop on an OpenAI-compatible endpoint.

It runs outside the sandbox, so its key never enters. The conversation is saved before each tool call,
so an attempt that comes again goes on where it was.
"""

import asyncio
import dataclasses
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import openai

from sandward.agent.v1.agent_pb2 import Report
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
from sandward.handlers.functions import AgentError, Defer, Save, Task
from sandward.handlers.sandboxed import SandboxedAgent, defer_if_held, find_action
from sandward.wire.errors import field_refusal
from sandward.wire.json_values import as_text
from sandward.wire.text import whole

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
_MAX_CONVERSATION_CHARACTERS = 200_000
_MAX_HISTORY_CHARACTERS = 20_000
_TRIED_CALLS, _TRIED_CHARACTERS = 20, 500
_SERVER_ERROR_RETRIES = 3


class ModelAgent(SandboxedAgent):
    def __init__(self, settings: Mapping[str, Any], master: str, key_of: Callable[[str], str]) -> None:
        super().__init__(master, key_of)
        key = os.environ.get(settings["api_key_env"], "").strip()
        if settings["api_key_env"] and not key:
            raise field_refusal("api_key_env", f"{settings['api_key_env']} is not set")
        # Its own retries would spend the attempt's time on a quota.
        self._client = openai.AsyncOpenAI(base_url=settings["base_url"], api_key=key or "none", max_retries=0)
        self._settings = settings

    async def run(self, task: Task, save: Save) -> Mapping[str, Any]:
        messages: list[dict[str, Any]] = list(task.checkpoint.get("messages", []))

        async def keep(*, unsent: bool = False) -> None:
            await save(
                {"messages": _shrunk(messages), "unsent": unsent, "context": {"tried": _tried(messages)}}
            )

        # Only the first unanswered call of a saved conversation can have been sent before.
        maybe_sent = bool(messages) and not task.checkpoint.get("unsent")
        if task.checkpoint.get("unsent"):
            await keep()
        async with self.sandbox(task) as sandbox:
            offered = await sandbox.list_tools(interpreter=self._settings.get("interpreter", False))
            tools = [*offered.definitions(), _GIVE_UP]
            while True:
                # Shown once and never saved, as one can be larger than all of a conversation.
                pictures: list[tuple[str, str]] = []
                for call in _unanswered(messages):
                    request_id = f"{task.idempotency_key}/{len(messages)}"
                    try:
                        answer = await _use_tool(
                            sandbox, call["function"], request_id, pictures, maybe_sent=maybe_sent
                        )
                    except ResourceExhaustedError:
                        await keep(unsent=True)
                        raise
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer})
                    maybe_sent = False
                    await keep()
                maybe_sent = False
                if sum(message["role"] == "assistant" for message in messages) >= self._settings["max_steps"]:
                    raise AgentError(
                        f"it had no answer after {self._settings['max_steps']} steps", final=True
                    )
                reply = await self._ask(
                    [*self._opening(task), *messages, *_showing(pictures)], tools, len(messages)
                )
                if not reply.get("tool_calls"):
                    if not reply["content"].strip():
                        raise AgentError("the model's answer was empty")
                    return {"text": reply["content"]}
                messages.append(reply)
                await keep()

    def _opening(self, task: Task) -> list[dict[str, Any]]:
        opening = [{"role": "system", "content": self._settings["system_prompt"] or _SYSTEM_PROMPT}]
        for question, answer in task.earlier_turns:
            opening += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        request = as_text(task.input)
        if task.history:
            attempts = json.dumps(list(map(dataclasses.asdict, task.history)), ensure_ascii=False)
            request += f"\n\nEarlier attempts at this failed:\n{attempts[-_MAX_HISTORY_CHARACTERS:]}"
        return [*opening, {"role": "user", "content": request}]

    async def _ask(self, messages: list[Any], tools: list[Any], position: int) -> dict[str, Any]:
        for retries_left in reversed(range(_SERVER_ERROR_RETRIES)):
            try:
                completion = await self._client.chat.completions.create(
                    model=self._settings["model"], messages=messages, tools=tools
                )
                return _reply(completion, position)
            except openai.RateLimitError as error:
                after = error.response.headers.get("retry-after", "")
                raise Defer(
                    "the model's quota", min(int(after), 3600) if after.isdecimal() else None
                ) from None
            except (openai.APIError, ValueError) as error:
                status = getattr(error, "status_code", 500)
                if 400 <= status < 500 and status != 408:
                    # Its text may quote part of the key.
                    detail = "" if status in (401, 403) else f": {error}"
                    raise AgentError(
                        f"the model's server refused with {status}{detail}", final=True
                    ) from None
                if not retries_left:
                    raise AgentError(f"the model's server failed: {error}") from None
                await asyncio.sleep(0.5 / retries_left)
        raise AssertionError("every retry returns or raises")


def _reply(completion: Any, position: int) -> dict[str, Any]:
    """Servers bend the format, so this keeps only what can be sent back to them."""
    try:
        message = completion.choices[0].message
        calls = [
            {
                "id": str(call.id or f"call_{position}_{index}"),
                "type": "function",
                "function": {
                    "name": _text(call.function.name or ""),
                    "arguments": _text(call.function.arguments or "{}"),
                },
            }
            for index, call in enumerate(message.tool_calls or ())
        ]
        return {
            "role": "assistant",
            "content": _text(message.content or ""),
            **({"tool_calls": calls} if calls else {}),
        }
    except (AttributeError, IndexError, TypeError):
        raise AgentError("the model's server did not answer with a chat completion") from None


def _text(value: object) -> str:
    """A reply that was cut short can end in half a character."""
    return whole(as_text(value))


def _unanswered(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for answered, message in enumerate(reversed(messages)):
        if message["role"] == "assistant":
            return list(message["tool_calls"][answered:])
    return []


async def _use_tool(
    sandbox: AsyncSandbox,
    function: dict[str, str],
    request_id: str,
    pictures: list[tuple[str, str]],
    *,
    maybe_sent: bool,
) -> str:
    """Adds to `pictures` those that it shows."""
    if function["name"] == "give_up":
        raise AgentError(f"it gave up: {_reason(function['arguments'])}", final=True)
    if maybe_sent:
        if (earlier := await find_action(sandbox, request_id)) is None:
            return _UNSURE
        # Run again, it would wait for the decision, on the attempt's time.
        defer_if_held(earlier)
    try:
        report: Report = await sandbox.run(ToolCall(**function), request_id=request_id)
    except (InvalidArgumentError, NotFoundError, PermissionDeniedError, FailedPreconditionError) as error:
        return f"Error: {error}"
    defer_if_held(report.action)
    pictures += await pictures_shown(report, sandbox)
    return report.text


def _showing(pictures: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """A tool's message can hold only text."""
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}} for kind, data in pictures
    ]
    said = {"type": "text", "text": "The images that your code showed:"}
    return [{"role": "user", "content": [said, *parts]}] if parts else []


def _reason(arguments: str) -> str:
    try:
        return str(json.loads(arguments)["reason"])
    except (ValueError, LookupError, TypeError):
        return arguments


def _shrunk(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The oldest tool output gives way when the conversation grows long."""
    excess = len(json.dumps(messages, ensure_ascii=False)) - _MAX_CONVERSATION_CHARACTERS
    for message in messages[:-1]:
        if excess > 0 and message["role"] == "tool":
            excess -= len(message["content"])
            message["content"] = "[left out to save room]"
    return messages


def _tried(messages: list[dict[str, Any]]) -> list[dict[str, str]]:
    calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
    answers = [message["content"] for message in messages if message["role"] == "tool"]
    return [
        {
            "tool": call["name"][:100],
            "arguments": call["arguments"][:_TRIED_CHARACTERS],
            "result": answer[-_TRIED_CHARACTERS:],
        }
        for call, answer in zip(calls, answers, strict=False)
    ][-_TRIED_CALLS:]
