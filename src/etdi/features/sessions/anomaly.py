"""Scoring how unusual a call is for this user, from 0 to 100. No I/O.

Seven signals compare a call with the user's earlier ones. Each gives points, and a sentence that says why.

1. A tool that the user has not called before.
2. Tools in an unusual order. One odd step is common, so the surprise adds up from call to call (CUSUM).
3. A burst: more calls in ten seconds than ever before.
4. An argument of a new name or type.
5. Arguments far larger than usual.
6. A new destination: the host of a URL, or the domain of a mail address.
7. A result far larger than usual.

Surprise is measured in bits: something with a chance of one in eight has three. A signal is silent until it has
`HISTORY` observations, and weak where new things turn up all the time. The factors that turn bits and sizes into points
are empirical, and `benchmarks/anomalies.py` measures their effect.

`Habits` and `Usage` are stored as JSON, so the names of their fields, and of the fields within, must stay.
"""

import math
from typing import Any

from msgspec import Struct, field

from etdi.features.sessions.rules import Risk, Session
from etdi.features.sessions.traits import describe

HISTORY = 30  # the observations that a signal needs before it gives points
UNUSUAL = 50  # the score at which the evaluation counts a session as flagged

_NOTABLE = 20  # a signal with fewer points is noise
_KINDS = 128  # the values that one signal remembers; the one unseen for longest goes first
_MEMORY = 500  # sizes older than about this many observations fade
_SETTLE_SECONDS = 120  # the length of the periods in which the pace is learned


class Observation(Struct, frozen=True):
    """What the signals need to know of one call."""

    tool: str  # SERVER/TOOL
    previous: str  # the tool that the session called last
    detour: float  # the session's, before this call; see `_detour`
    time: float
    pace: float  # about the number of calls in the last ten seconds, this one included
    shape: tuple[str, ...]  # a hash of each argument's name and type
    size: int  # of the arguments
    destinations: tuple[str, ...]  # a hash of each host and mail domain in them

    @classmethod
    def of(cls, tool: str, arguments: Any, session: Session, now: float) -> "Observation":
        return cls(tool, session.previous, session.detour, now, session.pace_with_one_more(now), *describe(arguments))


class Kinds(Struct):
    """Counts how often each value was seen, to tell how surprising the next one is."""

    counts: dict[str, int] = {}

    def surprise(self, value: str) -> float:
        """Return how unlikely this value is, in bits.

        The chance of a value that was never seen is estimated by the share of those seen just once (Good-Turing).
        """
        if (total := sum(self.counts.values())) < HISTORY:
            return 0
        seen_once = list(self.counts.values()).count(1)
        return math.log2((total + 1) / self.counts.get(value, seen_once + 0.5))

    def points(self, value: str) -> float:
        """Score a value that was never seen by its surprise. Any other gets no points."""
        return 0 if value in self.counts else 8 * self.surprise(value)

    def learn(self, value: str) -> None:
        self.counts[value] = self.counts.pop(value, 0) + 1
        if len(self.counts) > _KINDS:
            del self.counts[next(iter(self.counts))]


class Sizes(Struct):
    """The running mean and variance of the logarithm of a size."""

    count: int = 0
    mean: float = 0
    variance: float = 0

    def _spread(self) -> float:
        """The standard deviation, with a floor."""
        return math.sqrt(self.variance + 0.2)  # where sizes never vary, a little more is still no surprise

    def points(self, size: int) -> float:
        """Score a size by how far it lies beyond 2.2 standard deviations above the mean. Below that it is negative."""
        return 25 * ((math.log2(size + 16) - self.mean) / self._spread() - 2.2) if self.count >= HISTORY else 0

    def learn(self, size: int) -> None:
        value = math.log2(size + 16)
        if self.count >= HISTORY:  # one outlier must not hide the next
            value = min(value, self.mean + 4 * self._spread())
        self.count += 1
        weight, distance = 1 / min(self.count, _MEMORY), value - self.mean
        self.mean += weight * distance
        self.variance = (1 - weight) * (self.variance + weight * distance * distance)

    def times_usual(self, size: int) -> int:
        return round((size + 16) / 2**self.mean)


