"""Follows each user's session for one gate: the data-flow rule, and what policy sees as `context.session`."""

from msgspec import Struct
from msgspec.structs import replace

from etdi.core.clock import Moment
from etdi.core.config import Config
from etdi.core.config.monitoring import SessionSettings as Settings
from etdi.core.jsontext import Object
from etdi.core.operations import Activity, CallContext, Operation, Outcome
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.sessions.anomaly import Observation
from etdi.features.sessions.history import History
from etdi.features.sessions.session import Risk, Session, check_flow
from etdi.features.sessions.storage import SessionStore, StoredSession
from etdi.store.home import Home

_STALE = 0.05  # of the idle time: a denied call or a result writes a sign of life only after this long


class _State(Struct, frozen=True):
    stored: StoredSession
    settings: Settings
    labels: tuple[str, ...]
    call: Observation
    risk: Risk


class Tracker:
    def __init__(self, home: Home, server: str) -> None:
        self._home, self._server = home, server
        self._sessions, self._history = SessionStore(home.database), History(home.database)

    def session(self, user: str) -> str:
        """The id of the user's session."""
        return self._current(user, self._home.config().session.idle_seconds).session.id

    def check(self, config: Config, call: Operation, user: str, record: Object) -> Activity:
        stored = self._current(user, config.session.idle_seconds)
        session, now, labels = stored.session, stored.read.wall, config.tool(self._server, call.tool).labels
        tool = f"{self._server}/{call.tool}".encode(errors="replace").decode()  # a lone surrogate cannot be stored
        seen = Observation.of(tool, call.arguments, session, now)
        risk = self._history.score_call(stored.owner, session.id, seen)
        worst = session.risk.or_worse(risk)
        score = worst.score_at(now)
        record["session"] = session.id
        if score:
            record |= {"risk": score, "risk_reasons": worst.reasons}
        ask = check_flow(session, labels, config.session.data_flow)
        context = {
            "id": session.id,
            "requestCount": session.calls + 1,
            "riskScore": score,
            "labels": sorted(session.touched),
        }
        return Activity(session.id, context, ask, _State(stored, config.session, labels, seen, risk))

    def commit(self, facts: CallContext) -> None:
        """Inside the transaction of the `allowed` record, so that a denied call leaves no trace here."""
        assert facts.activity
        state: _State = facts.activity.state
        stored, tool = state.stored, state.call.tool
        if self._sessions.swap(stored, stored.session.after_call(tool, state.labels, state.risk, state.call.time)):
            return
        asked = facts.activity.ask

        def overtaken(session: Session, now: float) -> Session:
            if check_flow(session, state.labels, state.settings.data_flow) and not asked:
                reason = "A call that ran beside it changed what this session has read, so it now needs approval."
                raise Denied(Denial(Code.POLICY_DENIED, f"{reason} Try it again.", {"rule": "data_flow"}))
            return session.after_call(tool, state.labels, replace(state.risk, time=now), now)

        self._sessions.change(stored.owner, state.settings.idle_seconds, overtaken)

    def finish(self, facts: CallContext, outcome: Outcome) -> None:
        assert facts.activity
        state: _State = facts.activity.state
        owner, session, tool = state.stored.owner, facts.activity.session, state.call.tool
        size, idle = outcome.size if outcome.how == "result" else None, state.settings.idle_seconds
        risk = self._history.score_result(owner, session, tool, size or 0, state.call.time)
        # A call may outlast its session, and then its result brings its labels into the next.
        if risk.score or Moment.now().since(state.stored.read) > _STALE * idle:
            self._sessions.change(
                owner, idle, lambda found, now: found.after_result(tool, state.labels, replace(risk, time=now), now)
            )
        self._history.teach(owner, session, state.call, size)

    def flush(self) -> None:
        self._history.flush()

    def _current(self, owner: str, idle: float) -> StoredSession:
        stored = self._sessions.find(owner, idle)
        if stored and abs(stored.read.wall - stored.session.seen) < _STALE * idle:
            return stored
        return self._sessions.change(owner, idle, lambda session, now: replace(session, seen=now))
