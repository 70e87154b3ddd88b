"""The key for the digests that etdi keeps in place of secrets and links."""

import hashlib
import os

from etdi.core.errors import StoreError
from etdi.store import files
from etdi.store.database import Database, Schema
from etdi.store.home import Home

SCHEMA = Schema("digest_key", (("CREATE TABLE digest_key (value TEXT NOT NULL)",),))
FILE = "digests.key"


def digest_key(home: Home) -> bytes:
    """Return the key, and make it if there is none.

    It is a file of its own, so that the store and its backups are no means to test guesses. Machines that share a
    PostgreSQL store share no file, so there the store holds it.
    """
    return hashlib.sha256(_from_store(home) if home.config().store else _from_file(home)).digest()


def hand_over(home: Home, target: Database, *, is_shared: bool) -> None:
    """Let the key follow the store to `target`, or the digests that were copied there would match nothing."""
    key = _from_store(home) if home.config().store else _from_file(home)
    with target.transaction(durable=True):
        target.run(SCHEMA, "DELETE FROM digest_key")
        if is_shared:
            target.run(SCHEMA, "INSERT INTO digest_key VALUES (?)", (key.decode(),))
    if not is_shared:
        target.erase_old_values("digest_key")
        files.write(home.path / FILE, key)


def _from_file(home: Home) -> bytes:
    path = home.path / FILE
    try:
        if not path.exists():
            with home.database.transaction():  # its lock keeps two gateways from each making one
                if not path.exists():
                    files.write(path, os.urandom(32).hex().encode())
        return path.read_bytes()
    except OSError as error:
        raise StoreError(f"{path} cannot be used: {error.strerror}") from None


def _from_store(home: Home) -> bytes:
    with home.database.transaction():
        rows = home.database.run(SCHEMA, "SELECT value FROM digest_key")
        rows = rows or home.database.run(
            SCHEMA, "INSERT INTO digest_key VALUES (?) RETURNING value", (os.urandom(32).hex(),)
        )
    return str(rows[0][0]).encode()
