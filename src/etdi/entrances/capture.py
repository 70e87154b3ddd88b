"""Connecting to a server to see what it defines now."""

import asyncio
from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from etdi.core.definitions.baseline import Source
from etdi.core.definitions.comparison import RunningServer
from etdi.core.definitions.snapshot import PLAIN_VIEW, Snapshot, View
from etdi.core.definitions.state import Offer, ServerState
from etdi.core.errors import ServerError
from etdi.entrances.probe import probe
from etdi.entrances.routes import find_route
from etdi.gate.launch import Launching, Purpose, Route
from etdi.gate.pipeline import Features
from etdi.store.home import Home
from etdi.transports.target import Target

_VIEWS = 6  # each costs a start of the server
_STDERR_BYTES = 2000
_INSPECT = Launching(Purpose.INSPECT)


class Capture(Struct, frozen=True):
    """What was started or connected to, and the definitions that it showed to each view."""

    source: Source
    served_by: tuple[str, ...]
    seen: list[tuple[View, Snapshot]]


class NotListed(ServerError):
    """The way to a server was found and its package installed, but it did not show its definitions."""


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
            failure = failure or NotListed(str(error), error.quoted or stderr.decode(errors="replace").strip())
            if view == PLAIN_VIEW:
                break
    if not seen:
        raise failure or ServerError("there is no view to list")
    return Capture(attempt.running.source, attempt.running.served_by, list(seen.values()))


def inspect(home: Home, name: str, target: Target, launching: Launching = _INSPECT) -> RunningServer:
    """Find out what `target` would run, and start nothing."""
    return find_route(Features(home), name, target, lambda _data: None, launching).running


def listed(
    home: Home,
    name: str,
    target: Target,
    source: Source,
    views: Iterable[View],
    *,
    run_scripts: bool = False,
    is_confined: bool = False,
) -> Capture:
    """Start the code that `inspect` has found as `source`, accepted or not, and list it for each view."""
    launching = Launching(Purpose.LIST, source, run_scripts, is_confined)
    return connect(lambda stderr: find_route(Features(home), name, target, stderr, launching), views)


def record_code(home: Home, name: str, running: RunningServer) -> ServerState:
    """Record that the server's command runs this code, and return the server's state."""
    with home.database.transaction():
        state = home.servers.get(name).running(running.source, running.served_by)
        home.servers.save_seen(state)
    return state


def record(home: Home, name: str, capture: Capture) -> None:
    """Record what the server shows now."""
    with home.database.transaction():
        home.servers.save_seen(_after(home.servers.get(name), capture))


def refresh(home: Home, name: str, target: Target, source: Source | None = None) -> None:
    """List the server for each of its views, and record what it shows."""
    record(home, name, listed(home, name, target, source or {}, views_of(home.servers.get(name))))


def record_offer(home: Home, name: str, running: RunningServer) -> ServerState | None:
    """Record the code that a search for an update has found. Returns the state on offer, unless that is accepted."""
    with home.database.transaction():
        state = home.servers.get(name)
        accepted = state.for_source(running.source).baseline
        if accepted is None or accepted.source == running.source:
            state = replace(state, offer=None)
        elif state.offer is None or (state.offer.source, state.offer.replaces) != (running.source, accepted.source):
            state = replace(state, offer=Offer(running.source, running.served_by, accepted.source))
        home.servers.save_seen(state)
    return state.offered


def record_in_offer(home: Home, name: str, capture: Capture) -> None:
    """Add its definitions to the update that is on offer."""
    with home.database.transaction():
        state = home.servers.get(name)
        if state.offer is None or state.offered is None or state.offer.source != capture.source:
            raise ServerError("the update has changed while it was being listed. Review it again")
        sightings = _after(replace(state.offered, sightings=state.sightings, source={}), capture).sightings
        home.servers.save_seen(replace(state, offer=replace(state.offer, sightings=sightings)))


def views_of(state: ServerState) -> list[View]:
    """Return the plain view, and those of the kinds of client that the server has lately served."""
    views = (seen.view for seen in state.sightings.values())
    return [PLAIN_VIEW, *[view for view in views if view.protocol and view != PLAIN_VIEW and not view.user][-_VIEWS:]]


def _after(state: ServerState, capture: Capture) -> ServerState:
    """The state after a capture. What was not listed again may be out of date, and must not be accepted too."""
    state = state.running(capture.source, capture.served_by)
    outdated = {key: seen if seen.view.user else replace(seen, snapshot=None) for key, seen in state.sightings.items()}
    state = replace(state, sightings=outdated)
    for view, snapshot in capture.seen:
        state = state.seeing(view, snapshot)
    return state
