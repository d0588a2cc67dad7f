"""Spans and metrics as a real OTLP receiver and a Prometheus scrape see them, and the log."""

import contextlib
import json
import logging
import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client.parser import text_string_to_metric_families

from sandward.client import AlreadyExistsError, FailedPreconditionError, NotFoundError
from sandward.master.v1.approval_pb2 import WatchTicketsRequest
from sandward.master.v1.approval_pb2_grpc import ApprovalServiceStub
from sandward.wire.errors import Refusal
from sandward.wire.logs import _Formatter
from sandward.wire.telemetry import providers
from tests.gateway.conftest import Http
from tests.support.calls import bearer, sh
from tests.support.models import ENVIRONMENT, refusal, scripted_model
from tests.support.processes import eventually

ERROR = 2


def values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Receiver:
    def __init__(self):
        self.spans, self.points, self.received = [], {}, b""

    def Export(self, request, context):
        self.received += request.SerializeToString()
        if isinstance(request, trace_service_pb2.ExportTraceServiceRequest):
            for batch in request.resource_spans:
                service = values(batch.resource.attributes)["service.name"]
                self.spans += [(service, span) for scope in batch.scope_spans for span in scope.spans]
            return trace_service_pb2.ExportTraceServiceResponse()
        for metric in (
            m for batch in request.resource_metrics for s in batch.scope_metrics for m in s.metrics
        ):
            self.points[metric.name] = getattr(metric, metric.WhichOneof("data")).data_points
        return metrics_service_pb2.ExportMetricsServiceResponse()

    def counts(self, name, label):
        return {values(point.attributes)[label]: point.as_int for point in self.points[name]}

    def named(self, ending):
        return [span for _, span in self.spans if span.name.endswith(ending)]


@pytest.fixture
def receiver():
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(receiver, server)
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(receiver, server)
    receiver.env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    }
    server.start()
    yield receiver
    server.stop(None)


def test_one_trace_runs_from_the_caller_through_escalation_and_the_master_to_the_action(new_master, receiver):
    escalation = {
        "agents": {"a": {"kind": "command", "argv": ["sh", "-c", "echo private-$((6 * 7))"]}},
        "chains": {"default": {"agents": ["a"]}},
    }
    master = new_master({"escalation": escalation}, env=receiver.env)
    with master.client() as client:
        with TracerProvider().get_tracer("caller").start_as_current_span("call") as root:
            task = client.submit_task("text", chat_id="c")
        assert client.wait_for_task(task.task_id).status == "COMPLETED"
        client.delete("c", allow_missing=True)
    master.kill(signal.SIGTERM)

    trace_id = root.get_span_context().trace_id.to_bytes(16)
    spans = {span.span_id: (service, span) for service, span in receiver.spans if span.trace_id == trace_id}

    def ancestry(name):
        service, span = next(each for each in spans.values() if each[1].name == name)
        names = [f"{service}: {name}"]
        while span.parent_span_id in spans:
            span = spans[span.parent_span_id][1]
            names.append(span.name.rpartition("/")[2])
        assert span.parent_span_id == root.get_span_context().span_id.to_bytes(8)
        return names

    assert ancestry("action") == ["sandward-agent: action", "attempt a", "SubmitTask"]
    assert ancestry("process start") == [
        "sandward-master: process start",
        "CreateSandbox",
        "attempt a",
        "SubmitTask",
    ]
    assert receiver.counts("sandward.task.transitions", "status") == {
        "INIT": 1,
        "AGENT_A_WORKING": 1,
        "COMPLETED": 1,
    }
    assert b"private" not in receiver.received and master.token.encode() not in receiver.received
    lines = [json.loads(line) for line in master.log.read_text().splitlines()]
    traced = [
        line.get("status") or line["message"].split()[-1]
        for line in lines
        if line.get("trace_id") == trace_id.hex()
    ]
    assert {"INIT", "running", "COMPLETED"} <= set(traced)


