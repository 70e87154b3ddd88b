"""The results that a host has been given and that etdi has yet to read, as all gateways see them."""

import os
import time

from etdi.store.database import Database, Schema

SCHEMA = Schema(
    "unread",
    (
        (
            "CREATE TABLE unread (id TEXT PRIMARY KEY, owner TEXT NOT NULL, tool TEXT NOT NULL,"
            " since DOUBLE PRECISION NOT NULL)",
        ),
    ),
)


class UnreadResults:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, owner: str, tool: str) -> str:
        """Note a result, and return the id by which to remove the note."""
        note = os.urandom(8).hex()
        self._database.run(SCHEMA, "INSERT INTO unread VALUES (?, ?, ?, ?)", (note, owner, tool, time.time()))
        return note

    def remove(self, note: str) -> None:
        self._database.run(SCHEMA, "DELETE FROM unread WHERE id = ?", (note,))

    def of(self, owner: str) -> list[tuple[str, float]]:
        """Return the tool of each of a user's unread results, and for how many seconds it has been unread."""
        rows = self._database.run(SCHEMA, "SELECT tool, since FROM unread WHERE owner = ?", (owner,))
        return [(tool, abs(time.time() - since)) for tool, since in rows]

    def clear(self, owner: str, older_than: float = 0) -> None:
        query = "DELETE FROM unread WHERE owner = ? AND since <= ?"
        self._database.run(SCHEMA, query, (owner, time.time() - older_than))
