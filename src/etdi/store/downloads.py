"""The table in which the cache of downloads (`net/cache.py`) keeps what all gateways share."""

from msgspec.structs import astuple

from etdi.core import masking
from etdi.net.cache import FINAL, Download
from etdi.store.database import Database, Rewrite, Run, Schema


def _digest_names(run: Run) -> None:
    """Migrate to format 2, which keys an answer by the digest of its name, as a name can hold a URL with a secret."""
    for (name,) in run("SELECT name FROM answers", ()):
        run("UPDATE answers SET name = ? WHERE name = ?", (masking.digest(name), name))


SCHEMA = Schema(
    "answers",
    (
        (
            "CREATE TABLE answers (name TEXT PRIMARY KEY, answer TEXT, fetched DOUBLE PRECISION NOT NULL,"
            " tried DOUBLE PRECISION NOT NULL, failure TEXT NOT NULL)",
        ),
        (Rewrite("answers", _digest_names),),
    ),
)


class StoredDownloads:
    """The store as a `DownloadStorage`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, name: str) -> Download:
        query = "SELECT answer, fetched, tried, failure FROM answers WHERE name = ?"
        rows = self._database.run(SCHEMA, query, (masking.digest(name),))
        return Download(*rows[0]) if rows else Download()

    def save(self, name: str, download: Download) -> None:
        """Write an entry, unless it would replace a final answer, or a failure would put back an older answer."""
        self._database.run(
            SCHEMA,
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET answer = excluded.answer,"
            " fetched = excluded.fetched, tried = excluded.tried, failure = excluded.failure"
            " WHERE (excluded.failure = '' OR answers.fetched <= excluded.fetched)"
            " AND COALESCE(answers.answer, '') <> ?",
            (masking.digest(name), *astuple(download), FINAL),
        )