@pytest.mark.long
def test_a_call_of_a_model_is_a_span_with_its_tokens_and_none_of_its_words(new_master, receiver):
    with scripted_model() as model:
        model.script += [refusal(500, "private error"), "private answer"]
        agent = model.agent(parameters={"temperature": 0.5, "max_completion_tokens": 9})
        master = new_master(
            {"escalation": {"agents": {"a": agent}, "chains": {"default": ["a"]}}},
            env=receiver.env | ENVIRONMENT,
        )
        with master.client() as client:
            assert client.wait_for_task(client.submit_task("private").task_id).status == "COMPLETED"
    master.kill(signal.SIGTERM)
    failed, answered = receiver.named("chat m")
    assert (failed.status.code, values(failed.attributes)["error.type"]) == (ERROR, "server_error")
    assert (answered.kind, answered.parent_span_id) == (
        answered.SPAN_KIND_CLIENT,
        receiver.named("attempt a")[0].span_id,
    )
    attributes = values(answered.attributes)
    assert [each.string_value for each in attributes.pop("gen_ai.response.finish_reasons").values] == ["stop"]
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.response.id": "r1",
        "gen_ai.response.model": "m-1",
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 3,
        "server.address": "127.0.0.1",
        "server.port": model.server_port,
    }
    tokens = receiver.points["gen_ai.client.token.usage"]
    assert {values(each.attributes)["gen_ai.token.type"]: each.sum for each in tokens} == {
        "input": 7,
        "output": 3,
    }
    assert b"private" not in receiver.received


@pytest.mark.long
def test_the_standard_exporters_work_alone_and_in_lists(new_master, receiver):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    chosen = {
        "OTEL_TRACES_EXPORTER": "Console, otlp",
        "OTEL_METRICS_EXPORTER": "prometheus,console",
        "OTEL_LOGS_EXPORTER": "console",
        "OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1",
        "OTEL_EXPORTER_PROMETHEUS_PORT": port,
    }
    master = new_master(env=receiver.env | chosen, gateway=True)
    assert Http(master)("POST", "/tasks", {"input": master.token})[0] == 200
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        assert b"sandward_gateway_request_duration_seconds_count" in answer.read()
    master.process.terminate()
    printed = master.process.stdout.read()
    master.process.communicate()
    master.process = None
    assert "/SubmitTask" in printed and "sandward.task.transitions" in printed
    assert "sandward.transitions" in printed and "[secret]" in printed and master.token not in printed
    assert receiver.named("SubmitTask") and not receiver.points


@pytest.mark.parametrize(
    ("variables", "error"),
    [
        ({"OTEL_TRACES_EXPORTER": "prometheus"}, "'prometheus' is not installed; use console, otlp or none"),
        ({"OTEL_METRICS_EXPORTER": "prometheus", "OTEL_EXPORTER_PROMETHEUS_PORT": "x"}, "is not a port"),
    ],
)
def test_an_exporter_that_cannot_work_is_refused(monkeypatch, variables, error):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Refusal, match=error), providers("test", None):
        pass


@pytest.mark.long
def test_the_gateway_passes_a_trace_on(new_master, receiver):
    master, trace_id = new_master(gateway=True, env=receiver.env), "5a" * 16
    status, _ = Http(master)("GET", "/sandboxes", traceparent=f"00-{trace_id}-{'7b' * 8}-01")
    master.kill(signal.SIGTERM)
    assert status == 200
    assert {span.trace_id.hex() for span in receiver.named("ListSandboxes")} == {trace_id}


