"""Whatever denies a server's calls now, as far as that can be told without starting it."""

from etdi.core.definitions.comparison import Comparison, LiveLists, RunningServer, compare
from etdi.core.definitions.snapshot import PLAIN_VIEW
from etdi.core.definitions.state import ServerState
from etdi.core.errors import StoreError
from etdi.core.notes import Problem
from etdi.core.verdict import Code
from etdi.gate.feature import ServerContext
from etdi.gate.pipeline import Features
from etdi.review.overview import Overview
from etdi.store.home import Home


def problems(home: Home, overview: Overview) -> dict[str, list[Problem]]:
    """Return the problems of each server. This writes to the store, to see that it can."""
    of_store, features, generation = _store_problems(home), Features(home), home.generation()
    found = {}
    for name, state in overview.states.items():
        server, comparisons = ServerContext(name, generation, state), _comparisons(overview, state)
        own = [problem for feature in features.in_use(server) for problem in feature.problems(server, comparisons)]
        found[name] = list(dict.fromkeys([*of_store, *own]))
    return found


def faults(found: dict[str, list[Problem]]) -> dict[Problem, list[str]]:
    """Return each problem that is more than a waiting review, with the servers that have it."""
    servers: dict[Problem, list[str]] = {}
    for name, own in found.items():
        for problem in own:
            if problem.is_fault:
                servers.setdefault(problem, []).append(name)
    return servers


def _store_problems(home: Home) -> list[Problem]:
    """Report a store that is locked or full. That denies all calls, as none is allowed without its audit record."""
    try:
        home.database.check_writable()
    except StoreError as error:
        return [Problem(Code.GATEWAY_ERROR, str(error))]
    return []


def _comparisons(overview: Overview, state: ServerState) -> list[Comparison]:
    """Return what a gateway would find for each distinct list that was last recorded."""
    seen = {current.digest: LiveLists(view, current) for view, _, current in state.comparisons()}
    if not seen:
        seen = {snapshot.digest: LiveLists(PLAIN_VIEW, snapshot) for snapshot in state.accepted[-1:]}
    running, scope = RunningServer(state.source, state.served_by), overview.config.server(state.name).scope
    others = [overview.states[name] for name in overview.blockers(state)]
    return [compare(state, running, live, scope, others) for live in seen.values() or [LiveLists(PLAIN_VIEW)]]
