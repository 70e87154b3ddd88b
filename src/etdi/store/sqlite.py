"""Implements the default store, which is one SQLite file in the home."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from etdi.core.errors import StoreError
from etdi.store.database import FORMATS, Database, Rewrite, Row

BUSY_SECONDS = 5.0
_STILL_BUSY_SECONDS = 0.05  # the wait after one has timed out, until a write succeeds: waiting blocks the event loop
_ERASE_SECONDS = 1.0
_EMPTY_THE_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"


class Damaged(StoreError):
    """SQLite cannot make sense of the file, or of a statement on it."""


class Sqlite(Database):
    """A store in one file, which the processes of one machine can share."""

    serial = True

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._name = str(path)
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._durable = False
        self._patient = True  # whether to wait the full time for a lock
        self._rebuild_due = False
        self._erased = True  # whether the last erasure succeeded; only then does the next one wait

    def _run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        try:
            rows = (self._connection or self._connect()).execute(sql, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None
        if not self._patient and sql.startswith(("BEGIN", "INSERT")):
            self._be_patient(True)
        return rows

    def _failure(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            self._be_patient(False)
            return StoreError(f"the store {self.path} cannot be used: it is locked by another program")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return Damaged(f"the store {self.path} seems damaged ({error}); docs/operations.md says how to recover")
        return StoreError(f"the store {self.path} cannot be used: {self._cause(error)}")

    def _be_patient(self, patient: bool) -> None:
        self._patient = patient
        if self._connection:
            self._connection.execute(f"PRAGMA busy_timeout = {self._patience * 1000:.0f}")

    @property
    def _patience(self) -> float:
        return BUSY_SECONDS if self._patient else _STILL_BUSY_SECONDS

    def _cause(self, error: Exception) -> object:
        if self.path.parent.is_dir() and not os.access(self.path.parent, os.W_OK):
            return "its folder is read-only"
        # Only SQLite's own messages are sure to quote nothing that is stored.
        return error if hasattr(error, "sqlite_errorcode") else getattr(error, "strerror", "it is damaged")

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its side files the mode of this one. Closing a second descriptor of a file
        # would drop this process's locks on it, so an existing file is not opened here.
        with suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        connection = sqlite3.connect(self.path, timeout=self._patience, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA page_size = 2048")  # a call writes whole pages, and small ones are quicker
            _enter_wal(connection, self._patience)
            connection.execute("PRAGMA wal_autocheckpoint = 2000")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = ON")  # FAST would leave the end of a long value in the file
            connection.execute(FORMATS)
            self._rebuild_due = connection.execute("PRAGMA user_version").fetchall() != [(0,)]
        except sqlite3.Error:
            connection.close()
            raise
        self._connection, self._inode, self._durable = connection, self.path.stat().st_ino, False
        self._connected()
        if self._rebuild_due:
            self._rebuild(0)
        return connection

    def _rewrite(self, rewrite: Rewrite) -> None:
        """Run a migration and have the file rebuilt, as older versions left deleted values anywhere in it.

        The file itself notes that this is due, in case the process ends first or the store is busy.
        """
        super()._rewrite(rewrite)
        self._run("PRAGMA user_version = 1")
        self._rebuild_due = True

    def _erase(self, table: str) -> bool:
        """Empty the write-ahead log, which still holds a page's earlier versions after a value in it is deleted."""
        seconds = _ERASE_SECONDS if self._erased else 0
        if self._rebuild_due:
            self._rebuild(seconds)
        self._erased = self._attempt(_EMPTY_THE_LOG, seconds)
        return self._erased

    def _rebuild(self, seconds: float) -> None:
        """Write the file anew. That can be slow, so after a failure only the next connection tries again."""
        self._rebuild_due = False
        if self._attempt("VACUUM", seconds) and self._attempt(_EMPTY_THE_LOG, seconds):
            self._attempt("PRAGMA user_version = 0", seconds)

    def _attempt(self, sql: str, seconds: float) -> bool:
        """Run housekeeping that must neither fail nor hold up a call for long. Returns whether it succeeded."""
        if self._connection is None:
            return False
        try:
            self._connection.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
            rows = self._connection.execute(sql).fetchall()
        except sqlite3.Error:
            return False
        finally:
            self._be_patient(self._patient)
        return not (rows and rows[0][0])  # a checkpoint reports in its first column that it was blocked

    def _begin(self, durable: bool) -> None:
        if durable != self._durable:
            self._run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self._run("BEGIN IMMEDIATE")

    def _rollback(self) -> None:
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.rollback()

    def _check_connection(self) -> None:
        """Close the connection if the file was deleted or replaced. It would still take records that nobody reads."""
        try:
            same = os.stat(self._name).st_ino == self._inode  # noqa: PTH116 - runs before every call
        except OSError:
            same = False
        if not same:
            self.close()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None
            self._ready.clear()


def _enter_wal(connection: sqlite3.Connection, seconds: float) -> None:
    """Switch to the write-ahead log. It retries, as SQLite ignores its busy timeout if several processes do so."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return
