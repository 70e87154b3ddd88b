"""Counting the calls from one tool to another, for the rate limits.

The calls of each pair of tools are numbered. A limit of N is reached if the Nth newest call lies within the window, so
one look-up decides it, however many calls there are.
"""

from etdi.core.clock import Moment
from etdi.features.chains.rules import Window, verify_rate
from etdi.store.database import Database, Schema

SCHEMA = Schema(
    "rates",
    (
        (
            "CREATE TABLE rates (pair TEXT NOT NULL, number INTEGER NOT NULL, made TEXT NOT NULL,"
            " PRIMARY KEY (pair, number))",
        ),
    ),
)
_MADE = "(SELECT made FROM rates WHERE pair = ? AND number = newest.number + 1 - ?)"
_READ = f"SELECT number, {_MADE}, {_MADE} FROM rates AS newest WHERE pair = ? ORDER BY number DESC LIMIT 1"
_SWEEP = 64  # calls between two sweeps of a pair's old rows
_HOUR = 3600


class Rates:
    """The stored times of nested calls. `limits` are always the calls allowed in a minute and in an hour."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def check(self, pair: str, limits: tuple[int, int]) -> int:
        """Return the number that the pair's next call would have. Raises `Denied` at a limit."""
        rows = self._database.run(SCHEMA, _READ, (pair, limits[0], pair, limits[1], pair))
        newest, minute, hour = rows[0] if rows else (0, None, None)
        verify_rate(Window(60, limits[0], self._age(pair, minute)), Window(_HOUR, limits[1], self._age(pair, hour)))
        return int(newest) + 1

    def count(self, pair: str, limits: tuple[int, int], number: int) -> None:
        """Store a call, inside a transaction. If another has taken `number`, check again, so that limits are exact."""
        insert, now = "INSERT INTO rates VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1", Moment.now()
        while not self._database.run(SCHEMA, insert, (pair, number, now.text)):
            number = self.check(pair, limits)
        if number % _SWEEP == 0:
            old = f"SELECT number, made FROM rates WHERE pair = ? ORDER BY number LIMIT 1 OFFSET {2 * _SWEEP}"
            for last, made in self._database.run(SCHEMA, old, (pair,)):
                if now.since(Moment.of(made)) > _HOUR:
                    self._database.run(SCHEMA, "DELETE FROM rates WHERE pair = ? AND number <= ?", (pair, last))

    def _age(self, pair: str, made: str | None) -> float | None:
        """Return the seconds since a call was `made`, or None if there was no such call."""
        if made is None:
            return None
        if (age := Moment.now().since(Moment.of(made))) < -60:
            # The clock went back over a restart. Left in the future, these calls would fill the window for years.
            self._database.run(SCHEMA, "UPDATE rates SET made = ? WHERE pair = ?", (Moment.now().text, pair))
        return age
