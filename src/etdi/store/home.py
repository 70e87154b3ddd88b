"""Opens the home: the folder that holds one user's configuration and store."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from etdi.core import config
from etdi.core.config import Config
from etdi.core.errors import ConfigError
from etdi.store.audit import AuditLog
from etdi.store.database import Database
from etdi.store.hosts import HostChanges
from etdi.store.policy_files import FOLDER as POLICIES
from etdi.store.policy_files import Marks, PolicyFiles
from etdi.store.servers import Servers
from etdi.store.sqlite import Sqlite

if TYPE_CHECKING:
    from etdi.store.alerts import Alerts

T = TypeVar("T")
Mark = tuple[int, int]


def _mark(path: str) -> Mark | None:
    """Return a value that changes with a file or a folder, or None if there is none.

    A broken link or a path that cannot be examined counts as there, so that reading it fails.
    """
    try:
        found = os.lstat(path)
    except OSError as error:
        return None if isinstance(error, FileNotFoundError) else (0, 0)
    return found.st_ino, found.st_ctime_ns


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
            if isinstance(error, FileNotFoundError) and _mark(self._name) is None:
                return self._absent
            raise ConfigError(f"{self.path}: {error.strerror}") from None
        return self._value


def _parse_config(content: bytes, path: str) -> tuple[Config, bytes]:
    return config.parse(content, path), content


class Generation(Struct, frozen=True, eq=False):
    """All that a gateway's decisions depend on, at one moment. What is derived from it holds until it is replaced."""

    config: Config  # etdi.toml, together with the servers that have joined or left DSH
    revision: tuple[int, int]  # of the store
    policies: Marks | str | None  # the policy files, or why they cannot be listed; None if there is no such folder
    chains: Mark | None  # of chains.json
    protected_files: Mark | None  # of the folder that lists the hosts' protected files

    @property
    def has_chains(self) -> bool:
        return self.chains is not None

    @property
    def has_policies(self) -> bool:
        return self.policies is not None


class Home:
    """Gives access to the configuration and the store in one folder.

    Nothing is read or made until it is needed, so a gateway can start on a damaged home.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = path or os.environ.get("ETDI_HOME")
        if not path:
            from platformdirs import user_data_dir

            path = user_data_dir("etdi", appauthor=False)
        self.path = Path(path).expanduser().absolute()
        self._config = WatchedFile(self.path / "etdi.toml", _parse_config, (Config(), b""))
        self._store: tuple[Database, Servers, AuditLog] | None = None
        self._store_url: str | None = None
        self._folder = str(self.path) + os.sep
        self._policy_files = PolicyFiles(self.path / POLICIES)
        self._generation: tuple[Config, Generation] | None = None  # with the parsed file that it was made from

    def config(self) -> Config:
        """Return what etdi.toml says. It needs no store; a decision about a server uses `generation` instead."""
        return self._read_config()[0]

    def _read_config(self) -> tuple[Config, bytes]:
        current, content = self._config.read()
        if self._store and current.store != self._store_url:  # the old store would miss every revocation
            raise ConfigError("the store was moved while etdi ran, so etdi has to be restarted")
        return current, content

    def generation(self) -> Generation:
        """Look for changes to the files and the store. Returns the same object as before if there are none."""
        (written, content), known = self._read_config(), self._generation
        chains, protected_files = _mark(self._folder + "chains.json"), _mark(self._folder + "protected")
        others = self.database.revision(), self._policy_marks(), chains, protected_files
        if known is None or known[0] is not written or astuple(known[1])[1:] != others:
            dsh_servers = self.host_changes.dsh_servers()
            effective = config.parse(content, str(self._config.path), dsh_servers) if dsh_servers else written
            known = self._generation = written, Generation(effective, *others)
        return known[1]

    def _policy_marks(self) -> Marks | str | None:
        try:
            return self._policy_files.marks() if self.has(POLICIES) else None
        except ConfigError as error:
            return str(error)

    @cached_property
    def alerts(self) -> "Alerts":
        from etdi.store.alerts import Alerts  # it imports this module, and most gateways never raise an alert

        return Alerts(self)

    @property
    def command(self) -> tuple[str, ...]:
        """The command that runs this etdi with this home. -P keeps a server's folder from supplying any module."""
        return sys.executable, "-P", "-m", "etdi", "--home", str(self.path)

    def has(self, name: str) -> bool:
        """Whether the home holds a file or folder of this name."""
        return _mark(self._folder + name) is not None

    @property
    def database(self) -> Database:
        return (self._store or self._open())[0]

    @property
    def servers(self) -> Servers:
        return (self._store or self._open())[1]

    @property
    def audit(self) -> AuditLog:
        return (self._store or self._open())[2]

    @property
    def host_changes(self) -> HostChanges:
        return HostChanges(self.database)

    def _open(self) -> tuple[Database, Servers, AuditLog]:
        """Choose the store that the configuration names. A process keeps the one that it started with."""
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
