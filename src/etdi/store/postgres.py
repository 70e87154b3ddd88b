"""Implements the store in PostgreSQL, which several machines can share."""

import itertools
import re
import selectors
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeVar

from etdi.core.errors import ConfigError, MissingExtra, StoreError
from etdi.store.database import FORMATS, Database, Row

try:
    import psycopg
    from psycopg.abc import PQGen
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise MissingExtra("postgres", "A PostgreSQL store") from None

T = TypeVar("T")

_KEY = int.from_bytes(b"etdi")
# The lock is named after the table `formats`, as two roles with different search paths may still find the same one.
_LOCK = f"SELECT pg_advisory_xact_lock({_KEY}, 'formats'::regclass::oid::int)"
_CREATION_LOCK = f"SELECT pg_advisory_xact_lock({_KEY}, 0)"  # IF NOT EXISTS alone can race
ANSWER_SECONDS = 12.0  # a server that hangs applies none of its own timeouts
STALL_SECONDS = 1.0  # a failure that took this long is not waited for a second time
_RETRY_SECONDS = 0.5

# The URL may override these. They find a dead peer in seconds, where TCP alone would take many minutes.
_CONNECTION = {
    "application_name": "etdi",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",  # a standby may lag behind a revocation
}
_SESSION = (
    "SET lock_timeout = '5s'; SET statement_timeout = '10s';"
    # A replica that hangs while it holds the lock must not stop the others.
    " SET idle_in_transaction_session_timeout = '15s';"
    # Each statement must see all that was committed before the lock was granted.
    " SET default_transaction_isolation = 'read committed'"
)
_WRITABLE_TABLES = (
    "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND has_table_privilege(oid, 'UPDATE')"
    " AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'formats'::regclass)"
)
_TOKEN = re.compile(r"'[^']*'|\?|\b(?:INTEGER|TEXT)\b")
_CAUSES = {
    "password": "its password is missing or wrong",
    "does not exist": "the database or the role does not exist",
    "pg_hba.conf": "its pg_hba.conf does not admit this machine",
    "certificate": "its TLS certificate is not trusted",
    "too many": "it has too many connections",
    "read-only": "it is read-only, or a standby",
    "invalid": "a parameter of its URL is not valid",
    "bad value": "a parameter of its URL is not valid",
}


class _Connection(psycopg.Connection[Row]):
    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """Put a time limit on every exchange with the server. One that is given up leaves the connection unusable."""
        try:
            return super().wait(gen, interval, ANSWER_SECONDS)
        except psycopg.Error as error:
            if error.sqlstate:
                raise
            self.close()
            raise psycopg.OperationalError from None


class Postgres(Database):
    """A store in a PostgreSQL database.

    Waiting for a statement blocks the event loop. So after a stall, every use fails at once, until a background thread
    finds that the database answers again.
    """

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._connection: _Connection | None = None
        self._outage: tuple[str, threading.Event] | None = None  # its cause, and whether it is over

    def _run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        if not self._in_transaction:
            if sql.lstrip().startswith(("INSERT", "UPDATE", "DELETE")):  # a lone write, too, waits for the lock
                with self.transaction():
                    return self._run(sql, parameters)
            self._check_connection()
        elif self._connection is None:  # a new connection would run the rest outside the transaction
            raise _unusable("the connection was lost")
        connection, started = self._connection or self._connect(), time.monotonic()
        try:
            cursor = connection.execute(_translate(sql), [_storable(value) for value in parameters])
            if sql == "COMMIT" and cursor.statusmessage != "COMMIT":
                raise _unusable("a statement of the transaction failed")
            return [tuple(map(_plain, row)) for row in cursor] if cursor.pgresult and cursor.pgresult.nfields else []
        except psycopg.Error as error:
            if isinstance(error, psycopg.OperationalError) and time.monotonic() - started >= STALL_SECONDS:
                self._suspend(error)
            elif connection.closed:
                self.close()
            raise _unusable(_cause(error)) from None

    def _connect(self) -> _Connection:
        if self._outage and not self._outage[1].is_set():
            raise _unusable(self._outage[0])
        try:
            self._connection = _open(self._url)
        except psycopg.Error as error:
            self._suspend(error)
            raise _unusable(_cause(error)) from None
        self._connected()
        return self._connection

    def _suspend(self, error: psycopg.Error) -> None:
        """Fail every use from now on, and start the thread that waits for the outage to end."""
        self.close()
        self._outage = _cause(error), threading.Event()
        threading.Thread(target=_watch, args=(self._url, self._outage[1]), daemon=True).start()

    def _begin(self, durable: bool) -> None:
        """Begin and take the lock. `durable` is ignored, as the usual `synchronous_commit` makes every commit so."""
        try:
            self._run(f"BEGIN; {_LOCK}")
        except StoreError:
            self._rollback()
            raise

    def _rollback(self) -> None:
        if self._connection:
            try:
                self._connection.rollback()
            except psycopg.Error as error:
                self._suspend(error)

    def _erase(self, table: str) -> bool:
        """Rewrite the table without its dead rows. A table that is in use, as by `pg_dump`, is skipped."""
        with suppress(StoreError):
            self._run(f"VACUUM (FULL, SKIP_LOCKED) {table}")
        return True  # PostgreSQL does not say that it skipped one, and the next erasure makes up for it

    def _check_connection(self) -> None:
        """Drop a connection that the server has ended. Only then does an idle one have something to read."""
        if self._connection and (self._connection.closed or _readable(self._connection.fileno())):
            self.close()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            if self._outage:
                self._outage[1].set()
            self._connection = self._outage = None
            self._ready.clear()


