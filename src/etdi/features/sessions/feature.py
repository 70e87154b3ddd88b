"""Sessions as a feature: which labels a user's calls have touched, and the risk score."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from etdi.core.clock import Moment
from etdi.core.labels import Label
from etdi.core.operations import Activity
from etdi.core.scanning import ResultScan
from etdi.core.verdict import Denial
from etdi.features.sessions.rules import Session
from etdi.features.sessions.storage import STALE, DamagedSession, SessionStore, StoredSession
from etdi.gate.context import CallContext
from etdi.gate.feature import Clearance, Feature, ServerContext
from etdi.store.home import Home

if TYPE_CHECKING:
    from etdi.features.sessions.scoring import Scoring

_UNREAD = (Label.UNTRUSTED, Label.PRIVATE)


class _Touching(Clearance):
    """Adds an operation to a session that is not scored. It writes only if the operation brings a new label."""

    def __init__(
        self, feature: "SessionTracking", call: CallContext, stored: StoredSession, new: dict[str, str]
    ) -> None:
        self._feature, self._call, self._stored, self._new = feature, call, stored, new
        self.writes = bool(new)

    def commit(self) -> None:
        if self._new:
            self._feature.touch(self._call, self._new)

    def recorded(self, seq: int) -> None:
        self._feature.uncounted[self._stored.owner] += 1


class SessionTracking(Feature):
    """Tells later checks about the caller's session, and adds each allowed operation to it."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.sessions = SessionStore(home.database)
        self.uncounted = Counter[str]()  # by user, the calls that are not in the store yet
        self._scoring: Scoring | None = None

    def check(self, call: CallContext) -> Clearance | None:
        try:
            stored = self._current(call)
        except DamagedSession as error:  # the checks that need the session deny; other calls go on
            call.session_damage = Denial.of(error)
            return None
        session, unread = stored.session, {label.value: call.unread for label in _UNREAD if call.unread}
        touched = {**unread, **session.touched}
        call.audit["session"] = session.id
        call.activity = Activity(session.id, touched, session.calls + self.uncounted[stored.owner] + 1)
        call.readers.append(partial(self._read, call, stored))
        # A label counts from now on, as even a call that fails or is still running may have put text before the model.
        brought = {label.value: call.subject for label in sorted(call.labels.labels)} | touched
        new = {label: tool for label, tool in brought.items() if label not in session.touched}
        if not call.is_scored:
            return _Touching(self, call, stored, new)
        if self._scoring is None:
            from etdi.features.sessions.scoring import Scoring  # most gateways score nothing

            self._scoring = Scoring(self.sessions, self.home)
        return self._scoring.step(call, stored, new)

    def describe_denied(self, call: CallContext) -> None:
        if "session" not in call.audit:
            call.audit["session"] = self._current(call).session.id

    def _current(self, call: CallContext) -> StoredSession:
        """Return the caller's session, which is started or kept alive if need be."""
        owner, idle = call.caller.user, call.config.session.idle_seconds
        stored = self.sessions.find(owner, idle)
        if stored and abs(stored.read.wall - stored.session.seen) < STALE * idle:
            return stored
        return self.sessions.change(owner, idle, lambda session, now: replace(session, seen=now))

    def touch(self, call: CallContext, labels: dict[str, str]) -> None:
        """Add labels to the caller's session, each with the tool that brings it."""
        idle = call.config.session.idle_seconds
        self.sessions.change(call.caller.user, idle, lambda session, now: session.touching(labels, now))

    def _read(self, call: CallContext, stored: StoredSession, scan: ResultScan, _body: bytes) -> None:
        """Add the labels that only the result shows."""
        found: Collection[Label] = _UNREAD if not scan.is_complete else [Label.UNTRUSTED] * scan.has_invisible_text
        # A call may outlast its session, and then its result brings its labels into the next.
        is_late = Moment.now().since(stored.read) > STALE * call.config.session.idle_seconds
        if found or is_late:
            with suppress(DamagedSession):
                self.touch(call, {label.value: call.subject for label in (*found, *call.labels.labels)})

    def upkeep(self, server: ServerContext) -> None:
        uncounted, self.uncounted = self.uncounted, Counter()
        for owner, calls in uncounted.items():
            with suppress(DamagedSession):
                self.sessions.change(owner, server.config.session.idle_seconds, partial(_counting, calls))
        if self._scoring:
            self._scoring.history.flush()


def _counting(calls: int, session: Session, now: float) -> Session:
    return replace(session, calls=session.calls + calls, seen=now)


FEATURE = SessionTracking
