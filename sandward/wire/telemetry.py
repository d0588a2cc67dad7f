"""Where metrics and traces go: nowhere, unless the operator says."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opentelemetry import metrics, trace

from sandward.wire.errors import field_refusal

_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
}
_PROTOCOLS = {"grpc": "grpc", "http/protobuf": "http"}


@dataclass(frozen=True)
class Providers:
    meters: metrics.MeterProvider
    # None unless traces are exported.
    tracers: trace.TracerProvider | None
    # Agents send no telemetry themselves, so the master records their actions in their name.
    agents_tracers: trace.TracerProvider | None


@contextlib.contextmanager
def providers(service: str, metrics_address: str | None) -> Iterator[Providers]:
    """Leaving blocks, to send what is left."""
    with contextlib.ExitStack() as stack:
        yield Providers(
            _meters(stack, service, metrics_address),
            _tracers(stack, os.environ.get("OTEL_SERVICE_NAME") or service),
            _tracers(stack, "sandward-agent"),
        )


def _tracers(stack: contextlib.ExitStack, service: str) -> trace.TracerProvider | None:
    if (exporter := _exporter("TRACES")) is None:
        return None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": service}), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    stack.callback(provider.shutdown)
    return provider


def _meters(stack: contextlib.ExitStack, service: str, address: str | None) -> metrics.MeterProvider:
    exporter = _exporter("METRICS")
    if not (exporter or address):
        return metrics.NoOpMeterProvider()
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource

    readers: list[MetricReader] = [PeriodicExportingMetricReader(exporter)] if exporter else []
    if address:
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from prometheus_client import start_http_server

        host, _, port = address.rpartition(":")
        try:
            server, _ = start_http_server(int(port), host.strip("[]"))
        except OSError as error:
            raise field_refusal("metrics_listen", f"can't bind {address}: {error.strerror}") from None
        stack.callback(server.shutdown)
        readers.append(PrometheusMetricReader())
    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or service})
    provider = MeterProvider(readers, resource, shutdown_on_exit=False)
    stack.callback(provider.shutdown)
    return provider


def _exporter(signal: str) -> Any:
    def otlp_setting(name: str) -> str:
        return _setting(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")

    kind = _setting(f"OTEL_{signal}_EXPORTER") or ("otlp" if otlp_setting("ENDPOINT") else "none")
    if kind == "none" or _setting("OTEL_SDK_DISABLED") == "true":
        return None
    if kind != "otlp":
        raise field_refusal(f"OTEL_{signal}_EXPORTER", "must be otlp or none")
    if (protocol := _PROTOCOLS.get(otlp_setting("PROTOCOL") or "grpc")) is None:
        raise field_refusal("OTEL_EXPORTER_OTLP_PROTOCOL", f"must be {' or '.join(_PROTOCOLS)}")
    module, name = _EXPORTERS[signal]
    return getattr(importlib.import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{module}"), name)()


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
