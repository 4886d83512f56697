"""An OTLP/HTTP receiver."""

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.notify.receiver import Receiver


def attributes(item):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in item.attributes}


class Collector(Receiver):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def spans(self, name=None):
        requests = (ExportTraceServiceRequest.FromString(body) for path, body in self.taken if path == "/v1/traces")
        scopes = (scope for request in requests for one in request.resource_spans for scope in one.scope_spans)
        return [span for scope in scopes for span in scope.spans if name in (None, span.name)]

    def metrics(self):
        """The latest of each."""
        requests = (ExportMetricsServiceRequest.FromString(body) for path, body in self.taken if path == "/v1/metrics")
        scopes = (scope for request in requests for one in request.resource_metrics for scope in one.scope_metrics)
        return {metric.name: metric for scope in scopes for metric in scope.metrics}
