"""What the gateway counts. Labels come from its own tables, so a caller can't add a series."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from google.rpc.code_pb2 import Code
from google.rpc.status_pb2 import Status
from opentelemetry.metrics import MeterProvider

from sandward.wire.errors import Refusal

_SECONDS_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600)


@dataclass
class Measurement:
    """Whoever answers a request fills this in."""

    operation: str = "unknown"
    # A gRPC code's name, whatever the protocol: an HTTP status can't tell of a stream that failed.
    code: str = ""

    def failed(self, status: Status) -> None:
        self.code = Code.Name(status.code)


class GatewayMetrics:
    def __init__(self, meters: MeterProvider) -> None:
        meter = meters.get_meter("sandward")
        self._durations = meter.create_histogram(
            "sandward.gateway.request.duration",
            "s",
            "Requests that have ended",
            explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS,
        )
        self._active = meter.create_up_down_counter(
            "sandward.gateway.requests.active", description="Requests and streams that are open"
        )

    @contextlib.contextmanager
    def request(self, protocol: str) -> Iterator[Measurement]:
        measurement, started, code = Measurement(), time.monotonic(), "INTERNAL"
        self._active.add(1, {"protocol": protocol})
        try:
            yield measurement
            code = "OK"
        except Refusal as refusal:
            code = refusal.reason.code
            raise
        except asyncio.CancelledError:
            code = "CANCELLED"
            raise
        finally:
            self._active.add(-1, {"protocol": protocol})
            labels = {"protocol": protocol, "operation": measurement.operation}
            self._durations.record(time.monotonic() - started, labels | {"code": measurement.code or code})
