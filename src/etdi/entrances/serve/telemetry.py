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
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("etdi_requests", "HTTP requests for MCP.", ["server", "status"], registry=own)
        self.denials = Counter("etdi_denials", "Denied tool calls.", ["server", "code"], registry=own)
        self.calls = Histogram(
            "etdi_call_seconds", "Dispatched tool calls.", ["server", "outcome"], buckets=_BUCKETS, registry=own
        )
        self.open_requests = Gauge("etdi_open_requests", "HTTP requests for MCP that are open.", registry=own)
        self.sessions = Gauge("etdi_sessions", "Connections from a user to a server.", registry=own)
        self.processes = Gauge("etdi_processes", "Local servers that are running.", registry=own)


class Spans:
    """One span for each request, named as OpenTelemetry's conventions for MCP say."""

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

    def record(self, visit: RequestLog, seconds: float) -> None:
        from opentelemetry import propagate, trace

        parent = visit.request.meta.get("traceparent") if visit.request else None
        attributes: Object = {
            "mcp.method.name": visit.method,
            "gen_ai.tool.name": visit.tool,
            "http.response.status_code": visit.status,
            "enduser.id": visit.user,
            "etdi.server": visit.server,
            "etdi.code": visit.code,
        }
        span = self._tracer.start_span(
            f"{visit.method or visit.verb} {visit.tool}".strip(),
            propagate.extract({"traceparent": parent if isinstance(parent, str) else visit.traceparent}),
            trace.SpanKind.SERVER,
            {key: value for key, value in attributes.items() if value},
            start_time=time.time_ns() - int(seconds * 1e9),
        )
        if visit.code or visit.status >= 500:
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

    def note(self, event: str, level: str = "info", **fields: object) -> None:
        line = {"time": clock.stamp(), "level": level, "event": event}
        self._output.write(json.dumps(line | {key: value for key, value in fields.items() if value != ""}) + "\n")

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        self.note("message", record.levelname.lower(), text=record.getMessage(), error=explain(error) if error else "")

    def served(self, visit: RequestLog, seconds: float) -> None:
        self.metrics.requests.labels(visit.server, visit.status).inc()
        self.note(
            "request",
            server=visit.server,
            user=visit.user,
            peer=visit.peer,
            method=visit.method or visit.verb,
            tool=visit.tool,
            status=visit.status,
            code=visit.code,
            reason=visit.reason,
            ms=round(seconds * 1000, 1),
        )
        if self._spans:
            self._spans.record(visit, seconds)
