"""The caller of one HTTP request, and a gate that tells the request how it was decided."""

import time

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind
from etdi.core.jsontext import Object
from etdi.core.operations import OWNER, Caller, NeedsApproval, Operation, Outcome, Permit
from etdi.core.verdict import Code, Denial
from etdi.entrances.serve import inbound
from etdi.entrances.serve.telemetry import Metrics
from etdi.gate import Gate
from etdi.gate.checks import Checks
from etdi.store.home import Home

HEADERS_DISAGREE = Denial(Code.ARGUMENTS_INVALID, "Its Mcp-Param headers do not match its arguments.")


class Visitor(Caller, frozen=True):
    """A server can write anything into a result, so a status or a challenge follows only from `denials`."""

    mirrored: inbound.Headers | None = None  # the headers of a stateless request
    denials: list[Denial] = []


class HttpGate(Gate):
    def __init__(self, home: Home, name: str, checks: Checks, metrics: Metrics) -> None:
        super().__init__(home, name, checks)
        self._metrics = metrics

    def admit(
        self, call: Operation, standing: Comparison, caller: Caller = OWNER, approval: str | None = None
    ) -> Permit | NeedsApproval | Denial:
        # Only the accepted definition can say which arguments a proxy may have read from the headers.
        if isinstance(caller, Visitor) and caller.mirrored and not standing.check(Kind.TOOL, call.tool):
            tool = standing.accepted.tools[call.tool]
            if not inbound.mirrors_arguments(caller.mirrored, tool, call.arguments):
                return self.deny(call, HEADERS_DISAGREE, caller)
        verdict = super().admit(call, standing, caller, approval)
        if isinstance(caller, Visitor) and isinstance(verdict, Permit):
            caller.denials.clear()  # it was approved while it waited
        return verdict

    def deny(self, call: Operation, denial: Denial, caller: Caller = OWNER, record: Object | None = None) -> Denial:
        if isinstance(caller, Visitor):
            caller.denials.append(denial)
        self._metrics.denials.labels(self.name, denial.code).inc()
        return super().deny(call, denial, caller, record)

    def finish(self, ticket: Permit, outcome: Outcome) -> None:
        self._metrics.calls.labels(self.name, outcome.how).observe(time.monotonic() - ticket.started)
        super().finish(ticket, outcome)
