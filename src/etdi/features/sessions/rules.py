"""One user's session as a value."""

import math

from msgspec import Struct
from msgspec.structs import replace

_PACE_SECONDS = 10.0
_RISK_HALF_LIFE = 300.0


class Risk(Struct, frozen=True):
    """A score from 0 to 100, with its reasons and the time at which it was given."""

    score: int = 0
    reasons: tuple[str, ...] = ()
    time: float = 0
    detour: float = 0  # of a call: how far the order of the latest calls has strayed from habit, in bits

    def score_at(self, now: float) -> int:
        """Return the score as it stands at `now`. It halves every five minutes."""
        return int(self.score * 0.5 ** (max(now - self.time, 0) / _RISK_HALF_LIFE) + 0.5)

    def or_worse(self, other: "Risk") -> "Risk":
        """Return the later risk `other`, unless this one is still higher at that time."""
        return other if other.score >= self.score_at(other.time) else self


class Session(Struct, frozen=True):
    """What one user has done since they last paused. It is stored as JSON, so its fields' names must stay."""

    id: str
    started: float
    seen: float  # when it was last active; a denied call counts too
    called: float = 0  # the last allowed call; the fields below know of allowed calls only
    calls: int = 0
    previous: str = ""  # SERVER/TOOL
    pace: float = 0  # about the number of calls in the ten seconds up to `called`
    detour: float = 0
    touched: dict[str, str] = {}  # each label, with the tool that first brought it in
    risk: Risk = Risk()

    def pace_with_one_more(self, now: float) -> float:
        """Return about how many calls the last ten seconds had, if one more is made `now`."""
        return 1 + self.pace * math.exp(min(self.called - now, 0) / _PACE_SECONDS)

    def touching(self, labels: dict[str, str], now: float) -> "Session":
        """Return the session with labels added, each with the tool that brings it."""
        return replace(self, seen=now, touched=labels | self.touched)

    def after_call(self, tool: str, labels: dict[str, str], risk: Risk, now: float) -> "Session":
        """Return the session with an allowed and scored call added."""
        touched, pace, worst = labels | self.touched, self.pace_with_one_more(now), self.risk.or_worse(risk)
        return Session(self.id, self.started, now, now, self.calls + 1, tool, pace, risk.detour, touched, worst)

    def after_result(self, risk: Risk, now: float) -> "Session":
        return replace(self, seen=now, risk=self.risk.or_worse(risk))
