"""Keeps one server's standing up to date with the store and the configuration."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from etdi.core.config import Config
from etdi.core.definitions.baseline import Source
from etdi.core.definitions.comparison import Comparison, judge
from etdi.core.definitions.snapshot import Snapshot, View
from etdi.core.definitions.state import ServerState, State
from etdi.core.errors import explain
from etdi.core.verdict import Denial
from etdi.store.home import Home


class _Judged(Struct):
    current: Snapshot | None
    standing: Comparison
    recorded: bool = False


def members(home: Home, config: Config, group: str) -> list[ServerState]:
    """The servers of a `scope = "all"` group that have run or are configured, and those that left it."""
    records = {name: ServerState(name) for name, settings in config.servers.items() if settings.group == group}
    for record in home.servers.all():
        left = record.removal and record.removal.group == group
        if left or (record.present and config.server(record.name).group == group):
            records[record.name] = record
    return list(records.values())


class Standings:
    """Where a method returns a standing, a failure is a standing that blocks the server."""

    def __init__(
        self,
        home: Home,
        name: str,
        on_change: Callable[[Comparison], None],
        revoked: Callable[[Comparison], frozenset[str]],
    ) -> None:
        self._on_change, self._revoked = on_change, revoked
        self.folders: tuple[str, ...] = ()  # from which the server may resolve a relative path
        self.served_by: tuple[str, ...] = ()  # what a signature's `origins` are matched with
        self._home = home
        self._name = name
        self._source: Source = {}
        self._is_also: Callable[[Source], bool] | None = None
        self._basis: tuple[tuple[int, int], Config] | None = None
        self._judged: dict[str, _Judged] = {}
        self._observed: dict[str, Snapshot] = {}

    @property
    def config(self) -> Config:
        return self._basis[1] if self._basis else self._home.config()

    def identify(
        self, source: Source, served_by: tuple[str, ...], is_also: Callable[[Source], bool] | None = None
    ) -> None:
        """Say what this gateway would run. A change is recorded at once, as it may never be listed. Raises."""
        self._source, self.served_by, self._is_also, self._basis = source, served_by, is_also, None
        record = self._home.servers.get(self._name)
        if (record.source, record.served_by) != (source, served_by):
            self._record(None)

    def may_start(self) -> bool:
        """A server that is new must run to be listed. One whose source has changed must not. Raises."""
        baseline = self._read().baseline
        return baseline is None or baseline.source == self._source

    def _read(self) -> ServerState:
        """A review in a shell can accept the code that this gateway runs, in other words than its host's."""
        record = self._home.servers.get(self._name)
        accepted = record.baseline.source if record.baseline else self._source
        if accepted != self._source and self._is_also and self._is_also(accepted):
            self._source = accepted
        return record

    def of(self, view: View, current: Snapshot | None, age: float = 0) -> Comparison:
        """By the store as it was at most `age` seconds ago."""
        try:
            return self._judge(view, current, age).standing
        except Exception as error:
            return Comparison(Denial.failure(explain(error)))

    def observe(self, view: View, current: Snapshot) -> Comparison:
        """The standing of a list that was just read, which is recorded for review if it is news."""
        try:
            judged = self._judge(view, current)
            if not judged.recorded:
                if self._is_news(view, current, judged.standing):
                    self._record((view, current))
                    judged = self._judge(view, current)
                self._observed[view.key] = current
                judged.recorded = True
        except Exception as error:
            return Comparison(Denial.failure(explain(error)))
        return judged.standing

    def _judge(self, view: View, current: Snapshot | None, age: float = 0) -> _Judged:
        if self.config.server(self._name).group:
            from etdi.features.hosts import removals

            removals.notice(self._home)
        revision, config = self._home.database.revision(age), self._home.config()
        if self._basis is None or self._basis[0] != revision or self._basis[1] is not config:
            self._basis, self._judged = (revision, config), {}
        judged = self._judged.get(view.key)
        if judged is None or judged.current is not current:
            settings = config.server(self._name)
            group = members(self._home, config, settings.group) if settings.group else []
            others = [other for other in group if other.name != self._name]
            record = self._read()
            standing = judge(record, self._source, view, current, settings.scope, others, settings.show_unaccepted)
            standing = replace(standing, revoked=self._revoked(standing))
            judged = self._judged[view.key] = _Judged(current, standing)
        return judged

    def _is_news(self, view: View, current: Snapshot, standing: Comparison) -> bool:
        # A process that still runs the old code must not wipe out the change that a new one saw. Nor may more
        # users than a record has room for keep pushing each other out of it.
        if self._observed.get(view.key) is current and not standing.waiting:
            return False
        record = self._home.servers.get(self._name)
        sighting = record.sightings.get(view.key)
        seen = sighting.snapshot if sighting else None
        if seen is None or record.source != self._source:
            return True
        return seen.digest != current.digest or seen.document != current.document

    def _record(self, seen: tuple[View, Snapshot] | None) -> None:
        with self._home.database.transaction():
            before = self._home.servers.get(self._name)
            after = replace(before.seeing(*seen) if seen else before, source=self._source, served_by=self.served_by)
            self._home.servers.save_seen(after)
            news = after.present and after.state is not State.ACCEPTED and after.fingerprint != before.fingerprint
            if news and after.state is State.DRIFTED:
                self._home.audit.append("drifted", self._name, fingerprint=after.fingerprint)
        if news:
            self._on_change(self.of(*seen) if seen else Comparison(None))