def _open(url: str) -> _Connection:
    try:
        options: dict[str, Any] = _CONNECTION | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
    except psycopg.Error:
        raise ConfigError("the store's URL must be like postgresql://USER@HOST:PORT/DATABASE") from None
    connection = _Connection.connect(**options, autocommit=True, cursor_factory=psycopg.RawCursor)
    try:
        connection.execute(_SESSION)
        if connection.execute("SELECT to_regclass('formats')").fetchall() == [(None,)]:
            connection.execute(f"BEGIN; {_CREATION_LOCK}; {_translate(FORMATS)}; COMMIT")
    except psycopg.Error:
        connection.close()
        raise
    return connection


def _watch(url: str, over: threading.Event) -> None:
    """Set `over` once a write would get all that it needs: a connection, the lock, each table, and a commit."""
    while not over.wait(_RETRY_SECONDS):
        try:
            with closing(_open(url)) as connection:
                tables = ", ".join(name for (name,) in connection.execute(_WRITABLE_TABLES)) or "formats"
                connection.execute(f"BEGIN; {_LOCK}; LOCK TABLE {tables} IN ROW EXCLUSIVE MODE")
                connection.execute("UPDATE formats SET version = version; COMMIT")
        except psycopg.OperationalError:
            continue
        except psycopg.Error:  # a prompt refusal, which each use can meet for itself
            pass
        over.set()


def _unusable(cause: str) -> StoreError:
    return StoreError(f"the PostgreSQL store cannot be used: {cause}")


def _readable(descriptor: int) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(descriptor, selectors.EVENT_READ)
        return bool(selector.select(0))


@lru_cache(maxsize=512)
def _translate(sql: str) -> str:
    """Translate from SQLite, whose parameters are `?`, whose INTEGER has 64 bits, and which sorts by code point."""
    numbers = itertools.count(1)
    types = {"INTEGER": "BIGINT", "TEXT": 'TEXT COLLATE "C"' if sql.startswith(("CREATE", "ALTER")) else "TEXT"}
    return _TOKEN.sub(lambda word: f"${next(numbers)}" if word[0] == "?" else types.get(word[0], word[0]), sql)


def _storable(value: Any) -> Any:
    """Turn a boolean into an integer, as SQLite does."""
    return int(value) if isinstance(value, bool) else value


def _plain(value: Any) -> Any:
    """Turn a decimal, which a sum of 64-bit integers gives, into a plain number."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value


def _cause(error: psycopg.Error) -> str:
    """Describe an error in etdi's words, as PostgreSQL's own messages can quote the URL or what is stored."""
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return "it is locked by another connection"
    if error.sqlstate:
        words = re.sub(r"(?<=.)([A-Z])", r" \1", type(error).__name__).lower()
        return f"{words} (SQLSTATE {error.sqlstate})"
    other = "it cannot be reached" if isinstance(error, psycopg.OperationalError) else "a value cannot be stored"
    return next((cause for sign, cause in _CAUSES.items() if sign in str(error)), other)
