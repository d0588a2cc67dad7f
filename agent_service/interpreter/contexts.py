"""A sandbox's contexts. Making one starts no process: only an action may, so its first code does."""

import asyncio
import itertools
import os
from collections.abc import Iterator

from agent_service.actions.path_text import absolute
from agent_service.actions.workspace import workspace
from agent_service.gate.code.cells import Namespace
from agent_service.interpreter.kernel import Kernel
from agent_service.interpreter.outputs import Retained
from agent_service.interpreter.specs import PYTHON, installed_spec, language_named
from sandward.agent.v1.interpreter_pb2 import CodeContext, CreateContextRequest
from sandward.wire import fields
from sandward.wire.errors import Reason, Refusal, field_refusal

MAX_CONTEXTS = 16


class Context:
    def __init__(self, number: int, record: CodeContext, request_id: str) -> None:
        self.number, self.record, self.request_id = number, record, request_id
        # For a language other than Python.
        self.spec = None if record.language == PYTHON else installed_spec(record.language)
        self.turn = asyncio.Lock()
        # Dead only if it ended between two pieces of code, which the next one has to report.
        self.kernel: Kernel | None = None
        self.namespace = Namespace()
        self.deleted = False

    def forget_kernel(self) -> None:
        self.kernel, self.namespace = None, Namespace()

    async def end_kernel(self, because: str) -> None:
        if kernel := self.kernel:
            self.forget_kernel()
            kernel.kill(because)
            await asyncio.wait([kernel.child.status])


class Contexts:
    def __init__(self) -> None:
        self.retained = Retained()
        self._contexts: dict[str, Context] = {}
        self._numbers = itertools.count(1)

    def __iter__(self) -> Iterator[Context]:
        return iter(self._contexts.values())

    def get(self, context_id: str) -> Context:
        if context := self._contexts.get(context_id):
            return context
        problem = f"no context {context_id[:100]!r}; one lasts until its deletion, or the sandbox's stop"
        raise Refusal(Reason.CONTEXT_NOT_FOUND, problem)

    def default_of(self, language: str) -> Context:
        name = _language(language)
        return self._contexts.get(name) or self._add(
            CodeContext(context_id=name, language=name, cwd=workspace.path)
        )

    def create(self, request: CreateContextRequest) -> Context:
        cwd = absolute("cwd", request.cwd) if request.cwd else workspace.path
        language, request_id = _language(request.language), fields.request_id(request.request_id)
        for earlier in self:
            if request_id and earlier.request_id == request_id:
                if (earlier.record.language, earlier.record.cwd) != (language, cwd):
                    raise field_refusal(
                        "request_id", "was used for another context", Reason.REQUEST_ID_REUSED
                    )
                return earlier
        if not os.path.isdir(cwd):
            raise field_refusal("cwd", f"there is no folder {cwd}")
        return self._add(CodeContext(context_id=os.urandom(6).hex(), language=language, cwd=cwd), request_id)

    def remove(self, context_id: str, allow_missing: bool) -> Context | None:
        if allow_missing and context_id not in self._contexts:
            return None
        self.get(context_id).deleted = True
        return self._contexts.pop(context_id)

    def _add(self, record: CodeContext, request_id: str = "") -> Context:
        if len(self._contexts) >= MAX_CONTEXTS:
            raise Refusal(Reason.TOO_MANY_CONTEXTS, f"the limit is {MAX_CONTEXTS} contexts; delete one")
        context = self._contexts[record.context_id] = Context(next(self._numbers), record, request_id)
        return context


def _language(given: str) -> str:
    return language_named(fields.label("language", given, 64, required=False))
