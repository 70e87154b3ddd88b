"""How every server stands, as of one moment."""

from msgspec import Struct

from etdi.core import jsontext
from etdi.core.config import Config
from etdi.core.definitions.state import ServerState, State
from etdi.core.errors import UsageError
from etdi.core.jsontext import Object
from etdi.features.hosts import removals
from etdi.store.home import Home
from etdi.wire.terms import Terms


class Overview(Struct, frozen=True):
    config: Config
    records: dict[str, ServerState]  # servers that have run, are configured, or wait for their removal to be accepted

    @classmethod
    def read(cls, home: Home, host: str | None = None) -> "Overview":
        """With `host`, only the servers that belong to that host."""
        config = home.config()
        if not home.database.in_transaction and any(each.group for each in (config.defaults, *config.servers.values())):
            removals.notice(home)  # which also edits files, so no rollback may follow it
            config = home.config()
        records = {
            name: ServerState(name) for name, settings in config.servers.items() if settings.group or settings.reachable
        }
        records |= {record.name: record for record in home.servers.all() if record.present or record.removal}
        if host:
            records = {
                name: record
                for name, record in records.items()
                if host == (record.removal.group if record.removal else config.server(name).host)
            }
        return cls(config, dict(sorted(records.items())))

    def select(self, name: str | None) -> list[ServerState]:
        if name is None:
            return list(self.records.values())
        if name not in self.records:
            raise UsageError(f"no server named {name!r} has run or is configured; `etdi status` lists the servers")
        return [self.records[name]]

    def fingerprint(self, name: str | None = None) -> str:
        """Of one server, or of the whole snapshot."""
        if name is not None:
            return self.select(name)[0].fingerprint
        return jsontext.digest({name: record.fingerprint for name, record in self.records.items() if record.present})

    def is_server(self, record: ServerState) -> bool:
        return record.present or not record.removal or record.name in self.config.servers

    def blockers(self, record: ServerState) -> list[str]:
        """The other servers that block this one, under `scope = "all"`."""
        group = self.config.server(record.name).group
        return [
            name
            for name, other in self.records.items()
            if group and name != record.name and is_waiting(other)
            if group == (other.removal.group if other.removal else self.config.server(name).group)
        ]

    def summary(self, record: ServerState) -> Object:
        return {
            "name": record.name,
            "state": record.state.value,
            "fingerprint": record.fingerprint if record.present else None,
            "tools": len({name for snapshot in record.current for name in snapshot.tools}),
            "excluded": sorted(record.excluded),
            "accepted_at": record.baseline.time if record.baseline else None,
            "blocked_by": self.blockers(record),
            "recheck_seconds": Terms(recheck_seconds=self.config.server(record.name).recheck_seconds).max_list_age(
                is_costly="url" in record.source or record.lists_slowly
            ),
        }

    def status(self) -> Object:
        return {
            "fingerprint": self.fingerprint(),
            "servers": [self.summary(record) for record in self.records.values() if self.is_server(record)],
            "removed": [name for name, record in self.records.items() if record.removal and not record.present],
        }


def is_waiting(record: ServerState) -> bool:
    return record.state is not State.ACCEPTED