@pytest.mark.long
def test_metrics_reach_both_otlp_and_prometheus(new_master, receiver, database_url):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    master = new_master(
        {"metrics_listen": address, "database_url": database_url}, env=receiver.env, gated=True
    )
    with master.client() as client:
        sandbox = client.create("c")
        client.create("c")
        with pytest.raises(AlreadyExistsError):
            client.create("c", agent_id="other")
        client.create("deleted")
        client.delete("deleted")
        client.create("expired").close()
        with pytest.raises(FailedPreconditionError):
            client.create(
                "failed", policy={"entrypoint": {"argv": ["false"], "port": 1, "ready_timeout": 0.1}}
            )
        sh(sandbox, "ls")
        sandbox.execute("rm -rf /usr")
        client.submit_task("for a person")
        eventually(client.list_tickets)
    with urllib.request.urlopen(f"http://{address}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    scraped = {sample.name: sample.value for family in families for sample in family.samples}
    assert scraped["sandward_sandboxes_active"] == 1
    assert (
        0
        < scraped["sandward_ticket_oldest_age_seconds"]
        < 180
        > scraped["sandward_task_oldest_age_seconds"]
        > 0
    )
    assert {"sandward_sandbox_events_total", "sandward_backend_duration_seconds_count"} <= set(scraped)
    with master.client() as client:
        client.reject(client.list_tickets()[0].ticket_id)
    master.kill(signal.SIGTERM)

    [decided] = receiver.points["sandward.ticket.decision.duration"]
    assert values(decided.attributes) == {"tenant": "default", "decision": "rejected"}
    assert decided.count == 1 and decided.sum > 0
    events = {"created": 3, "reused": 1, "conflicting": 1, "deleted": 1, "expired": 1, "failed": 1}
    assert receiver.counts("sandward.sandbox.events", "event") == events
    assert receiver.counts("sandward.verdicts", "decision")["ask"] == 1
    starts = [
        p
        for p in receiver.points["sandward.backend.duration"]
        if values(p.attributes)["operation"] == "start"
    ]
    assert [point.count for point in starts] == [4]


@pytest.mark.long
def test_failures_show_in_spans_and_metrics(new_master, receiver):
    master = new_master(env={**receiver.env, "PATH": "/nowhere"})
    with master.client() as client, grpc.insecure_channel(master.address) as channel:
        with pytest.raises(NotFoundError):
            client.get("none")
        with pytest.raises(FailedPreconditionError):
            client.create("c")
        with pytest.raises(grpc.RpcError):
            next(
                ApprovalServiceStub(channel).WatchTickets(
                    WatchTicketsRequest(), metadata=bearer(master.token), timeout=3
                )
            )
        client.submit_task("one")
        with contextlib.closing(client.watch_tasks()) as events:
            assert [next(events).status for _ in range(2)] == ["INIT", "HUMAN_WORKING"]
            client.list_tasks()  # By then the stream is waiting, and not in the middle of a write.
    master.kill(signal.SIGTERM)
    codes = [
        values(receiver.named(name)[0].attributes)["rpc.grpc.status_code"]
        for name in ("GetSandbox", "WatchTickets", "WatchTasks")
    ]
    assert codes == [5, 4, 1]
    assert (
        receiver.named("process start")[0].status.code
        == receiver.named("WatchTickets")[0].status.code
        == ERROR
    )
    assert receiver.counts("sandward.backend.errors", "reason") == {"LAUNCH_FAILED": 1}
    assert "Traceback" not in master.log.read_text()


@pytest.mark.parametrize(
    "off", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"}]
)
@pytest.mark.long
def test_export_can_be_turned_off(new_master, receiver, off):
    master = new_master(env=receiver.env | off)
    with master.client() as client:
        client.create("c").close()
    master.kill(signal.SIGTERM)
    assert receiver.received == b""


@pytest.mark.parametrize(
    "text",
    [
        "swk_{0}",
        "sws_{0}",
        "swi_{0}",
        "swl_0a_0b_{0}",
        "authorization: Bearer {0}",
        "postgresql://me:{0}@db/x",
        "bot123:{0}x/getMe",
    ],
)
def test_the_log_holds_no_secret(monkeypatch, text):
    secret = "0123456789abcdef" * 2
    monkeypatch.setenv("TELEGRAM_TOKEN", f"123:{secret}x")
    error = ValueError(text.format(secret))
    record = logging.LogRecord("x", logging.ERROR, "", 0, "%s", (error,), (ValueError, error, None))
    assert json.loads(line := _Formatter(as_json=True).format(record))["message"].count("[secret]") == 2
    assert secret not in line
