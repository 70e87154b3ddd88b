"""Stores every signed version of a tool that the user has accepted.

Call `extend` and `forget` inside the transaction that accepts or forgets the server.
"""

from collections.abc import Sequence

import msgspec

from etdi.core.errors import StoreError
from etdi.features.signing.claims import Claims
from etdi.store.database import Database, Schema

SCHEMA = Schema(
    "versions",
    (("CREATE TABLE versions (server TEXT, tool TEXT, history TEXT NOT NULL, PRIMARY KEY (server, tool))",),),
)


def read(database: Database, server: str) -> dict[str, list[Claims]]:
    """Return the accepted claims of each of a server's tools, oldest first."""
    rows = database.run(SCHEMA, "SELECT tool, history FROM versions WHERE server = ?", (server,))
    try:
        return {tool: msgspec.json.decode(text, type=list[Claims]) for tool, text in rows}
    except ValueError:
        raise StoreError("this server's version history is damaged in etdi's store") from None


def extend(database: Database, server: str, accepted: dict[str, list[Claims]]) -> None:
    """Add newly accepted claims, given by tool."""
    earlier = read(database, server)
    for tool, new in accepted.items():
        database.run(
            SCHEMA,
            "INSERT INTO versions VALUES (?, ?, ?) ON CONFLICT (server, tool) DO UPDATE SET history = excluded.history",
            (server, tool, msgspec.json.encode(_merged(earlier.get(tool, ()), new)).decode()),
        )
    database.bump()


def _merged(earlier: Sequence[Claims], new: Sequence[Claims]) -> list[Claims]:
    """Append `new` to a history.

    A version that is accepted again loses its former terms, so that no server can go back to them.
    """
    replaced = {(claims.iss, claims.semver) for claims in new}
    kept = [claims for claims in earlier if (claims.iss, claims.semver) not in replaced]
    return [*kept, *{claims.terms: claims for claims in new}.values()]


def forget(database: Database, server: str) -> None:
    database.run(SCHEMA, "DELETE FROM versions WHERE server = ?", (server,))
