"""Sessions as a feature: the data-flow rule, the risk score, and what policy sees as `context.session`."""

from collections.abc import Iterator

from msgspec.structs import replace

from etdi.core.clock import Moment
from etdi.core.notes import Finding, ReviewNote
from etdi.core.operations import Activity, Outcome
from etdi.features.sessions.anomaly import Observation
from etdi.features.sessions.history import History
from etdi.features.sessions.review import label_notes
from etdi.features.sessions.rules import Risk, Session, check_flow
from etdi.features.sessions.storage import SessionStore, StoredSession
from etdi.gate.context import CallContext, Overtaken
from etdi.gate.feature import Clearance, Feature, Needs, ServerContext, ServerUnderReview
from etdi.store.home import Home

# A denied call or a result keeps its session alive, but writes to the store only once this share of the idle time has
# passed since the last write.
_STALE = 0.05


class _SessionStep(Clearance):
    """Adds one operation to its session, and later its result. A denied operation leaves no trace there."""

    def __init__(self, feature: "SessionTracking", call: CallContext, stored: StoredSession) -> None:
        self._sessions, self._history, self._stored = feature.sessions, feature.history, stored
        self._settings = call.config.session
        self._tool = f"{call.server}/{call.operation.family}".encode(errors="replace").decode()  # as it can be stored
        self.labels = call.config.tool(call.server, call.operation.name).labels
        self._seen = Observation.of(self._tool, call.operation.arguments, stored.session, stored.read.wall)
        self.risk: Risk = self._history.score_call(stored.owner, stored.session.id, self._seen)

    def commit(self) -> None:
        """Add the operation to the session. If another call has changed the session since the check, build on that."""
        stored, flow = self._stored, self._settings.data_flow
        if self._sessions.swap(stored, stored.session.after_call(self._tool, self.labels, self.risk, self._seen.time)):
            return

        def after_the_other_call(session: Session, now: float) -> Session:
            if check_flow(session, self.labels, flow) != check_flow(stored.session, self.labels, flow):
                raise Overtaken
            return session.after_call(self._tool, self.labels, replace(self.risk, time=now), now)

        self._sessions.change(stored.owner, self._settings.idle_seconds, after_the_other_call)

    def finish(self, outcome: Outcome) -> None:
        """Score the result, and let anomaly detection learn from the call."""
        owner, session, idle = self._stored.owner, self._stored.session.id, self._settings.idle_seconds
        size = outcome.size if outcome.how == "result" else None
        risk = self._history.score_result(owner, session, self._tool, size or 0, self._seen.time)

        def with_result(found: Session, now: float) -> Session:
            return found.after_result(self._tool, self.labels, replace(risk, time=now), now)

        # A call may outlast its session, and then its result brings its labels into the next.
        if risk.score or Moment.now().since(self._stored.read) > _STALE * idle:
            self._sessions.change(owner, idle, with_result)
        self._history.teach(owner, session, self._seen, size)


class SessionTracking(Feature):
    """Scores each operation, applies the data-flow rule, and tells later checks about the session."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.sessions, self.history = SessionStore(home.database), History(home.database)

    def prepare(self, server: ServerContext) -> Needs:
        return Needs(may_ask=True)

    def check(self, call: CallContext) -> Clearance:
        stored = self._current(call)
        session, step = stored.session, _SessionStep(self, call, stored)
        worst = session.risk.or_worse(step.risk)
        score = worst.score_at(stored.read.wall)
        call.audit["session"] = session.id
        if score:
            call.audit |= {"risk": score, "risk_reasons": worst.reasons}
        call.needs_approval(check_flow(session, step.labels, call.config.session.data_flow))
        for_policy = {"requestCount": session.calls + 1, "riskScore": score, "labels": sorted(session.touched)}
        call.activity = Activity(session.id, {"id": session.id, **for_policy})
        return step

    def describe_denied(self, call: CallContext) -> None:
        if "session" not in call.audit:
            call.audit["session"] = self._current(call).session.id

    def _current(self, call: CallContext) -> StoredSession:
        """Return the caller's session, which is started or kept alive if need be."""
        owner, idle = call.caller.user, call.config.session.idle_seconds
        stored = self.sessions.find(owner, idle)
        if stored and abs(stored.read.wall - stored.session.seen) < _STALE * idle:
            return stored
        return self.sessions.change(owner, idle, lambda session, now: replace(session, seen=now))

    def upkeep(self, server: ServerContext) -> None:
        self.history.flush()

    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        return label_notes(server.config, server.state, server.signed_permissions)

    def findings(self) -> Iterator[Finding]:
        config = self.home.config()
        used = {label for table in config.tools.values() for label in table.get("labels", ())}
        if config.session.data_flow != "allow" and (unused := sorted({"untrusted", "private", "egress"} - used)):
            problem = f"`data_flow` stops nothing, as no tool is labelled {' or '.join(unused)}"
            yield problem, f'set `labels` under [tools."SERVER/TOOL"] in {self.home.path / "etdi.toml"}'


FEATURE = SessionTracking
