"""Stores the credentials that gateways have seen, as keyed digests, each with the servers that it came from."""

import threading
import time
from collections.abc import Iterable
from functools import cached_property

from etdi.core import limits
from etdi.core.scanning import Credential, KnownSecrets, SecretRecord
from etdi.features.secrets.rules import Origins
from etdi.store.database import Schema
from etdi.store.digests import digest_key
from etdi.store.home import Home

SCHEMA = Schema(
    "secrets",
    (
        (
            # `holder` is "user:NAME" for what a user's results held, and "environment" for a gateway's variables.
            # `moment` is in microseconds and only grows, so a gateway reads just the rows that are new to it.
            "CREATE TABLE secrets (holder TEXT NOT NULL, server TEXT NOT NULL, digest TEXT NOT NULL,"
            " length INTEGER NOT NULL, tag INTEGER NOT NULL, kind TEXT NOT NULL, moment BIGINT NOT NULL,"
            " PRIMARY KEY (holder, server, digest))",
            "CREATE INDEX secrets_by_moment ON secrets (moment)",
        ),
    ),
)
_ENVIRONMENT = "environment"
_DAY = 24 * 3600 * 10**6
_USERS_KEPT = 1000


class UsersSecrets:
    """The credentials that count for one user, as far as this process has read them."""

    def __init__(self, key: bytes) -> None:
        self.known, self.origins, self.moment = KnownSecrets(key), dict[str, Origins](), 0

    def origins_of(self, credential: Credential) -> Origins:
        return self.origins.get(self.known.record(credential).digest) or Origins()


class SecretStore:
    def __init__(self, home: Home) -> None:
        self._home, self._database = home, home.database
        self._users: dict[str, UsersSecrets] = {}
        self._lock = threading.Lock()

    @cached_property
    def _key(self) -> bytes:
        return digest_key(self._home)

    def of_user(self, user: str) -> UsersSecrets:
        """Return a user's credentials, with all that any gateway has stored up to now."""
        secrets = self._users.get(user)
        if secrets is None or len(secrets.origins) > 10 * limits.KNOWN_SECRETS:  # it holds what the store has dropped
            if len(self._users) >= _USERS_KEPT:
                self._users.clear()
            secrets = self._users[user] = UsersSecrets(self._key)
        query = "SELECT holder, server, moment, digest, length, tag, kind FROM secrets WHERE moment > ?"
        values = secrets.moment, _ENVIRONMENT, _holder(user)
        # The sum keeps SQLite to the index of moments, where there is nearly always nothing new.
        for holder, server, moment, *fields in self._database.run(
            SCHEMA, f"{query} AND holder || '' IN (?, ?)", values
        ):
            with self._lock:
                record = SecretRecord(*fields)
                secrets.known.add(record)
                origins = secrets.origins.setdefault(record.digest, Origins())
                (origins.environments if holder == _ENVIRONMENT else origins.results).add(server)
                secrets.moment = max(secrets.moment, moment)
        return secrets

    def add_from_result(self, user: str, server: str, credentials: Iterable[Credential]) -> None:
        self._add(_holder(user), server, credentials)

    def add_from_environment(self, server: str, credentials: Iterable[Credential]) -> None:
        self._add(_ENVIRONMENT, server, credentials)

    def _add(self, holder: str, server: str, credentials: Iterable[Credential]) -> None:
        """Store credentials, or renew them once a day. Each server has its own limit, so none can flush another's."""
        run, now, keyed = self._database.run, time.time_ns() // 1000, KnownSecrets(self._key)
        own = "FROM secrets WHERE holder = ? AND server = ?"
        fresh = {
            digest for (digest,) in run(SCHEMA, f"SELECT digest {own} AND moment > ?", (holder, server, now - _DAY))
        }
        records = [record for record in map(keyed.record, credentials) if record.digest not in fresh]
        if not records:
            return
        with self._database.transaction():
            moment = max(now, (run(SCHEMA, "SELECT max(moment) FROM secrets")[0][0] or 0) + 1)
            for record in records:
                run(
                    SCHEMA,
                    "INSERT INTO secrets VALUES (?, ?, ?, ?, ?, ?, ?)"
                    " ON CONFLICT (holder, server, digest) DO UPDATE SET moment = excluded.moment",
                    (holder, server, record.digest, record.length, record.tag, _storable(record.kind), moment),
                )
            newest = f"SELECT digest {own} ORDER BY moment DESC LIMIT {limits.KNOWN_SECRETS}"
            run(SCHEMA, f"DELETE {own} AND digest NOT IN ({newest})", (holder, server, holder, server))
            run(SCHEMA, "DELETE FROM secrets WHERE moment < ?", (now - limits.KNOWN_SECRET_DAYS * _DAY,))


def _holder(user: str) -> str:
    return f"user:{user}"


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a variable's name need not be Unicode
