"""What an operator sees: metrics, spans and a log. None of them holds a token, an argument or a result."""

import json
import logging
import time
from typing import TYPE_CHECKING

from msgspec import Struct
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from etdi import __version__
from etdi.core import clock
from etdi.core.errors import MissingExtra, explain
from etdi.core.jsontext import Object
from etdi.core.operations import Outcome
from etdi.core.verdict import Denial
from etdi.wire.messages import Request

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

_NAME_CHARACTERS = 256
_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


class RequestLog(Struct):
    """One HTTP request, filled in as it is served."""

    verb: str
    peer: str
    server: str = ""  # only ever a configured name, as it is a metric's label
    user: str = ""
    request: Request | None = None
    traceparent: str = ""
    status: int = 499  # until there is an answer: the client left
    code: str = ""  # of a denial
    reason: str = ""  # of a refusal

    @property
    def method(self) -> str:
        return self.request.method[:_NAME_CHARACTERS] if self.request else ""

    @property
    def tool(self) -> str:
        return self.request.params["name"][:_NAME_CHARACTERS] if self.request and self.method == "tools/call" else ""


class Metrics:
    """The gateway's Prometheus metrics, in a registry of their own."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("etdi_requests", "HTTP requests for MCP.", ["server", "status"], registry=registry)
        self.denials = Counter("etdi_denials", "Denied tool calls.", ["server", "code"], registry=registry)
        self.calls = Histogram(
            "etdi_call_seconds", "Dispatched tool calls.", ["server", "outcome"], buckets=_BUCKETS, registry=registry
        )
        self.open_requests = Gauge("etdi_open_requests", "HTTP requests for MCP that are open.", registry=registry)
        self.sessions = Gauge("etdi_sessions", "Connections from a user to a server.", registry=registry)
        self.processes = Gauge("etdi_processes", "Local servers that are running.", registry=registry)


class Spans:
    """Exports one span for each request, named as OpenTelemetry's conventions for MCP say."""

    def __init__(self, url: str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            raise MissingExtra("otel", "serve.traces_url") from None
        # It exports what is left when the process exits.
        provider = TracerProvider(resource=Resource.create({"service.name": "etdi", "service.version": __version__}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = provider.get_tracer("etdi", __version__)

    def record(self, request_log: RequestLog, seconds: float) -> None:
        from opentelemetry import propagate, trace

        parent = request_log.request.meta.get("traceparent") if request_log.request else None
        attributes: Object = {
            "mcp.method.name": request_log.method,
            "gen_ai.tool.name": request_log.tool,
            "http.response.status_code": request_log.status,
            "enduser.id": request_log.user,
            "etdi.server": request_log.server,
            "etdi.code": request_log.code,
        }
        span = self._tracer.start_span(
            f"{request_log.method or request_log.verb} {request_log.tool}".strip(),
            propagate.extract({"traceparent": parent if isinstance(parent, str) else request_log.traceparent}),
            trace.SpanKind.SERVER,
            {key: value for key, value in attributes.items() if value},
            start_time=time.time_ns() - int(seconds * 1e9),
        )
        if request_log.code or request_log.status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        span.end()


class GateMetrics:
    """Counts the verdicts of every gate of the process."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def denied(self, server: str, denial: Denial) -> None:
        self._metrics.denials.labels(server, denial.code).inc()

    def finished(self, server: str, outcome: Outcome, seconds: float) -> None:
        self._metrics.calls.labels(server, outcome.how).observe(seconds)


class Telemetry(logging.Handler):
    """Writes the log as JSON Lines to `output`, which must not block. Give it to the root logger."""

    def __init__(self, output: "SupportsWrite[str]", traces_url: str | None) -> None:
        super().__init__()
        self.metrics = Metrics()
        self._output = output
        self._spans = Spans(traces_url) if traces_url else None

    def log_event(self, event: str, level: str = "info", **fields: object) -> None:
        """Write one line of the log. Fields that are empty strings are left out."""
        line = {"time": clock.stamp(), "level": level, "event": event}
        self._output.write(json.dumps(line | {key: value for key, value in fields.items() if value != ""}) + "\n")

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        self.log_event(
            "message", record.levelname.lower(), text=record.getMessage(), error=explain(error) if error else ""
        )

    def served(self, request_log: RequestLog, seconds: float) -> None:
        """Count, log and trace an HTTP request that has ended."""
        self.metrics.requests.labels(request_log.server, request_log.status).inc()
        self.log_event(
            "request",
            server=request_log.server,
            user=request_log.user,
            peer=request_log.peer,
            method=request_log.method or request_log.verb,
            tool=request_log.tool,
            status=request_log.status,
            code=request_log.code,
            reason=request_log.reason,
            ms=round(seconds * 1000, 1),
        )
        if self._spans:
            self._spans.record(request_log, seconds)
