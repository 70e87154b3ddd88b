"""Each user's current session, in the store that all gateways share.

A session keeps its own time, so that setting the clock neither ends it nor wears down its risk.
"""

import secrets
from collections.abc import Callable

import msgspec

from etdi.core import jsontext
from etdi.core.clock import Moment
from etdi.core.errors import StoreError
from etdi.features.sessions.rules import Session
from etdi.store.database import Database, Schema

SCHEMA = Schema(
    "sessions", (("CREATE TABLE sessions (owner TEXT PRIMARY KEY, state TEXT NOT NULL, written TEXT NOT NULL)",),)
)
_decoder = msgspec.json.Decoder(Session)
# A call or a result keeps its session alive, but writes for that only once this share of the idle time has passed.
STALE = 0.05


class DamagedSession(StoreError):
    """A user's stored session cannot be read."""


class StoredSession(msgspec.Struct, frozen=True):
    """A session as it was read. `text` is its stored form, by which `swap` notices a change in between."""

    owner: str
    text: str
    session: Session
    read: Moment  # in the session's own time


class SessionStore:
    """Reads and writes the one session that each user has."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def owners(self) -> list[str]:
        return [owner for (owner,) in self._database.run(SCHEMA, "SELECT owner FROM sessions ORDER BY owner")]

    def find(self, owner: str, idle: float) -> StoredSession | None:
        """Return the user's session, unless it has been inactive for `idle` seconds."""
        for text, written in self._database.run(
            SCHEMA, "SELECT state, written FROM sessions WHERE owner = ?", (owner,)
        ):
            try:
                session, now = _decoder.decode(text), Moment.now().steady(Moment.of(written))
            except (msgspec.DecodeError, TypeError):  # starting afresh would forget what the model has read
                raise DamagedSession("the stored session is damaged, and stays so until the user ends it") from None
            if now.wall - session.seen < idle:
                return StoredSession(owner, text, session, now)
        return None

    def change(self, owner: str, idle: float, change: Callable[[Session, float], Session]) -> StoredSession:
        """Apply `change` to the user's session, or to a new one, in a transaction. It gets the session's time."""
        with self._database.transaction():
            found = self.find(owner, idle)
            now = found.read if found else Moment.now()
            session = change(found.session if found else Session(secrets.token_hex(8), now.wall, now.wall), now.wall)
            text = jsontext.quick(session).decode()
            upsert = "INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (owner) DO UPDATE"
            both = "state = excluded.state, written = excluded.written"
            self._database.run(SCHEMA, f"{upsert} SET {both}", (owner, text, now.text))
        return StoredSession(owner, text, session, now)

    def swap(self, old: StoredSession, new: Session) -> bool:
        """Replace a session in one statement, unless another call has changed it. Returns whether it did."""
        update = "UPDATE sessions SET state = ?, written = ? WHERE owner = ? AND state = ? RETURNING 1"
        return bool(
            self._database.run(SCHEMA, update, (jsontext.quick(new).decode(), old.read.text, old.owner, old.text))
        )

    def end(self, owner: str) -> bool:
        return bool(self._database.run(SCHEMA, "DELETE FROM sessions WHERE owner = ? RETURNING 1", (owner,)))
