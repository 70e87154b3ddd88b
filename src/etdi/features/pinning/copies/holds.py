"""Locks between processes, which end with the process that holds them.

They are SQLite's file locks, since those work on every system and a gateway has loaded SQLite anyway.
"""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from etdi.core.errors import ServerError
from etdi.features.pinning.locking.tools import INSTALL_SECONDS, PROGRESS_SECONDS

_BRIEFLY = 5


def _connect(path: Path, seconds: float) -> sqlite3.Connection:
    path.touch()  # so that a failure is reported with its cause
    return sqlite3.connect(path, timeout=seconds, isolation_level=None, check_same_thread=False)


def _take(connection: sqlite3.Connection) -> bool:
    """Take the only hold on a file. Returns False if another process keeps one."""
    try:
        connection.execute("PRAGMA journal_mode = OFF")  # so that it needs no room on the disk
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


@contextmanager
def alone(path: Path) -> Iterator[None]:
    """Run a block while no other process runs one for this path."""
    deadline = time.monotonic() + INSTALL_SECONDS
    with closing(_connect(path, PROGRESS_SECONDS)) as connection:
        while not _take(connection):
            if time.monotonic() > deadline:
                raise ServerError("another process has been installing its package for too long")
            logging.getLogger("etdi").warning("waiting for another process, which is installing its package")
        yield


def share(path: Path) -> sqlite3.Connection:
    """Mark something as in use, until the returned connection is closed."""
    connection = _connect(path, _BRIEFLY)
    connection.execute("BEGIN")
    connection.execute("SELECT * FROM sqlite_master").fetchall()
    return connection


def is_shared(path: Path) -> bool:
    """Whether any process, this one included, has marked it as in use."""
    if not path.exists():
        return False
    with closing(_connect(path, 0)) as connection:
        return not _take(connection)
