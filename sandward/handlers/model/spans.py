"""A span and metrics for each call of a model, by version 1.37 of OpenTelemetry's GenAI conventions.

They hold no message, and no error's text, which may quote one.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace

from sandward.handlers.functions import Task
from sandward.handlers.model.errors import ProviderError
from sandward.wire.telemetry import Providers

_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECONDS_BUCKETS = [0.01 * 2**power for power in range(14)]
_PARAMETERS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "max_tokens")},
    **{name: name for name in ("frequency_penalty", "presence_penalty")},
    "max_completion_tokens": "max_tokens",
}
_TOKENS = {"input": "prompt_tokens", "output": "completion_tokens"}


class CallRecorder:
    def __init__(self, telemetry: Providers, base_url: str, model: str, body: Mapping[str, Any]) -> None:
        self._tracer = (telemetry.tracers or trace.NoOpTracerProvider()).get_tracer("sandward")
        meter, url = telemetry.meters.get_meter("sandward"), urlsplit(base_url)
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Number of input and output tokens used",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._durations = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            "GenAI operation duration",
            explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS,
        )
        self._name = f"chat {model}"
        self._labels: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            # The API's flavour. Who serves it shows in the address.
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": model,
            "server.address": url.hostname or "",
            "server.port": url.port or (443 if url.scheme == "https" else 80),
        }
        self._parameters = {
            f"gen_ai.request.{attribute}": body[name]
            for name, attribute in _PARAMETERS.items()
            if isinstance(body.get(name), int | float)
        }

    @contextlib.contextmanager
    def call(self, task: Task) -> Iterator[Callable[[Mapping[str, Any]], None]]:
        """Gives the body a function to call with the completion."""
        labels, started = self._labels | {"tenant": task.tenant, "agent": task.agent}, time.monotonic()

        def completed(completion: Mapping[str, Any]) -> None:
            for name in ("id", "model"):
                if isinstance(value := completion.get(name), str):
                    span.set_attribute(f"gen_ai.response.{name}", value[:200])
            with contextlib.suppress(LookupError, TypeError):
                reasons = [str(each["finish_reason"])[:100] for each in completion["choices"]]
                span.set_attribute("gen_ai.response.finish_reasons", reasons)
            usage = completion.get("usage")
            for kind, name in _TOKENS.items():
                count = usage.get(name) if isinstance(usage, dict) else None
                if isinstance(count, int) and 0 <= count < 2**40:
                    span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
                    self._tokens.record(count, labels | {"gen_ai.token.type": kind})

        with self._tracer.start_as_current_span(
            self._name,
            kind=trace.SpanKind.CLIENT,
            attributes=self._labels | self._parameters,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield completed
            except BaseException as error:
                labels["error.type"] = (
                    error.cause.value if isinstance(error, ProviderError) else type(error).__name__
                )
                span.set_attribute("error.type", labels["error.type"])
                span.set_status(trace.StatusCode.ERROR)
                raise
            finally:
                self._durations.record(time.monotonic() - started, labels)
