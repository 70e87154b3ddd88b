"""Keeps locks in the store. A lock is found by its digest, so one that was edited is not found."""

import time
from collections.abc import Collection

import msgspec

from etdi.features.pinning.locking.installer import Lock
from etdi.store.database import Database, Row, Schema

SCHEMA = Schema(
    "locks",
    (
        (
            "CREATE TABLE locks (server TEXT NOT NULL, digest TEXT NOT NULL, content TEXT NOT NULL,"
            " saved DOUBLE PRECISION NOT NULL, PRIMARY KEY (server, digest))",
        ),
    ),
)
_GRACE_SECONDS = 24 * 3600  # a lock is saved before the pin that names it, and a person may be asked in between


class Locks:
    """The locks of one server."""

    def __init__(self, database: Database, server: str) -> None:
        self._database, self._server = database, server

    def save(self, lock: Lock) -> None:
        self._database.run(
            SCHEMA,
            "INSERT INTO locks VALUES (?, ?, ?, ?)"
            " ON CONFLICT (server, digest) DO UPDATE SET content = excluded.content, saved = excluded.saved",
            (self._server, lock.digest, msgspec.json.encode(lock).decode(), time.time()),
        )

    def get(self, digest: str) -> Lock | None:
        query = "SELECT digest, content FROM locks WHERE server = ? AND digest = ?"
        return _verified(self._database.run(SCHEMA, query, (self._server, digest)))

    def latest(self) -> Lock | None:
        """The lock that was saved last."""
        query = "SELECT digest, content FROM locks WHERE server = ? ORDER BY saved DESC LIMIT 1"
        return _verified(self._database.run(SCHEMA, query, (self._server,)))

    def keep_only(self, digests: Collection[str]) -> None:
        """Delete the other locks, unless they are new."""
        query = "SELECT digest FROM locks WHERE server = ? AND saved < ?"
        for (digest,) in self._database.run(SCHEMA, query, (self._server, time.time() - _GRACE_SECONDS)):
            if digest not in digests:
                self._database.run(SCHEMA, "DELETE FROM locks WHERE server = ? AND digest = ?", (self._server, digest))


def servers_with_locks(database: Database) -> list[str]:
    rows = database.run(SCHEMA, "SELECT DISTINCT server FROM locks") if database.has_tables(SCHEMA) else []
    return [server for (server,) in rows]


def _verified(rows: list[Row]) -> Lock | None:
    try:
        lock = msgspec.json.decode(rows[0][1], type=Lock) if rows else None
    except msgspec.DecodeError:
        return None
    return lock if lock and lock.digest == rows[0][0] else None
