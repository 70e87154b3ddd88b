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
    """What was started or connected to, and the definitions that it showed to each view."""

    source: Source
    served_by: tuple[str, ...]
    seen: list[tuple[View, Snapshot]]


def connect(make_route: Callable[[Callable[[bytes], None]], Route], views: Iterable[View]) -> Capture:
    """List the server once for each view. Views that it no longer serves are left out, unless all are.

    `make_route` returns a new route each time, and is given a function that takes the server's standard error.
    """
    seen: dict[str, tuple[View, Snapshot]] = {}
    failure: ServerError | None = None
    stderr = bytearray()

    def keep(data: bytes) -> None:
        stderr[:] = (stderr + data)[-_STDERR_BYTES:]

    for view in views:
        attempt = make_route(keep)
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
    """If `target` is not the code that was accepted, record that without starting it, and return the server's state."""
    running = find_route(Features(home), name, target, lambda _data: None, review=True).running
    with home.database.transaction():
        state = home.servers.get(name)
        if state.baseline is None or state.baseline.source == running.source:
            return None
        state = replace(state, source=running.source, served_by=running.served_by)
        home.servers.save_seen(state)
    return state


def refresh(home: Home, name: str, target: Target) -> None:
    """Record what the server shows now: to etdi, and to the kinds of client that it has lately served."""
    last_seen = home.servers.get(name).sightings.values()
    others = [seen.view for seen in last_seen if seen.view.protocol and seen.view != PLAIN_VIEW and not seen.view.user]
    capture = connect(
        lambda stderr: find_route(Features(home), name, target, stderr, review=True), [PLAIN_VIEW, *others[-_VIEWS:]]
    )
    with home.database.transaction():
        state = home.servers.get(name)
        # What was not listed again may be out of date, and must not be accepted along with the rest.
        outdated = {
            key: seen if seen.view.user else replace(seen, snapshot=None) for key, seen in state.sightings.items()
        }
        state = replace(state, sightings=outdated, source=capture.source, served_by=capture.served_by, start_failure="")
        for view, snapshot in capture.seen:
            state = state.seeing(view, snapshot)
        home.servers.save_seen(state)
