"""The user's decisions about definitions. Each is stored together with its audit record, or not at all."""

import logging
from collections.abc import Collection

from etdi.core import clock
from etdi.core.definitions.baseline import Source, version_slot
from etdi.core.definitions.state import Removal, ServerState
from etdi.core.errors import Refused, UsageError, explain
from etdi.features.pinning.rules import CodePin
from etdi.features.pinning.scripts import allowed_scripts
from etdi.gate.feature import ServerContext
from etdi.gate.pipeline import Features
from etdi.review.overview import Overview, is_waiting
from etdi.store.home import Home

CAVEAT = (
    "Accepting records only that you reviewed and trusted these definitions. It does not prove that the server"
    " is safe or genuine, or that it does what it says, and it approves no call. A harmful definition that you"
    " accept now stays accepted until it changes."
)


def accept(
    home: Home,
    name: str | None,
    fingerprint: str,
    *,
    exclude: Collection[str] = (),
    include: Collection[str] = (),
    run_scripts: bool = True,
    host: str | None = None,
    by: str | None = None,
) -> list[ServerState]:
    """Accept exactly what has `fingerprint`: one server, or without `name` the whole snapshot (of `host`).

    It may be that of an update on offer.
    A tool is `TOOL` or `SERVER/TOOL`. One that was excluded earlier stays so unless it is in `include`.
    Without `run_scripts`, etdi.toml gets to say that no install script of these servers may run.
    """
    with home.database.transaction(durable=True):
        overview = Overview.read(home, host)
        if fingerprint != overview.fingerprint(name):
            overview = overview.with_offers()
        states = overview.select(name)
        locked = any(overview.config.server(state.name).locked for state in states)
        if locked and (name is not None or exclude):
            raise UsageError(
                "under the lockdown profile only the whole snapshot can be accepted: name no server or tool"
            )
        if name is not None and not states[0].current:
            raise UsageError(f"no definitions of {name} are recorded; run `etdi review {name} -- COMMAND...`")
        if fingerprint != overview.fingerprint(name):
            raise Refused("nothing was accepted: that fingerprint is not the current one. Review again.")

        excluded, included = _resolve(exclude, states), _resolve(include, states)
        accepted, features = [], Features(home)
        changed = {state.name for state in states if name or is_waiting(state)}
        for state in states:
            if state.current:
                hidden = (state.excluded - included[state.name]) | excluded[state.name]
                for feature in features:
                    feature.accept(ServerContext(state.name, home.generation(), state), hidden)
                accepted.append(_store(home, state.accepting(hidden, clock.stamp()), by))
            elif state.removal:
                home.servers.forget(state.name)
                home.audit.append("removal-accepted", state.name, by=by)
        if not run_scripts:  # before the commit, after which a gateway would run them
            _forbid_scripts(
                home, [state.name for state in accepted if state.name in changed and "lock" in state.source]
            )
    _tidy(home)
    return accepted


def can_skip_scripts(home: Home, state: ServerState) -> bool:
    """Whether install scripts would run that a server may do without. A Python package cannot do without its build."""
    pin = CodePin.of(state.source)
    return bool(pin and not pin.python and allowed_scripts(home.config().server(state.name), pin))


def replaces_code(state: ServerState, source: Source) -> bool:
    """Whether accepting `source` takes the place of accepted code, which a host may still be running."""
    old = state.baseline.for_source(source).source if state.baseline else source
    return old != source and "format" in old and version_slot(old) == version_slot(source)


def _forbid_scripts(home: Home, names: list[str]) -> None:
    from etdi.store import config_editor  # its TOML writer is slow to import

    config_editor.edit(home, {("servers", name, "install_scripts"): [] for name in names})


def _tidy(home: Home) -> None:
    for feature in Features(home):
        try:
            feature.tidy()
        except Exception as error:  # the decision is stored, and the next one tidies again
            logging.getLogger("etdi").warning("what is no longer used was not removed: %s", explain(error))


def _store(home: Home, state: ServerState, by: str | None) -> ServerState:
    assert state.baseline
    home.servers.save_baseline(state.name, state.baseline)
    home.servers.save_seen(state)
    excluded = sorted(state.baseline.excluded)
    home.audit.append("accepted", state.name, fingerprint=state.fingerprint, excluded=excluded, by=by)
    return state


def _resolve(tools: Collection[str], states: list[ServerState]) -> dict[str, set[str]]:
    """Return the tools that `TOOL` or `SERVER/TOOL` names stand for, by server. Raises if one names no tool."""
    found: dict[str, set[str]] = {state.name: set() for state in states}
    for wanted in tools:
        matches = [
            (state.name, tool)
            for state in states
            for snapshot in state.current
            for tool in snapshot.tools
            if wanted in (tool, f"{state.name}/{tool}")
        ]
        if not matches:
            raise UsageError(f"nothing was accepted: there is no tool named {wanted!r}")
        for server, tool in matches:
            found[server].add(tool)
    return found


def forget(home: Home, name: str, *, by: str | None = None) -> bool:
    """Drop a server. Returns whether that blocks the rest of its group until the user accepts the removal."""
    with home.database.transaction(durable=True):
        overview = Overview.read(home)
        state = overview.select(name)[0]
        group, removal = overview.config.server(name).group, state.removal
        if group and (state.baseline or state.invalid):
            tools = {tool for snapshot in state.current for tool in snapshot.tools}
            others = (other for other in overview.states.values() if other.present and other is not state)
            if any(overview.config.server(other.name).group == group for other in others):
                removal = Removal(group, tuple(sorted(tools)))
        home.servers.forget(name, removal)
        for feature in Features(home):
            feature.forget(name)
        home.audit.append("forgotten", name, by=by)
    _tidy(home)
    return removal is not None
