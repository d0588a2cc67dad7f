"""The messages of one request, trimmed to a number of characters.

The system prompt and the request are always whole. A call never goes without its result, nor a reply without
its fields: a server would refuse either.
"""

import dataclasses
import json
from collections.abc import Iterator

from sandward.handlers.functions import Task
from sandward.handlers.model.conversation import LEFT_OUT, Conversation, tried
from sandward.handlers.model.replies import Message, sendable
from sandward.wire.json_values import as_text

_MAX_ATTEMPTS_CHARACTERS = 20_000
_LEAST_CHARACTERS = 300
_RECALLED_CALLS, _RECALLED_CHARACTERS = 5, 80
_SPEAKERS = {"follow_up": "The user", "reply": "The operator", "hand_back": "The operator, to the agent"}


class Prompt:
    def __init__(self, system: str, task: Task, conversation: Conversation) -> None:
        self._system, self._task, self._conversation = system, task, conversation
        self._turns = list(task.earlier_turns)
        self._steps = [
            [sendable(message, conversation.refused_fields) for message in step]
            for step in conversation.steps
        ]
        attempts = json.dumps(list(map(dataclasses.asdict, task.history)), ensure_ascii=False)
        self._attempts = attempts[-_MAX_ATTEMPTS_CHARACTERS:] if task.history else ""
        self._exchange = _exchange(task)

    @property
    def fixed_size(self) -> int:
        """Of what is never trimmed."""
        parts = (self._system, as_text(self._task.input), self._task.instruction)
        return len(json.dumps(parts, ensure_ascii=False))

    def within(self, budget: int | None) -> list[Message]:
        """Or as short as it can be."""
        if budget is not None:
            cuts = self._cuts(budget - self.fixed_size)
            while size_of(self._messages()) > budget and next(cuts, False):
                pass
        return self._messages()

    def _cuts(self, room: int) -> Iterator[bool]:
        """Makes one cut at a time, beginning with what is missed least."""
        newest = _outputs(self._steps[-1:])
        # Else everything would give way to one output, which would still not fit.
        for message in newest:
            message["content"] = _clipped(message["content"], room // 2 // len(newest))
        yield True
        while self._turns:
            del self._turns[0]
            yield True
        self._attempts = _clipped(self._attempts, room // 8)
        yield True
        for message in _outputs(self._steps[:-1]):
            message["content"] = min(message["content"], LEFT_OUT, key=len)
            yield True
        self._exchange = _clipped(self._exchange, room // 3)
        yield True
        while len(self._steps) > 1:
            del self._steps[0]
            yield True
        self._attempts, self._exchange = "", _clipped(self._exchange, 0)
        for message in newest:
            message["content"] = _clipped(message["content"], 0)
        yield True
        if newest:
            self._steps.clear()
            yield True

    def _messages(self) -> list[Message]:
        messages, quoted = [{"role": "system", "content": self._system}], ""
        for question, answer in self._turns:
            if self._conversation.quotes_turns:
                quoted += f"Earlier, the user said:\n{question}\n\nYou answered:\n{answer}\n\n"
            else:
                messages += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        request = (f"{quoted}Now the user says:\n" if quoted else "") + self._request()
        return [*messages, {"role": "user", "content": request}, *(each for s in self._steps for each in s)]

    def _request(self) -> str:
        sections = {
            "Earlier attempts at this failed": self._attempts,
            "It then went to a human operator, and this was said": self._exchange,
            "The operator has handed it back to you, with this instruction": self._task.instruction,
            "Your first steps are left out to save room. They were done, and ended with": self._recalled(),
        }
        added = "".join(f"\n\n{title}:\n{text}" for title, text in sections.items() if text)
        return as_text(self._task.input) + added

    def _recalled(self) -> str:
        saved = self._conversation.steps
        if len(self._steps) == self._conversation.step_count:
            return ""
        calls = tried(saved[: len(saved) - len(self._steps)])[-_RECALLED_CALLS:]
        most = _RECALLED_CHARACTERS
        lines = (f"{call['tool']} {call['arguments'][:most]} -> {call['result'][-most:]}" for call in calls)
        return "\n".join(lines) or LEFT_OUT


def size_of(messages: list[Message]) -> int:
    return len(json.dumps(messages, ensure_ascii=False))


def _exchange(task: Task) -> str:
    lines = []
    for message in task.messages:
        if message.text and (message.kind, message.text) != ("hand_back", task.instruction):
            lines.append(f"{_SPEAKERS[message.kind]}: {json.dumps(message.text, ensure_ascii=False)}")
        lines += [f"{_SPEAKERS[message.kind]}, attached file: {path}" for path in message.files]
    return "\n".join(lines)


def _outputs(steps: list[list[Message]]) -> list[Message]:
    return [message for step in steps for message in step if message["role"] == "tool"]


def _clipped(text: str, most: int) -> str:
    half = max(most, _LEAST_CHARACTERS) // 2
    return min(text, f"{text[:half]}\n{LEFT_OUT}\n{text[-half:]}", key=len)
