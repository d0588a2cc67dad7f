"""Carries the W3C trace context, also through a process that has no OpenTelemetry."""

import contextvars
import os
import re
import sys

HEADER = "traceparent"
_TRACE_PARENT = re.compile("00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")

_OF_THIS_PROCESS = os.environ.get("TRACEPARENT", "")
# What the call in hand came with.
incoming = contextvars.ContextVar("trace_parent", default=_OF_THIS_PROCESS)


def trace_parent() -> str:
    """The header's value for work that begins here, or "" outside any trace."""
    value = incoming.get()
    if trace := sys.modules.get("opentelemetry.trace"):
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            value = f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    return value if _TRACE_PARENT.fullmatch(value) else ""


def trace_headers() -> tuple[tuple[str, str], ...]:
    return ((HEADER, value),) if (value := trace_parent()) else ()
