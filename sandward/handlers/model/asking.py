"""Gets a model's next reply, mending the request for as long as a refusal shows how."""

import asyncio
import re
from typing import Any

from sandward.handlers.functions import AgentError, Defer, Task
from sandward.handlers.model.conversation import Conversation
from sandward.handlers.model.errors import Cause, ProviderError
from sandward.handlers.model.prompt import Prompt, size_of
from sandward.handlers.model.provider import Provider
from sandward.handlers.model.replies import KNOWN_FIELDS, Message, Reply

# Of what can be trimmed in a request that was too long. With no tokenizer, the server is the only judge.
_KEPT_SHARE = 0.65
_SERVER_ERROR_TRIES = 3
_UNWANTED = re.compile(r"unsupported|unknown|unrecognized|unexpected|not (permitted|allowed|supported)", re.I)
_WANTS_REASONING = re.compile("reasoning|thinking|signature", re.I)
_NO_PICTURES = {"role": "user", "content": "Your code showed images, which can't be passed on to you."}


async def next_reply(
    provider: Provider,
    system: str,
    task: Task,
    conversation: Conversation,
    tools: list[Any],
    pictures: list[tuple[str, str]],
) -> Reply | None:
    """None if the server could not read the call that the model made."""
    shown, failures = _showing(pictures), 0
    while True:
        messages = Prompt(system, task, conversation).within(conversation.budget)
        try:
            return await provider.ask(task, [*messages, *shown], tools, conversation.position)
        except ProviderError as error:
            if error.cause == Cause.MALFORMED_CALL:
                return None
            if error.cause in (Cause.TOO_LONG, Cause.REFUSED) and pictures:
                shown, pictures = [_NO_PICTURES], []
            elif error.cause == Cause.TOO_LONG:
                prompt, size = Prompt(system, task, conversation), size_of(messages)
                conversation.budget = prompt.fixed_size + int((size - prompt.fixed_size) * _KEPT_SHARE)
                if size_of(prompt.within(conversation.budget)) >= size:
                    raise _outcome(error) from None
            elif error.cause == Cause.SERVER_FAILED and (failures := failures + 1) < _SERVER_ERROR_TRIES:
                await asyncio.sleep(0.25 * failures)
            elif not (error.cause == Cause.REFUSED and _adapt(task, conversation, messages, str(error))):
                raise _outcome(error) from None


def _adapt(task: Task, conversation: Conversation, messages: list[Message], refusal: str) -> bool:
    """Whether the next request will differ."""
    sent = {name for each in messages if each["role"] == "assistant" for name in each} - set(KNOWN_FIELDS)
    if _UNWANTED.search(refusal) and (named := sent.intersection(re.findall(r"\w+", refusal))):
        conversation.refused_fields += sorted(named)
        return True
    # An earlier task leaves only its answer's text.
    if _WANTS_REASONING.search(refusal) and task.earlier_turns and not conversation.quotes_turns:
        conversation.quotes_turns = True
        return True
    return False


def _outcome(error: ProviderError) -> AgentError | Defer:
    match error.cause:
        case Cause.RATE_LIMITED:
            return Defer("the model's quota", error.retry_after)
        case Cause.QUOTA_SPENT:
            return AgentError(f"the model's quota is spent ({error.status})", final=True)
        case Cause.TOO_LONG:
            return AgentError(f"it is too long for the model, even trimmed: {error}", final=True)
        case Cause.UNAUTHORIZED:  # Its text may quote part of the key.
            return AgentError(f"the model's server refused with {error.status}", final=True)
        case Cause.REFUSED:
            return AgentError(f"the model's server refused with {error.status}: {error}", final=True)
        case Cause.NO_COMPLETION:
            return AgentError(f"the model's server {error}")
    return AgentError(f"the model's server failed{f' with {error.status}' if error.status else ''}: {error}")


def _showing(pictures: list[tuple[str, str]]) -> list[Message]:
    """A tool's message can hold only text."""
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}} for kind, data in pictures
    ]
    said = {"type": "text", "text": "The images that your code showed:"}
    return [{"role": "user", "content": [said, *parts]}] if parts else []
