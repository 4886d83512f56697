"""The `OTEL_*` variables, and what each event counts."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

from wallbreak import telemetry
from wallbreak.protocol import spans
from wallbreak.protocol.wall import Event, Outcome, Wall
from wallbreak.telemetry import export, meters, tracing

WALL = Wall(id="a:w1", assignment="a", trigger="cycle", evidence="again", opened_at=100).opened()
PROGRAM = f"""
from wallbreak import telemetry
from wallbreak.protocol.spans import Spans
from wallbreak.telemetry import tracing
telemetry.configure_export()
emitted = tracing.emit(Spans.model_validate_json({spans.Spans(spans=(spans.triggered(WALL),)).model_dump_json()!r}))
"""


def run(field="wanted", **env):
    program = f"{PROGRAM}print(emitted.{field})"
    return subprocess.run([sys.executable, "-c", program], env=os.environ | env, capture_output=True, text=True)


def test_grpc_is_spoken_when_it_is_asked_for():
    grpc = pytest.importorskip("grpc")
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

    requests = []

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            if requests:
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "no")
            requests.append(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{port}", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
        run(**env)
        assert "collector refused" in run(**env).stderr
    finally:
        server.stop(None).wait()
    ((exported,),) = (request.resource_spans for request in requests)
    assert exported.scope_spans[0].spans[0].name == "wall_break_triggered"
    assert "wallbreak" in [
        each.value.string_value for each in exported.resource.attributes if each.key == "service.name"
    ]


@pytest.mark.parametrize(("given", "name"), [("service.namespace=shop", "wallbreak"), ("service.name=ours", "ours")])
def test_only_a_name_replaces_the_services_name(monkeypatch, given, name):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", given)
    assert export._resource().attributes["service.name"] == name


@pytest.mark.parametrize(("status", "again"), [(400, False), (401, False), (500, True)])
def test_spans_are_sent_again_only_if_that_could_help(collector, status, again):
    collector.status = status
    done = run("unsent", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.url, OTEL_EXPORTER_OTLP_TIMEOUT="5")
    assert (done.stdout.strip(), "collector refused" in done.stderr) == (str(again), not again)


def test_an_export_that_cannot_work_is_logged_and_stops_nothing(collector):
    done = run(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_EXPORTER_OTLP_PROTOCOL="http/json")
    assert (done.returncode, done.stdout.strip(), collector.tries) == (0, "False", 0)
    assert "Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc" in done.stderr


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ({}, None),
        ({"OTEL_TRACES_EXPORTER": "otlp, console", "OTEL_METRICS_EXPORTER": "console"}, None),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "No traces are exported. OTEL_TRACES_EXPORTER names 'zipkin'"),
        ({"OTEL_TRACES_EXPORTER": "zipkin", "OTEL_SDK_DISABLED": "true"}, None),
        ({"OTEL_METRICS_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL": "grpc"}, "grpc extra"),
    ],
)
def test_problems_name_their_fix(env, problem, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.metric_exporter", None)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert [problem in found for found in telemetry.export_problems()] == ([True] if problem else [])


@pytest.fixture
def exported(monkeypatch):
    def exported(*batches, **options):
        provider, exporter = TracerProvider(**options), InMemorySpanExporter()
        provider.add_span_processor(tracing.Acknowledged(exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        parent = ""
        for batch in batches:
            parent = tracing.emit(spans.Spans(spans=batch, parent=parent)).traceparent
        provider.shutdown()
        return exporter.get_finished_spans()

    return exported


def test_a_span_that_is_sent_twice_has_the_same_ids(exported):
    (first,), (again,) = exported([spans.triggered(WALL)]), exported([spans.triggered(WALL)])
    (other,) = exported([spans.triggered(WALL.but(id="a:w2"))])
    assert first.context == again.context
    assert first.context.trace_id != other.context.trace_id


def test_a_wall_that_is_not_sampled_leaves_no_stray_span(exported):
    closed = WALL.closed(Outcome.RESOLVED, 105, "passes")
    assert not exported([spans.triggered(WALL)], [spans.resolved(closed)], sampler=ParentBased(ALWAYS_OFF))


def test_each_stage_of_a_wall_that_outgrows_its_timeline_has_one_span():
    wall, found = WALL, []
    for second in range(101, 221):
        before, wall = wall, wall.move(Event.PLAN if second % 2 else Event.FAIL, second, "the same words")
        found += spans.moved(before, wall)
    assert [(span.start, span.end) for span in found] == [(second, second + 1) for second in range(100, 220)]
    assert len({span.key for span in found}) == 120


@pytest.fixture
def read(monkeypatch):
    reader = InMemoryMetricReader()
    monkeypatch.setattr(metrics, "get_meter", (provider := MeterProvider([reader])).get_meter)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)
    return lambda: {
        metric.name: metric.data.data_points
        for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    }


@pytest.mark.parametrize(("event", "row"), meters.ROWS.items())
def test_each_event_moves_its_documented_metrics_and_by_no_id(event, row, read, pytestconfig):
    by = {f"wallbreak.{name}": "x" for name in row.by}
    meters.record(event, by | {"wallbreak.assignment": "a", "wallbreak.wall": "a:w1"}, 2.5)
    found = read()
    assert set(found) == {f"wallbreak.{name}" for name in (row.counter, row.histogram) if name}
    for name, (point,) in found.items():
        assert point.sum == 2.5 if name.endswith("duration") else point.value == 1
        assert point.attributes == by
        assert f"`{name}`" in (pytestconfig.rootpath / "docs/telemetry.md").read_text()


def test_spans_whose_export_is_repeated_are_counted_once(read):
    batch = spans.Spans(spans=(spans.triggered(WALL),))
    assert tracing.emit(batch).wanted
    tracing.emit(batch.but(again=True))
    assert read()["wallbreak.walls.triggered"][0].value == 1
