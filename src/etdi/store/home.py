"""The folder that holds one user's configuration and store."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from etdi.core import config
from etdi.core.config import Config
from etdi.core.errors import ConfigError
from etdi.store.audit import AuditLog
from etdi.store.database import Database
from etdi.store.servers import Servers
from etdi.store.sqlite import Sqlite

T = TypeVar("T")


def _exists(path: str) -> bool:
    """A broken link counts as there, and so does a path that cannot be looked at, so that reading it denies."""
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


class WatchedFile(Generic[T]):
    """A user's file, parsed again whenever it changes. `parse` takes its bytes and its path."""

    def __init__(self, path: Path, parse: Callable[[bytes, str], T], absent: T) -> None:
        self.path = path
        self._name = str(path)
        self._parse = parse
        self._absent = self._value = absent
        self._mark: tuple[int, ...] = ()

    def read(self) -> T:
        try:
            stat = os.stat(self._name)  # noqa: PTH116 - runs before every call, and Path.stat costs more
            mark = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            if mark != self._mark:
                self._value = self._parse(self.path.read_bytes(), self._name)
                self._mark = mark
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not _exists(self._name):
                return self._absent
            raise ConfigError(f"{self.path}: {error.strerror}") from None
        return self._value


class Home:
    """Nothing is read or made until it is needed, so a gateway can start on a damaged home."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = path or os.environ.get("ETDI_HOME")
        if not path:
            from platformdirs import user_data_dir

            path = user_data_dir("etdi", appauthor=False)
        self.path = Path(path).expanduser().absolute()
        self._config = WatchedFile(self.path / "etdi.toml", config.parse, Config())
        self._store: tuple[Database, Servers, AuditLog] | None = None
        self._store_url: str | None = None
        self._folder = str(self.path) + os.sep

    def config(self) -> Config:
        current = self._config.read()
        if self._store and current.store != self._store_url:  # the old store would miss every revocation
            raise ConfigError("the store was moved while etdi ran, so etdi has to be restarted")
        return current

    def has(self, name: str) -> bool:
        return _exists(self._folder + name)

    @property
    def database(self) -> Database:
        return (self._store or self._open())[0]

    @property
    def servers(self) -> Servers:
        return (self._store or self._open())[1]

    @property
    def audit(self) -> AuditLog:
        return (self._store or self._open())[2]

    def _open(self) -> tuple[Database, Servers, AuditLog]:
        """A process keeps the store that it started with."""
        database: Database = Sqlite(self.path / "etdi.db")
        self._store_url = self.config().store
        if self._store_url:
            from etdi.store.postgres import Postgres

            database = Postgres(self._store_url)
        self._store = database, Servers(database), AuditLog(database)
        return self._store

    def close(self) -> None:
        if self._store:
            self.database.close()
