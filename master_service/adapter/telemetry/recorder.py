"""The Telemetry port, and every metric. It records no command, input or chat id: any may be private."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from master_service.domain.sandbox import Sandbox
from master_service.domain.tasks import Task, Transition
from master_service.domain.tickets import AgentEvent, Ticket, TicketState
from master_service.usecase.ports import SandboxEvent
from sandward.wire import tracing
from sandward.wire.errors import Reason, Refusal
from sandward.wire.telemetry import Providers

_SCOPE = "sandward"
_SECONDS_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_GAUGE_SECONDS = 5
_WAIT_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 14400, 86400)

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, providers: Providers) -> None:
        self._tracer, self._agents_tracer = (
            (each or trace.NoOpTracerProvider()).get_tracer(_SCOPE)
            for each in (providers.tracers, providers.agents_tracers)
        )
        meter = self._meter = providers.meters.get_meter(_SCOPE)
        self._sandboxes = meter.create_counter("sandward.sandbox.events", description="Sandboxes, by event")
        self._verdicts = meter.create_counter("sandward.verdicts", description="The gate's verdicts")
        self._decisions = meter.create_histogram(
            "sandward.ticket.decision.duration",
            "s",
            "From a ticket's opening to its closing",
            explicit_bucket_boundaries_advisory=_WAIT_BUCKETS,
        )
        self._transitions = meter.create_counter(
            "sandward.task.transitions", description="Tasks, by new status"
        )
        self._handler_times = meter.create_histogram(
            "sandward.task.handler.duration",
            "s",
            "Time with one agent, or with a person",
            explicit_bucket_boundaries_advisory=_WAIT_BUCKETS,
        )
        self._errors = meter.create_counter(
            "sandward.backend.errors", description="Failed backend operations"
        )
        self._durations = meter.create_histogram(
            "sandward.backend.duration",
            "s",
            "Backend operations",
            explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS,
        )

    def sandbox_event(self, event: SandboxEvent, sandbox: Sandbox) -> None:
        self._sandboxes.add(
            1, {"event": event, "tenant": sandbox.tenant, "backend": sandbox.plan.policy.backend or ""}
        )

    def ticket_closed(self, ticket: Ticket) -> None:
        expired = ticket.state == TicketState.REJECTED and not ticket.decider
        labels = {"tenant": ticket.tenant, "decision": "expired" if expired else ticket.state.name.lower()}
        self._decisions.record(max((ticket.close_time or 0) - ticket.create_time, 0), labels)

    def agent_event(self, event: AgentEvent, sandbox: Sandbox) -> None:
        if event.kind == "verdict":
            labels = {name: event.details.get(name, "") for name in ("decision", "class")}
            self._verdicts.add(1, {"tenant": sandbox.tenant, **labels})
        elif event.trace_parent:
            attributes = {"sandward.sandbox_id": sandbox.id, "sandward.action_id": event.action_id}
            attributes |= {
                f"sandward.{name}": event.details.get(name, "") for name in ("outcome", "exit_code")
            }
            span = self._agents_tracer.start_span(
                "action",
                _context_of(event.trace_parent),
                trace.SpanKind.SERVER,
                attributes,
                start_time=int(event.create_time * 1e9),
            )
            if event.details.get("exit_code") != "0":
                span.set_status(trace.StatusCode.ERROR)
            span.end(int(event.time * 1e9))

    def task_transition(self, task: Task, transition: Transition) -> None:
        self._transitions.add(1, {"tenant": task.tenant, "status": transition.status})
        if end := transition.handler_end:
            self._handler_times.record(
                max(end.seconds, 0), {"tenant": task.tenant, "handler": end.handler, "outcome": end.outcome}
            )

    @contextlib.contextmanager
    def attempt(self, task: Task) -> Iterator[trace.Span]:
        attributes = {
            "sandward.task_id": task.id,
            "sandward.agent": task.agent,
            "sandward.attempt": str(task.attempt),
        }
        tracing.incoming.set(task.trace_parent)
        if isinstance(self._tracer, trace.NoOpTracer):
            yield trace.INVALID_SPAN
            return
        with self._span(f"attempt {task.agent}", attributes, _context_of(task.trace_parent)) as span:
            yield span

    @contextlib.contextmanager
    def backend_operation(self, backend: str, operation: str) -> Iterator[None]:
        labels, started = {"backend": backend, "operation": operation}, time.monotonic()
        # Reconciliation would otherwise begin a trace for each sandbox at each pass.
        in_trace = trace.get_current_span().is_recording()
        try:
            with self._span(f"{backend} {operation}", labels) if in_trace else contextlib.nullcontext():
                yield
        except Exception as error:
            reason = error.reason if isinstance(error, Refusal) else Reason.INTERNAL
            self._errors.add(1, {**labels, "reason": reason.name})
            raise
        finally:
            self._durations.record(time.monotonic() - started, labels)

    def gauge(
        self,
        name: str,
        unit: str,
        read: Callable[[], Coroutine[Any, Any, Mapping[Any, float]]],
        labels: tuple[str, ...] = (),
    ) -> None:
        """`read` gives a value for each tenant, or for each tuple of `labels`. It runs on this event loop."""
        loop = asyncio.get_running_loop()

        def observe(_: metrics.CallbackOptions) -> Iterable[metrics.Observation]:
            try:
                values = asyncio.run_coroutine_threadsafe(read(), loop).result(_GAUGE_SECONDS)
            except (Refusal, TimeoutError) as error:
                logger.warning("%s could not be read: %r", name, error)
                return []
            return [
                metrics.Observation(value, dict(zip(labels, key, strict=True)) if labels else {"tenant": key})
                for key, value in values.items()
            ]

        self._meter.create_observable_gauge(name, [observe], unit)

    @contextlib.contextmanager
    def _span(
        self, name: str, attributes: Mapping[str, str], parent: Context | None = None
    ) -> Iterator[trace.Span]:
        with self._tracer.start_as_current_span(
            name, parent, attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                raise


def _context_of(trace_parent: str) -> Context:
    return TraceContextTextMapPropagator().extract({tracing.HEADER: trace_parent})
