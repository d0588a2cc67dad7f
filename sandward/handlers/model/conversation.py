"""What a model has said and been told in one attempt, as its checkpoint keeps it."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sandward.handlers.model.replies import Message, text_of

LEFT_OUT = "[left out to save room]"
_CONTINUE = "Your answer was cut off. Go on from exactly where it stopped, and repeat nothing."
_MAX_OUTPUT_CHARACTERS = 200_000
# A checkpoint holds 1 MiB, with its `context`.
_MAX_SAVED_BYTES = 900_000
_TRIED_CALLS, _TRIED_CHARACTERS = 20, 500


@dataclass
class Conversation:
    # Each is a reply, and then the messages that answered it.
    steps: list[list[Message]] = field(default_factory=list)
    # These two also count what was dropped. An action's request_id is made from the first.
    position: int = 0
    step_count: int = 0
    # What the server's refusals have shown: the characters that a request may have, the fields of its own
    # that it won't take back, and that it takes no reply without its reasoning.
    budget: int | None = None
    refused_fields: list[str] = field(default_factory=list)
    quotes_turns: bool = False

    @classmethod
    def restored(cls, checkpoint: Mapping[str, Any]) -> Self:
        conversation = cls(**json.loads(checkpoint.get("conversation", "{}")))
        for message in checkpoint.get("messages", ()):  # As release e6ddfad saved it.
            conversation.add(message)
        return conversation

    @property
    def adaptations(self) -> tuple[object, ...]:
        return self.budget, tuple(self.refused_fields), self.quotes_turns

    def checkpoint(self) -> dict[str, Any]:
        """As text, since a checkpoint would sort a provider's fields and round their numbers."""
        excess = len(self._as_json()) - _MAX_OUTPUT_CHARACTERS
        for message in (each for step in self.steps[:-1] for each in step if each["role"] == "tool"):
            if excess > 0 and len(message["content"]) > len(LEFT_OUT):
                excess -= len(message["content"]) - len(LEFT_OUT)
                message["content"] = LEFT_OUT
        while _saved_bytes(text := self._as_json()) > _MAX_SAVED_BYTES and len(self.steps) > 1:
            del self.steps[0]
        return {"conversation": text, "context": {"tried": tried(self.steps)}}

    def _as_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), ensure_ascii=False)

    def add(self, message: Message) -> None:
        if message["role"] == "assistant":
            self.steps.append([])
            self.step_count += 1
        self.steps[-1].append(message)
        self.position += 1

    def unanswered(self) -> list[Message]:
        if not self.steps:
            return []
        reply, *answers = self.steps[-1]
        return list(reply.get("tool_calls", ())[len(answers) :])

    def ask_for_the_rest(self, cut_off: Message) -> None:
        self.add(cut_off)
        self.add({"role": "user", "content": _CONTINUE})

    def pieces(self) -> list[str]:
        """Of the answer that the model is in the middle of."""
        pieces: list[str] = []
        for step in reversed(self.steps):
            if step[-1] != {"role": "user", "content": _CONTINUE}:
                break
            pieces.insert(0, text_of(step[0]))
        return pieces

    def answer(self, last: Message) -> str:
        whole = ""
        for piece in (*self.pieces(), text_of(last)):
            # Some models begin again.
            whole = piece if piece.startswith(whole) else whole + piece
        return whole


def tried(steps: list[list[Message]]) -> list[dict[str, str]]:
    return [
        {
            "tool": call["function"]["name"][:100],
            "arguments": call["function"]["arguments"][:_TRIED_CHARACTERS],
            "result": answer["content"][-_TRIED_CHARACTERS:],
        }
        for reply, *answers in steps
        for call, answer in zip(reply.get("tool_calls", ()), answers, strict=False)
    ][-_TRIED_CALLS:]


def _saved_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode())