class Pace(Struct):
    """The highest pace of calls that is usual for a user.

    A new peak counts only after its period of `_SETTLE_SECONDS` has ended. Otherwise a burst would raise the mark that
    it is measured against, as it builds up.
    """

    count: int = 0
    peak: float = 0  # the highest pace before the current period
    recent: float = 0  # the highest pace in the current period
    since: float = 0  # when the current period began

    def settled(self, now: float) -> float:
        """Return the usual peak, with the last period included if that has ended.

        With enough history, a period can raise the peak by a quarter at most. Each period also lowers it a little.
        """
        if abs(now - self.since) < _SETTLE_SECONDS:
            return self.peak
        recent = min(self.recent, 1.25 * self.peak) if self.count >= 10 * HISTORY and self.peak else self.recent
        return max(recent, 0.999 * self.peak)

    def points(self, pace: float, now: float) -> float:
        """Give 60 points for each doubling of the usual peak."""
        peak = self.settled(now)
        return 60 * math.log2(pace / (peak + 2)) if self.count >= HISTORY and peak else 0

    def learn(self, pace: float, now: float) -> None:
        if abs(now - self.since) >= _SETTLE_SECONDS:
            self.peak, self.recent, self.since = self.settled(now), 0, now
        self.count += 1
        self.recent = max(self.recent, pace)


class Habits(Struct):
    """What is known of one user, across tools."""

    tools: Kinds = field(default_factory=Kinds)
    pace: Pace = field(default_factory=Pace)

    def learn(self, call: Observation) -> None:
        self.tools.learn(call.tool)
        self.pace.learn(call.pace, call.time)


class Usage(Struct):
    """What is known of one user's calls to one tool."""

    follows: Kinds = field(default_factory=Kinds)  # the tools that were called just before it
    shapes: Kinds = field(default_factory=Kinds)
    destinations: Kinds = field(default_factory=Kinds)
    arguments: Sizes = field(default_factory=Sizes)
    results: Sizes = field(default_factory=Sizes)

    def learn(self, call: Observation, result: int | None) -> None:
        """Learn from a call. `result` is the size of its result, if it had one."""
        if call.previous not in ("", call.tool):
            self.follows.learn(call.previous)
        for member in call.shape:
            self.shapes.learn(member)
        self.arguments.learn(call.size)
        for destination in call.destinations or ("",):  # "none" counts as a value, so that a first one is a surprise
            self.destinations.learn(destination)
        if result is not None:
            self.results.learn(result)


def score_call(habits: Habits, usage: Usage, call: Observation) -> Risk:
    """Score a call by the first six signals."""
    tool, found = call.tool, []
    # 1. People do try new tools, so this alone stays below `UNUSUAL`.
    if not usage.arguments.count and (points := min(habits.tools.points(tool), 35)) >= _NOTABLE:
        found.append((points, f"{tool} has not been called before"))
    # 2
    detour = _detour(usage.follows, call)
    if (points := 2.8 * detour) >= _NOTABLE:
        found.append((points, f"tools are called in an unusual order, up to {tool} after {call.previous}"))
    # 3
    if (points := habits.pace.points(call.pace, call.time)) >= _NOTABLE:
        most = habits.pace.settled(call.time)
        found.append((points, f"about {call.pace:.0f} calls in ten seconds, where the most had been {most:.0f}"))
    # 4
    if usage.arguments.count >= HISTORY and (points := max(map(usage.shapes.points, call.shape))) >= _NOTABLE:
        found.append((points, f"{tool} has never had an argument of this name and type"))
    # 5
    if (points := usage.arguments.points(call.size)) >= _NOTABLE:
        found.append((points, f"{tool} got arguments {usage.arguments.times_usual(call.size)} times the usual size"))
    # 6
    if call.destinations and (points := max(map(usage.destinations.points, call.destinations))) >= _NOTABLE:
        found.append((points, f"{tool} has never been given this host or mail domain"))
    return _combine(found, call.time, detour)


def _detour(follows: Kinds, call: Observation) -> float:
    """Return the session's sum of surprise at the order of its tools, with this call added.

    Each step from one tool to another adds its surprise, less an allowance of three bits. So usual steps lower the sum,
    and only several unusual ones in a row raise it far. A step that was never taken counts two bits more. A call to the
    same tool again says nothing about order, and leaves the sum as it is.
    """
    if call.previous in ("", call.tool):
        return call.detour
    bits = follows.surprise(call.previous)
    if bits and call.previous not in follows.counts:
        bits += 2
    return min(max(call.detour + min(bits, 10) - 3, 0), 30)


def score_result(usage: Usage, tool: str, size: int, now: float) -> Risk:
    """Score a result by the seventh signal."""
    # 7
    if (points := usage.results.points(size)) < _NOTABLE:
        return Risk(time=now)
    return _combine([(points, f"{tool} gave a result {usage.results.times_usual(size)} times the usual size")], now)


def _combine(found: list[tuple[float, str]], now: float, detour: float = 0) -> Risk:
    """Join the signals' points into one score, with the strongest reason first.

    Each takes its share of what is left to 100, so two signals of 50 points give 75.
    """
    if not found:
        return Risk(0, (), now, detour)
    left = math.prod(1 - min(points, 90) / 100 for points, _ in found)
    return Risk(round(100 * (1 - left)), tuple(reason for _, reason in sorted(found, reverse=True)), now, detour)
