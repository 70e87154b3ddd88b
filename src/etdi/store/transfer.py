"""Copies a whole store, checks one for damage, and replaces a SQLite file without destroying it.

A function that must know every table is given `schemas`: all that etdi has, by name.
"""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from etdi.core import clock
from etdi.core.errors import Refused, StoreError
from etdi.store.audit import AuditLog
from etdi.store.database import Database, Row, Schema, Step
from etdi.store.sqlite import Damaged, Sqlite

_ANY = Schema("any", ())  # for a statement that needs no table made
_PAGE = 500
_FIXED_ROWS = {"audit_ends": 2, "revision": 1}  # the tables that always have this many rows
_MOVED = "store-moved"


def copy(source: Database, target: Database, schemas: Mapping[str, Schema], by: str) -> dict[str, int]:
    """Copy every table into a store that is not in use, or change nothing. Returns each table's count of rows.

    Call it inside a transaction on `source`.
    """
    used = [name for (name,) in source.run(_ANY, "SELECT name FROM formats")]
    if unknown := sorted(set(used) - schemas.keys()):
        raise StoreError(f"the store has tables of another etdi ({', '.join(unknown)}); move it with that one")
    if not isinstance(source, Sqlite):  # its transaction is idle while the copy is verified, and must not time out
        source.run(_ANY, "SET LOCAL idle_in_transaction_session_timeout = 0")
    with target.transaction(durable=True):
        if has_records(target) and not _is_unused_copy(AuditLog(target), AuditLog(source)):
            raise Refused("the other store is in use already: its audit log has records. Nothing was changed")
        for name in {*used, "audit"}:
            for database in (source, target):
                database.run(schemas[name], "SELECT 1")  # brings both to one version
        counts = {table: _copy_table(source, target, table) for table in _tables(source) if table != "formats"}
        if AuditLog(target).verify() != AuditLog(source).verify():
            raise StoreError("the audit log's copy differs from the original. Nothing was changed")
        AuditLog(target).append(_MOVED, None, by=by, to="sqlite" if isinstance(target, Sqlite) else "postgresql")
        target.bump()
    return counts


def _is_unused_copy(copied: AuditLog, original: AuditLog) -> bool:
    """Whether a store is what an interrupted move has left: a copy that the home never began to use."""
    seq = copied.last()[0]
    return (copied.get(seq) or {}).get("event") == _MOVED and copied.get(seq - 1) == original.get(seq - 1)


def _tables(database: Database) -> list[str]:
    if isinstance(database, Sqlite):
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    else:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    return sorted(name for (name,) in database.run(_ANY, sql))


def _copy_table(source: Database, target: Database, table: str) -> int:
    if table not in _tables(target):
        raise StoreError(f"the store has a table that is not etdi's: {table}. Nothing was changed")
    target.run(_ANY, f"DELETE FROM {table}")  # the rows that a new table starts with
    count = 0
    for rows in _pages(source, table):
        marks = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        target.run(_ANY, f"INSERT INTO {table} VALUES {marks}", [value for row in rows for value in row])
        count += len(rows)
    return count


def _pages(database: Database, table: str) -> Iterator[list[Row]]:
    if isinstance(database, Sqlite):
        last, sql = -(2**63), f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
        while rows := database.run(_ANY, sql, (last,)):
            yield [row[1:] for row in rows]
            last = rows[-1][0]
    else:
        database.run(_ANY, f"DECLARE pages CURSOR FOR SELECT * FROM {table}")
        while rows := database.run(_ANY, f"FETCH {_PAGE} FROM pages"):
            yield rows
        database.run(_ANY, "CLOSE pages")


def back_up(database: Sqlite, path: Path, schemas: Mapping[str, Schema]) -> None:
    """Write a consistent copy while gateways go on. Copying the file would miss what is still in its log."""
    for (name,) in database.run(_ANY, "SELECT name FROM formats"):
        database.run(schemas.get(name, _ANY), "SELECT 1")  # migrates an older format, which may hold secrets
    path.touch(mode=0o600, exist_ok=False)
    try:
        database.run(_ANY, "VACUUM INTO ?", (str(path.absolute()),))
        with closing(Sqlite(path)) as saved:
            drop_approvals(saved)
            saved.run(_ANY, "PRAGMA journal_mode = DELETE")  # so that reading it makes no side files
    except StoreError:
        path.unlink()
        raise


def drop_approvals(database: Database) -> None:
    """Erase the requests for approval from a store that is set aside, where nothing would ever expire them."""
    if "approvals" in _tables(database):
        database.run(_ANY, "DELETE FROM approvals")
        database.erase_old_values("approvals")


def is_sound(database: Sqlite, schemas: Mapping[str, Schema]) -> bool:
    """Whether SQLite can read the whole store, and no table or fixed row is missing. Raises if it cannot be opened."""
    try:
        if database.run(_ANY, "PRAGMA integrity_check") != [("ok",)]:
            return False
        tables = set(_tables(database))
        versions = {row[0]: row[1] for row in database.run(_ANY, "SELECT name, version FROM formats")}
        for name, schema in schemas.items():
            if tables & _made_by(schema.steps) != _made_by(schema.steps[: versions.get(name, 0)]):
                return False
        fixed = {table: rows for table, rows in _FIXED_ROWS.items() if table in tables}
        return all(database.run(_ANY, f"SELECT count(*) FROM {table}") == [(rows,)] for table, rows in fixed.items())
    except Damaged:
        return False


def _made_by(steps: tuple[Step, ...]) -> set[str]:
    """Name the tables that these steps create."""
    statements = (statement for step in steps for statement in step if isinstance(statement, str))
    return {statement.split()[2] for statement in statements if statement.startswith("CREATE TABLE")}


def has_records(database: Database) -> bool:
    return AuditLog(database).last()[0] > 0


def install(draft: Sqlite, path: Path) -> Path | None:
    """Put `draft` at `path`. Returns the folder to which the store that was there has gone."""
    draft.close()
    present = [file for end in ("", "-wal", "-shm") if (file := path.with_name(path.name + end)).exists()]
    folder = None
    if present:
        folder = Path(tempfile.mkdtemp(prefix=f"old-store-{clock.stamp()[:10]}-", dir=path.parent))
        for file in present:
            file.rename(folder / file.name)
    draft.path.rename(path)
    return folder
