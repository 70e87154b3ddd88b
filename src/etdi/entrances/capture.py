"""Connecting to a server to see what it defines now."""

import asyncio
from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from etdi.core.definitions.baseline import Source
from etdi.core.definitions.snapshot import PLAIN_VIEW, Snapshot, View
from etdi.core.definitions.state import ServerState
from etdi.core.errors import ServerError
from etdi.entrances.probe import probe
from etdi.entrances.routes import find_route
from etdi.gate.launch import Route
from etdi.gate.pipeline import Features
from etdi.store.home import Home
from etdi.transports.target import Target

_VIEWS = 6  # each costs a start of the server
_STDERR_BYTES = 2000


class Capture(Struct, frozen=True):
    source: Source
    served_by: tuple[str, ...]
    seen: list[tuple[View, Snapshot]]


def connect(planned: Callable[[Callable[[bytes], None]], Route], views: Iterable[View]) -> Capture:
    """List the server once for each view. Views that it no longer serves are left out, unless all are."""
    seen: dict[str, tuple[View, Snapshot]] = {}
    failure: ServerError | None = None
    stderr = bytearray()

    def keep(data: bytes) -> None:
        stderr[:] = (stderr + data)[-_STDERR_BYTES:]

    for view in views:
        attempt = planned(keep)
        try:
            served, snapshot = asyncio.run(probe(attempt.link, view))
            seen[served.key] = served, snapshot
        except ServerError as error:
            failure = failure or ServerError(str(error), error.quoted or stderr.decode(errors="replace").strip())
            if view == PLAIN_VIEW:
                break
    if not seen:
        raise failure or ServerError("there is no view to list")
    return Capture(attempt.running.source, attempt.running.served_by, list(seen.values()))


def changed_code(home: Home, name: str, target: Target) -> ServerState | None:
    """If `target` is not the code that was accepted, record that without starting it, and return the record."""
    planned = find_route(Features(home), name, target, lambda _data: None, review=True).running
    with home.database.transaction():
        record = home.servers.get(name)
        if record.baseline is None or record.baseline.source == planned.source:
            return None
        record = replace(record, source=planned.source, served_by=planned.served_by)
        home.servers.save_seen(record)
    return record


def refresh(home: Home, name: str, target: Target) -> None:
    """Record what the server shows now: to etdi, and to the kinds of client that it has lately served."""
    sightings = home.servers.get(name).sightings.values()
    others = [seen.view for seen in sightings if seen.view.protocol and seen.view != PLAIN_VIEW and not seen.view.user]
    capture = connect(
        lambda stderr: find_route(Features(home), name, target, stderr, review=True), [PLAIN_VIEW, *others[-_VIEWS:]]
    )
    with home.database.transaction():
        record = home.servers.get(name)
        # What was not listed again may be out of date, and must not be accepted along with the rest.
        outdated = {
            key: seen if seen.view.user else replace(seen, snapshot=None) for key, seen in record.sightings.items()
        }
        record = replace(
            record, sightings=outdated, source=capture.source, served_by=capture.served_by, start_failure=""
        )
        for view, snapshot in capture.seen:
            record = record.seeing(view, snapshot)
        home.servers.save_seen(record)
