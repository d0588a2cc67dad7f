"""The Runtime and Handler ports, with each operation recorded."""

from typing import Any, cast

from opentelemetry import trace

from master_service.adapter.telemetry.recorder import Recorder
from master_service.domain.tasks import Deferral, Failure, Success, Task
from master_service.usecase.escalation.ports import Delivery, Handler
from master_service.usecase.ports.runtime import Runtime

_OPERATIONS = ("provision", "start", "stop", "deprovision", "inspect", "list_ids")


class _MeasuredRuntime:
    def __init__(self, runtime: Runtime, recorder: Recorder) -> None:
        self._runtime = runtime
        self._recorder = recorder

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._runtime, name)

        async def measured(*arguments: object) -> object:
            with self._recorder.backend_operation(self._runtime.name, name):
                return await member(*arguments)

        return measured if name in _OPERATIONS else member


def measured_runtime(runtime: Runtime, recorder: Recorder) -> Runtime:
    return cast(Runtime, _MeasuredRuntime(runtime, recorder))


class TracedHandler:
    def __init__(self, handler: Handler, recorder: Recorder) -> None:
        self._handler = handler
        self._recorder = recorder

    async def handle(self, delivery: Delivery) -> Success | Failure | Deferral:
        with self._recorder.attempt(delivery.task) as span:
            outcome = await self._handler.handle(delivery)
            span.set_attribute("sandward.outcome", type(outcome).__name__.lower())
            if isinstance(outcome, Failure):
                span.set_status(trace.StatusCode.ERROR)
            return outcome

    async def abandon(self, task: Task) -> None:
        await self._handler.abandon(task)
