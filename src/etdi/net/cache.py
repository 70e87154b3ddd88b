"""What etdi fetches to judge a signature: key sets, revocation data and API contracts.

Answers are kept in the store, so that all gateways share them and a restart does not need the network.
"""

import threading
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import astuple, replace

from etdi.core import limits, masking
from etdi.core.errors import EtdiError
from etdi.net.basics import is_loopback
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
RETRY_SECONDS = 10.0  # the least time between fetches that a server can bring about, and after a failure
FINAL = "final"  # an answer that nothing replaces, so that an older one cannot be replayed over it
LARGEST = 32 * limits.MIB
_SECONDS = 5.0


class Unavailable(EtdiError):
    """The provider's or the certificate authority's service is at fault."""


def download(url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
    """Follows no redirect, which could lead away from the address that was trusted."""
    import httpx2

    data, deadline = bytearray(), time.monotonic() + 2 * _SECONDS
    try:
        # Plain HTTP is trusted on this machine only because it never leaves it, so no proxy may carry it.
        transport = httpx2.HTTPTransport() if is_loopback(urlsplit(url).hostname or "") else None
        with (
            httpx2.Client(transport=transport, timeout=_SECONDS) as client,
            client.stream("POST" if body else "GET", url, content=body, headers=headers) as response,
        ):
            if response.status_code != 200:
                raise Unavailable(f"the answer was HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > LARGEST or time.monotonic() > deadline:
                    raise Unavailable(f"the answer is too slow, or over {LARGEST // limits.MIB} MiB")
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise Unavailable(f"it is unreachable ({type(error).__name__})") from None
    return bytes(data)


class _Download(Struct, frozen=True):
    answer: str | None = None
    fetched: float = 0.0
    tried: float = 0.0
    failure: str = ""

    def is_due(self, every: float) -> bool:
        # A clock that was set back makes an entry due, rather than fresh for longer.
        fresh = 0 <= time.time() - self.tried < (min(every, RETRY_SECONDS) if self.failure else every)
        return not (fresh or self.answer == FINAL)


class FetchCache:
    """With `hurried`, any answer that may still serve does: for use while the store is locked."""

    def __init__(self, database: Database, *, hurried: bool = False) -> None:
        self._database, self._hurried = database, hurried
        self._entries: dict[str, _Download] = {}
        self._lock = threading.Lock()

    def get(
        self, name: str, what: str, fetch: Callable[[], str], every: float, grace: float, *, early: bool = False
    ) -> str:
        """What `fetch` gave at most `every` seconds ago, or `grace` more while it fails. `early` asks for a newer."""

        def serves(entry: _Download) -> bool:
            return entry.answer is not None and 0 <= time.time() - entry.fetched < every + grace

        interval = min(every, RETRY_SECONDS) if early else every
        with self._lock:
            entry = self._entries.get(name)
            if entry is None or entry.is_due(interval):
                rows = self._database.run(SCHEMA, "SELECT * FROM answers WHERE name = ?", (masking.digest(name),))
                entry = _Download(*rows[0][1:]) if rows else _Download()
                if entry.is_due(interval) and (early or not (self._hurried and serves(entry))):
                    entry = self._refresh(name, entry, fetch)
                self._entries[name] = entry
        if entry.answer is None or (entry.failure and not serves(entry)):
            stale = "" if entry.answer is None else ", and the last answer is past its grace period"
            raise Unavailable(f"{what} cannot be had, as {entry.failure}{stale}")
        return entry.answer

    def _refresh(self, name: str, entry: _Download, fetch: Callable[[], str]) -> _Download:
        try:
            entry = _Download(fetch(), now := time.time(), now)
        except Unavailable as error:
            entry = replace(entry, tried=time.time(), failure=str(error))
        # A failure must not put back an answer that another gateway has replaced meanwhile.
        self._database.run(
            SCHEMA,
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET answer = excluded.answer,"
            " fetched = excluded.fetched, tried = excluded.tried, failure = excluded.failure"
            " WHERE (excluded.failure = '' OR answers.fetched <= excluded.fetched)"
            " AND COALESCE(answers.answer, '') <> ?",
            (masking.digest(name), *astuple(entry), FINAL),
        )
        return entry
