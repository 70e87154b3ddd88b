"""Gives each operation of a session its risk score, and lets anomaly detection learn from it."""

from msgspec.structs import replace

from etdi.core.labels import Label
from etdi.core.operations import Outcome
from etdi.features.sessions.anomaly import Observation
from etdi.features.sessions.history import History
from etdi.features.sessions.rules import Risk, Session
from etdi.features.sessions.storage import SessionStore, StoredSession
from etdi.gate.context import CallContext, Overtaken
from etdi.gate.feature import Clearance
from etdi.store.home import Home


class Scoring:
    def __init__(self, sessions: SessionStore, home: Home) -> None:
        self.sessions, self.history = sessions, History(home.database)

    def step(self, call: CallContext, stored: StoredSession, labels: dict[str, str]) -> Clearance:
        """Score an operation that would add `labels` to the session."""
        assert call.activity
        step = _ScoredStep(self, call, stored, labels)
        worst = stored.session.risk.or_worse(step.risk)
        if score := worst.score_at(stored.read.wall):
            call.audit |= {"risk": score, "risk_reasons": worst.reasons}
            call.activity = replace(call.activity, risk=score)
        return step


class _ScoredStep(Clearance):
    """Adds one operation to its session, and later its result. A denied operation leaves no trace there."""

    def __init__(self, scoring: Scoring, call: CallContext, stored: StoredSession, labels: dict[str, str]) -> None:
        self._sessions, self._history, self._stored, self._labels = scoring.sessions, scoring.history, stored, labels
        self._idle, self._tool = call.config.session.idle_seconds, call.subject
        self._sends = Label.EGRESS in call.labels.labels
        self._seen = Observation.of(self._tool, call.operation.arguments, stored.session, stored.read.wall)
        self.risk: Risk = self._history.score_call(stored.owner, stored.session.id, self._seen)

    def commit(self) -> None:
        """Add the operation to the session. If another call has changed the session since the check, build on that."""
        stored = self._stored
        if self._sessions.swap(stored, stored.session.after_call(self._tool, self._labels, self.risk, self._seen.time)):
            return

        def after_the_other_call(session: Session, now: float) -> Session:
            if self._sends and session.touched.keys() != stored.session.touched.keys():
                raise Overtaken
            return session.after_call(self._tool, self._labels, replace(self.risk, time=now), now)

        self._sessions.change(stored.owner, self._idle, after_the_other_call)

    def finish(self, outcome: Outcome) -> None:
        """Score the result, and let anomaly detection learn from the call."""
        owner, session = self._stored.owner, self._stored.session.id
        size = outcome.size if outcome.how == "result" else None
        risk = self._history.score_result(owner, session, self._tool, size or 0, self._seen.time)
        if risk.score:
            self._sessions.change(
                owner, self._idle, lambda found, now: found.after_result(replace(risk, time=now), now)
            )
        self._history.teach(owner, session, self._seen, size)
