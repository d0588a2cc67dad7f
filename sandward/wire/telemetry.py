"""Where a service's metrics, traces and logs go: nowhere, unless the operator says.

OpenTelemetry's SDK is imported only for a signal that is exported.
"""

import contextlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import metrics, trace

from sandward.wire.errors import field_refusal
from sandward.wire.logs import log_handler

_OTLP_EXPORTERS = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}
_SEVERITIES = {logging.WARNING: "WARN", logging.ERROR: "ERROR", logging.CRITICAL: "FATAL"}


@dataclass(frozen=True)
class Providers:
    meters: metrics.MeterProvider = field(default_factory=metrics.NoOpMeterProvider)
    # None unless traces are exported.
    tracers: trace.TracerProvider | None = None
    # Agents send no telemetry themselves, so the master records their actions in their name.
    agents_tracers: trace.TracerProvider | None = None


@contextlib.contextmanager
def providers(service: str, metrics_address: str | None, key: str = "metrics_listen") -> Iterator[Providers]:
    """`key` is the setting that gave the address. Leaving blocks, to send what is left."""
    service = os.environ.get("OTEL_SERVICE_NAME") or service
    with contextlib.ExitStack() as stack:
        _export_logs(stack, service)
        yield Providers(
            _meters(stack, service, metrics_address, key),
            _tracers(stack, service),
            _tracers(stack, "sandward-agent"),
        )


def _tracers(stack: contextlib.ExitStack, service: str) -> trace.TracerProvider | None:
    if not (names := _chosen("TRACES")):
        return None
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=_resource(service), shutdown_on_exit=False)
    stack.callback(provider.shutdown)
    for name in names:
        provider.add_span_processor(BatchSpanProcessor(_exporter("TRACES", name)))
    return provider


def _meters(
    stack: contextlib.ExitStack, service: str, address: str | None, key: str
) -> metrics.MeterProvider:
    names = _chosen("METRICS")
    if not (names or address):
        return metrics.NoOpMeterProvider()
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    if "prometheus" in names and not address:
        host, port = (_setting(f"OTEL_EXPORTER_PROMETHEUS_{each}") for each in ("HOST", "PORT"))
        address, key = f"{host or 'localhost'}:{port or 9464}", "OTEL_EXPORTER_PROMETHEUS_PORT"
    readers: list[MetricReader] = [_scraped(stack, address, key)] if address else []
    exporters = [_exporter("METRICS", name) for name in names if name != "prometheus"]
    readers += [
        each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each) for each in exporters
    ]
    provider = MeterProvider(readers, _resource(service), shutdown_on_exit=False)
    stack.callback(provider.shutdown)
    return provider


def _scraped(stack: contextlib.ExitStack, address: str, key: str) -> Any:
    from opentelemetry.exporter.prometheus import PrometheusMetricReader
    from prometheus_client import start_http_server

    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise field_refusal(key, f"{port!r} is not a port")
    try:
        server, _ = start_http_server(int(port), host.strip("[]"))
    except OSError as error:
        raise field_refusal(key, f"can't bind {address}: {error.strerror}") from None
    stack.callback(server.shutdown)
    return PrometheusMetricReader()


def _export_logs(stack: contextlib.ExitStack, service: str) -> None:
    if not (names := _chosen("LOGS")):
        return
    from opentelemetry.logs import SeverityNumber
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

    provider = LoggerProvider(_resource(service), shutdown_on_exit=False)
    stack.callback(provider.shutdown)
    for name in names:
        provider.add_log_record_processor(BatchLogRecordProcessor(_exporter("LOGS", name)))
    exported = provider.get_logger("sandward")

    class Exporting(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # An exporter's complaint would be exported, and fail in its turn.
            if not record.name.startswith("opentelemetry"):
                severity = _SEVERITIES.get(record.levelno, "INFO")
                exported.emit(
                    timestamp=int(record.created * 1e9),
                    severity_number=SeverityNumber[severity],
                    severity_text=severity,
                    body=self.format(record),
                )

    handler = log_handler(Exporting(), as_json=True)
    logging.root.addHandler(handler)
    stack.callback(logging.root.removeHandler, handler)


def _chosen(signal: str) -> list[str]:
    if _setting("OTEL_SDK_DISABLED") == "true":
        return []
    # A log line can hold a task's words, so an endpoint alone doesn't send them.
    default = "otlp" if signal != "LOGS" and _otlp_setting(signal, "ENDPOINT") else ""
    names = (each.strip() for each in (_setting(f"OTEL_{signal}_EXPORTER") or default).split(","))
    # "logging" is the specification's older word for "console".
    return sorted({"console" if each == "logging" else each for each in names} - {"", "none"})


def _exporter(signal: str, name: str) -> Any:
    """Exporters register under the names that the variable takes, so one that is installed works too."""
    from importlib.metadata import entry_points

    if name == "otlp" and not (name := _OTLP_EXPORTERS.get(_otlp_setting(signal, "PROTOCOL") or "grpc", "")):
        raise field_refusal("OTEL_EXPORTER_OTLP_PROTOCOL", f"must be {' or '.join(_OTLP_EXPORTERS)}")
    installed = entry_points(group=f"opentelemetry_{signal.lower()}_exporter")
    if name not in installed.names:
        known = ", ".join(sorted(installed.names - set(_OTLP_EXPORTERS.values())))
        raise field_refusal(f"OTEL_{signal}_EXPORTER", f"{name!r} is not installed; use {known} or none")
    return installed[name].load()()


def _resource(service: str) -> Any:
    from opentelemetry.sdk.resources import Resource

    return Resource.create({"service.name": service})


def _otlp_setting(signal: str, name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
