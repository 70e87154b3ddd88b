"""Stores which links and names a session has met, in order. Only keyed digests are kept, as a link can hold a secret.

One row holds all that one result or one call had of one kind, so that a page with thousands of links is one write.
"""

import hashlib
import time
from collections.abc import Collection, Iterable
from enum import StrEnum
from functools import cached_property

from etdi.core import limits
from etdi.store.database import Schema
from etdi.store.digests import digest_key
from etdi.store.home import Home

SCHEMA = Schema(
    "sightings",
    (
        (
            # `moment` is in microseconds, and `words` holds digests with a space around each.
            "CREATE TABLE sightings (session TEXT NOT NULL, moment BIGINT NOT NULL, kind TEXT NOT NULL,"
            " tool TEXT NOT NULL, size INTEGER NOT NULL, words TEXT NOT NULL)",
            "CREATE INDEX sightings_by_session ON sightings (session, kind, moment)",
        ),
    ),
)
_KEPT_SECONDS = 2 * 24 * 3600


class Seen(StrEnum):
    """The kinds of rows."""

    GIVEN_LINK = "given"  # by a result
    WRITTEN_LINK = "written"  # by the model, into a call's arguments
    UNTRUSTED_NAME = "untrusted"  # a host, mail address or other name in untrusted text
    OTHER_NAME = "other"
    COMPOSED = "composed"  # since it read untrusted content, the model may have put text together on the server `tool`
    SOURCE = "source"  # a place from which private data was read; the empty word stands for any other
    PAGE = "page"  # where a server's browser is; `tool` is the server, and the words are hosts in the clear


class Sightings:
    def __init__(self, home: Home) -> None:
        self._home, self._database = home, home.database
        self._written_to: set[str] = set()  # the sessions that may have grown past their limit

    @cached_property
    def _keyed(self) -> "hashlib.blake2b":
        return hashlib.blake2b(key=digest_key(self._home), digest_size=12, person=b"etdi link")

    def _digest(self, word: str) -> str:
        digest = self._keyed.copy()
        digest.update(word.encode(errors="surrogatepass"))
        return digest.hexdigest()

    def add(self, session: str, kind: Seen, tool: str, words: Iterable[str]) -> None:
        text = " ".join(["", *(words if kind is Seen.PAGE else map(self._digest, words)), ""])
        # The order must hold even if the clock is set back.
        self._database.run(
            SCHEMA,
            "INSERT INTO sightings SELECT ?, max(moment), ?, ?, ?, ? FROM"
            " (SELECT CAST(? AS BIGINT) AS moment UNION SELECT max(moment) + 1 FROM sightings WHERE session = ?) AS m",
            (session, kind.value, tool, len(text), text, time.time_ns() // 1000, session),
        )
        self._written_to.add(session)

    def first(self, session: str, word: str, kinds: tuple[Seen, Seen]) -> tuple[Seen, str] | None:
        """Return the kind and the tool of the first row of these kinds that holds a word."""
        query = "SELECT kind, tool FROM sightings WHERE session = ? AND kind IN (?, ?) AND words LIKE ?"
        values = session, kinds[0].value, kinds[1].value, f"% {self._digest(word)} %"
        rows = self._database.run(SCHEMA, f"{query} ORDER BY moment LIMIT 1", values)
        return (Seen(rows[0][0]), rows[0][1]) if rows else None

    def composed_on(self, session: str) -> set[str]:
        """Return the servers on which the model may have put text together."""
        query = "SELECT tool FROM sightings WHERE session = ? AND kind = ?"
        return {server for (server,) in self._database.run(SCHEMA, query, (session, Seen.COMPOSED.value))}

    def has_source(self, session: str, place: str) -> bool:
        return self._digest(place) in self._sources(session)

    def is_only_source(self, session: str, place: str) -> bool:
        return self._sources(session) == {self._digest(place)}

    def _sources(self, session: str) -> set[str]:
        query = "SELECT words FROM sightings WHERE session = ? AND kind = ?"
        return {words.strip() for (words,) in self._database.run(SCHEMA, query, (session, Seen.SOURCE.value))}

    def pages(self, session: str, server: str) -> list[str]:
        """Return all hosts at which a server's browser has been."""
        query = "SELECT DISTINCT words FROM sightings WHERE session = ? AND kind = ? AND tool = ?"
        rows = self._database.run(SCHEMA, query, (session, Seen.PAGE.value, server))
        return sorted({host for (words,) in rows for host in words.split()})

    def page(self, session: str, server: str) -> list[str]:
        """Return the hosts at which a server's browser may be."""
        query = "SELECT words FROM sightings WHERE session = ? AND kind = ? AND tool = ? ORDER BY moment DESC LIMIT 1"
        rows = self._database.run(SCHEMA, query, (session, Seen.PAGE.value, server))
        return str(rows[0][0]).split() if rows else []

    def set_page(self, session: str, server: str, hosts: Collection[str]) -> None:
        if sorted(hosts) != self.page(session, server):
            self.add(session, Seen.PAGE, server, sorted(hosts))

    def trim(self) -> None:
        """Drop what results gave long ago. That can only cause a question more, since what the model wrote stays."""
        sessions, self._written_to = self._written_to, set()
        if sessions:
            old = (time.time() - _KEPT_SECONDS) * 1e6
            stale = "SELECT session FROM sightings GROUP BY session HAVING max(moment) < ?"
            self._database.run(SCHEMA, f"DELETE FROM sightings WHERE session IN ({stale})", (int(old),))
        for session in sessions:
            given = "FROM sightings WHERE session = ? AND kind IN ('given', 'untrusted', 'other')"
            total = 0
            for moment, size in self._database.run(
                SCHEMA, f"SELECT moment, size {given} ORDER BY moment DESC", (session,)
            ):
                if (total := total + size) > limits.SIGHTINGS_BYTES:
                    self._database.run(SCHEMA, f"DELETE {given} AND moment <= ?", (session, moment))
                    break
