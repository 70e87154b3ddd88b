"""Storing what anomaly detection has learned. A gateway scores from a copy in memory, and writes in batches."""

import threading
from typing import TypeVar

import msgspec

from etdi.core import jsontext
from etdi.features.sessions.anomaly import Habits, Observation, Usage, score_call, score_result
from etdi.features.sessions.rules import Risk
from etdi.store.database import Database, Schema

SCHEMA = Schema(
    "history",
    (
        (
            # The row with an empty tool holds the user's `Habits`, and each other row a `Usage`.
            "CREATE TABLE history (owner TEXT NOT NULL, tool TEXT NOT NULL, model TEXT NOT NULL,"
            " PRIMARY KEY (owner, tool))",
        ),
    ),
)
Model = TypeVar("Model", Habits, Usage)

_COPIES = 4096
_BATCH = 1000
_DAMAGE = (msgspec.DecodeError, ArithmeticError, TypeError, ValueError)
_DAMAGED = "what was learned is damaged; `etdi session forget` starts afresh"


class History:
    """Scores calls against a user's stored habits, and adds to them. Damaged habits give the highest score."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # The copies are by session and tool. A new session reads the store again, so `forget` reaches every gateway.
        self._copies: dict[tuple[str, str], tuple[Habits, Usage]] = {}
        self._lessons: list[tuple[str, str, Observation, int | None]] = []
        self._lock = threading.Lock()

    def score_call(self, owner: str, session: str, call: Observation) -> Risk:
        try:
            return score_call(*self._copy(owner, session, call.tool), call)
        except _DAMAGE:  # a score of 0 would open whatever a policy permits at a low risk
            return Risk(100, (_DAMAGED,), call.time)

    def score_result(self, owner: str, session: str, tool: str, size: int, now: float) -> Risk:
        try:
            return score_result(self._copy(owner, session, tool)[1], tool, size, now)
        except _DAMAGE:
            return Risk(100, (_DAMAGED,), now)

    def teach(self, owner: str, session: str, call: Observation, result: int | None) -> None:
        """Queue a call that has ended, for `flush` to learn from. `result` is the size of its result."""
        with self._lock:
            self._lessons.append((owner, session, call, result))
        if len(self._lessons) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        """Learn from the queued calls.

        They are applied to what is stored and not to the copy, so that no gateway overwrites what another has learned.
        """
        with self._lock:
            lessons, self._lessons = self._lessons, []
        groups: dict[tuple[str, str, str], list[tuple[Observation, int | None]]] = {}
        for owner, session, call, result in lessons:
            groups.setdefault((owner, session, call.tool), []).append((call, result))
        for (owner, session, tool), group in groups.items():
            self._copies.pop((session, tool), None)
            try:
                with self._database.transaction():
                    habits, usage = self._load(owner, "", Habits), self._load(owner, tool, Usage)
                    for call, result in group:
                        habits.learn(call)
                        usage.learn(call, result)
                    self._save(owner, "", habits)
                    self._save(owner, tool, usage)
            except _DAMAGE:  # it stays as it is, and the next score says so
                continue
            self._copies[session, tool] = habits, usage

    def calls(self, owner: str) -> int | None:
        """How many calls were learned from, or None if that is damaged."""
        try:
            return self._load(owner, "", Habits).pace.count
        except _DAMAGE:
            return None

    def forget(self, owner: str) -> None:
        self._database.run(SCHEMA, "DELETE FROM history WHERE owner = ?", (owner,))

    def _copy(self, owner: str, session: str, tool: str) -> tuple[Habits, Usage]:
        if not (copy := self._copies.get((session, tool))):
            if len(self._copies) >= _COPIES:
                self._copies.clear()
            copy = self._copies[session, tool] = self._load(owner, "", Habits), self._load(owner, tool, Usage)
        return copy

    def _load(self, owner: str, tool: str, shape: type[Model]) -> Model:
        rows = self._database.run(SCHEMA, "SELECT model FROM history WHERE owner = ? AND tool = ?", (owner, tool))
        return msgspec.json.decode(rows[0][0], type=shape) if rows else shape()

    def _save(self, owner: str, tool: str, model: Habits | Usage) -> None:
        upsert = "INSERT INTO history VALUES (?, ?, ?) ON CONFLICT (owner, tool) DO UPDATE SET model = excluded.model"
        self._database.run(SCHEMA, upsert, (owner, tool, jsontext.quick(model).decode()))
