"""Counts allowed and denied calls by the hour, for the overview's chart."""

import threading
from collections import Counter

import msgspec
from msgspec import Struct

from etdi.core import clock
from etdi.store.audit import SCHEMA
from etdi.store.home import Home

HOURS = 24
_PAGE = 5000
_HOUR = len("2026-01-01T00")


class Hour(Struct, frozen=True):
    """One bar of the chart."""

    start: str
    allowed: int
    denied: int


class _Event(Struct):
    """The part of an audit record that the chart needs. Decoding no more than this keeps 100,000 records quick."""

    time: str
    event: str


_decode = msgspec.json.Decoder(_Event).decode


class TrafficCounter:
    """Keeps the counts up to date. It reads each audit record once, and stops at those older than the chart."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._counts: Counter[tuple[str, str]] = Counter()
        self._counted = 0
        self._lock = threading.Lock()

    def hours(self, now: float) -> list[Hour]:
        """Return the chart's hours, oldest first. The last is the current one."""
        hours = [clock.stamp(now - 3600 * back)[:_HOUR] for back in reversed(range(HOURS))]
        with self._lock:
            newest = self._home.audit.last()[0]
            if newest < self._counted:  # the store was replaced
                self._counts, self._counted = Counter(), 0
            counts = self._counts + self._count(newest, hours[0])
            self._counts = Counter({key: count for key, count in counts.items() if key[0] >= hours[0]})
            self._counted = newest
        return [Hour(f"{hour}:00:00Z", counts[hour, "allowed"], counts[hour, "denied"]) for hour in hours]

    def _count(self, seq: int, since: str) -> Counter[tuple[str, str]]:
        """Count the new records by hour and event, from number `seq` backwards to the hour `since`."""
        counts: Counter[tuple[str, str]] = Counter()
        sql = f"SELECT seq, record FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq DESC LIMIT {_PAGE}"
        while rows := self._home.database.run(SCHEMA, sql, (self._counted, seq)):
            page = Counter(filter(None, (_hour_and_event(text) for _, text in rows)))
            if all(hour < since for hour, _ in page):
                break
            counts += page
            seq = rows[-1][0] - 1
        return counts


def _hour_and_event(text: str) -> tuple[str, str] | None:
    try:
        record = _decode(text)
    except (msgspec.DecodeError, TypeError):  # `etdi audit verify` reports damage
        return None
    return record.time[:_HOUR], record.event
