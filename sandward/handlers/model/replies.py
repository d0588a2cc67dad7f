"""A model's reply: read leniently, as servers bend the format, and sent back so that a strict one takes it.

A reply keeps every field that it came with. Providers put their reasoning and its signatures in fields of
their own, on the message or on a call, and refuse a history that lacks them.
"""

import json
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, TypeAlias

from sandward.handlers.model.errors import Cause, ProviderError
from sandward.wire.json_values import as_text

Message: TypeAlias = dict[str, Any]

# On a call that the token limit may have shortened. Servers close its JSON, so it can look whole.
CUT_OFF = "sandward_cut_off"
KNOWN_FIELDS = ("role", "content", "tool_calls")
_LENGTH_REASONS = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_SERVER_REASONS = ("error", "abort", "insufficient_system_resource", "network_error")


@dataclass(frozen=True)
class Reply:
    message: Message
    finish_reason: str

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason in _LENGTH_REASONS


def reply_of(completion: Any, position: int) -> Reply:
    """`position` makes the ids that it has to invent unique."""
    try:
        choice = completion["choices"][0]
        reason = str(choice.get("finish_reason") or "").lower()
        if "malformed_function_call" in f"{reason} {choice.get('native_finish_reason')}".lower():
            raise ProviderError(Cause.MALFORMED_CALL, reason)
        if reason in _SERVER_REASONS:
            raise ProviderError(Cause.SERVER_FAILED, f"its answer ended with {reason}")
        message = {**choice["message"], "role": "assistant"}
        content = message.get("content") or ""
        message["content"] = content if _is_parts(content) else as_text(content)
        calls: list[Message] = []
        for call in message.pop("tool_calls", None) or ():
            # Nine letters and digits, which is all that Mistral takes.
            calls.append(_call(call, f"c{position:05}{len(calls):03}", [each["id"] for each in calls]))
    except (AttributeError, LookupError, TypeError):
        raise ProviderError(Cause.NO_COMPLETION, "did not answer with a chat completion") from None
    reply = Reply(message | ({"tool_calls": calls} if calls else {}), reason)
    if calls and reply.is_cut_off:
        calls[-1][CUT_OFF] = True
    return reply


def _call(call: Message, spare_id: str, taken: Container[str]) -> Message:
    function, given_id = call["function"], str(call.get("id") or "")
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return call | {
        "id": given_id if given_id and given_id not in taken else spare_id,
        "type": "function",
        "function": function
        | {
            "name": as_text(function.get("name") or ""),
            "arguments": arguments if arguments.strip() else "{}",
        },
    }


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(each, dict) for each in content)


def text_of(message: Message) -> str:
    if isinstance(content := message["content"], str):
        return content
    return "".join(as_text(part.get("text") or "") for part in content if part.get("type", "text") == "text")


def arguments_of(call: Message) -> dict[str, Any]:
    """Raises ValueError, with the cause, unless they are a JSON object."""
    try:
        arguments = json.loads(call["function"]["arguments"])
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("they are nested too deeply") from None
    if not isinstance(arguments, dict):
        raise ValueError("they are JSON, but no object")
    return arguments


def sendable(message: Message, refused_fields: Container[str]) -> Message:
    sent = {name: value for name, value in message.items() if name not in refused_fields}
    if calls := message.get("tool_calls"):
        sent["tool_calls"] = list(map(_repaired, calls))
    return sent


def _repaired(call: Message) -> Message:
    function = dict(call["function"])
    function["name"] = re.sub("[^A-Za-z0-9_-]", "_", function["name"])[:64] or "unnamed"
    try:
        arguments_of(call)
    except ValueError:
        function["arguments"] = "{}"
    return {name: value for name, value in call.items() if name != CUT_OFF} | {"function": function}
