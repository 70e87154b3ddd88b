"""What the rest of etdi may ask of a database. Its SQL must suit both SQLite and PostgreSQL."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from etdi.core.errors import StoreError

Row = tuple[Any, ...]
_PAGES_OF_A_CALL = 8  # about as many as the records of one call change
Run = Callable[[str, Sequence[Any]], list[Row]]  # runs one statement with its parameters


class Rewrite(Struct, frozen=True):
    """A migration that changes a table's rows in Python. What the rows held before is erased."""

    table: str
    apply: Callable[[Run], None]


Step = tuple[str | Rewrite, ...]


class Schema(Struct, frozen=True):
    """The tables of one subject. Version N is made by the first N steps, and a released step never changes."""

    name: str
    steps: tuple[Step, ...]


_REVISION = Schema(
    "revision",
    (("CREATE TABLE revision (value INTEGER NOT NULL)", "INSERT INTO revision VALUES (0)"),),
)


class Database(ABC):
    """Threads may share one. Every failure is a `StoreError`, and the next use tries again."""

    serial = False  # whether a lone statement shuts out other writers, as a transaction does

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._in_transaction = False
        self._ready: set[str] = set()
        self._generation = 0
        self._to_erase: set[str] = set()
        self._read: tuple[float, tuple[int, int]] | None = None  # the last revision, and when it was read

    @abstractmethod
    def _run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Run one statement, whose parameters are written `?`. Connect first if need be."""

    @abstractmethod
    def _begin(self, durable: bool) -> None:
        """Start a transaction that shuts out every other writer."""

    @abstractmethod
    def _rollback(self) -> None:
        """End the transaction, if it is still open. Never raises."""

    @abstractmethod
    def _check_connection(self) -> None:
        """Drop the connection if it no longer leads to the store."""

    @abstractmethod
    def _erase(self, table: str) -> bool:
        """Remove the table's old values from the store's files. Returns whether that is done. Never raises."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def in_transaction(self) -> bool:
        with self._lock:
            return self._in_transaction

    def _connected(self) -> None:
        """A new connection may lead to another store, so nothing known of the last one holds."""
        self._ready.clear()
        self._generation += 1

    def run(self, schema: Schema, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Run a statement on the tables of `schema`, which are made or upgraded first."""
        with self._lock:
            if schema.name not in self._ready:
                self._upgrade(schema)
            return self._run(sql, parameters)

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """One writer at a time, in all processes. A nested transaction joins the outer one.

        Every commit outlives its process. A `durable` one outlives a power cut too, and is much slower.
        """
        with self._lock:
            if self._in_transaction:
                yield
                return
            self._begin(durable)
            self._in_transaction = True
            try:
                yield
                self._run("COMMIT")
            except BaseException:
                self._rollback()
                self._ready.clear()  # the tables may have been made in this transaction
                raise
            finally:
                self._in_transaction = False
            self._erase_marked()

    def erase_old_values(self, table: str) -> None:
        """Remove what was deleted or overwritten in `table` from the store's files, where it would otherwise linger.

        In a transaction, this happens after the commit. If the store is busy, it is tried again after later ones.
        """
        with self._lock:
            self._to_erase.add(table)
            if not self._in_transaction:
                self._erase_marked()

    def _erase_marked(self) -> None:
        if self._to_erase:
            self._to_erase = {table for table in self._to_erase if not self._erase(table)}

    def revision(self, age: float = 0) -> tuple[int, int]:
        """Changes whenever something that a gate caches has changed. It may be `age` seconds old."""
        if age and (read := self._read) and time.monotonic() - read[0] < age:
            return read[1]
        with self._lock:
            self._read = None
            if not self._in_transaction:
                self._check_connection()
            rows = self.run(_REVISION, "SELECT value FROM revision")
            revision = self._generation, rows[0][0]
            if not self._in_transaction:
                self._read = time.monotonic(), revision
            return revision

    def bump(self) -> None:
        self.run(_REVISION, "UPDATE revision SET value = value + 1")

    def check_writable(self) -> None:
        """Commit writes that change nothing. Raises `StoreError` if the store is locked, full or read-only."""
        for _ in range(_PAGES_OF_A_CALL):  # each commit takes the room of one page
            with self.transaction():
                self.bump()
                self.run(_REVISION, "UPDATE revision SET value = value - 1")

    def _upgrade(self, schema: Schema) -> None:
        if self._version(schema) < len(schema.steps):
            with self.transaction():
                version = self._version(schema)
                for step in schema.steps[version:]:
                    for statement in step:
                        if isinstance(statement, str):
                            self._run(statement)
                        elif version:  # a new table has no rows
                            self._rewrite(statement)
                self._run("DELETE FROM formats WHERE name = ?", (schema.name,))
                self._run("INSERT INTO formats VALUES (?, ?)", (schema.name, len(schema.steps)))
        self._ready.add(schema.name)

    def _rewrite(self, rewrite: Rewrite) -> None:
        rewrite.apply(self._run)
        self.erase_old_values(rewrite.table)

    def _version(self, schema: Schema) -> int:
        rows = self._run("SELECT version FROM formats WHERE name = ?", (schema.name,))
        version: int = rows[0][0] if rows else 0
        if version > len(schema.steps):
            raise StoreError(f"the store's {schema.name} format is from a newer etdi; upgrade etdi")
        return version


FORMATS = "CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version INTEGER NOT NULL)"
