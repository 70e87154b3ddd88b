"""Maps the servers and tools in DSH's registry to etdi's servers.

A wrapped server is judged by what its gateway saw on the wire. Any other is judged by what the registry shows,
which lacks titles, annotations, signatures and some output schemas. Its name in etdi ends in `@dsh-registry`.
"""

import re

from etdi.core.config.file import UNWRAPPED
from etdi.core.definitions.comparison import Comparison, LiveLists, RunningServer
from etdi.core.definitions.snapshot import PLAIN_VIEW, Snapshot, View
from etdi.core.definitions.state import State
from etdi.entrances.dsh.registry import RegisteredTool, Registry, public_name
from etdi.features.hosts import dsh_servers, removals
from etdi.features.hosts.targets import is_ours
from etdi.features.hosts.wrapping import wrapping_of
from etdi.gate import Gate
from etdi.gate.baselines import BaselineTracker
from etdi.gate.pipeline import Features
from etdi.store.home import Home

_VIEW = View("", {"dsh-registry": {}})
_NO_TOOLS = LiveLists(_VIEW, Snapshot())


def _unwrapped_name(server: str) -> str:
    return re.sub(r"^(?!\w)|[^\w-]", "_", server)[:100] + UNWRAPPED


class ServerMap:
    """Holds the latest registry, and a gate for each server in it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._gates: dict[str, Gate] = {}
        self._trackers: dict[str, BaselineTracker] = {}
        self._features = Features(home)
        self._registry = Registry()
        self._wrapped: dict[str, str] = {}  # etdi's name for each of DSH's
        self._unwrapped: dict[str, LiveLists] = {}  # by etdi's name

    def gate(self, name: str) -> Gate:
        if name not in self._gates:
            self._gates[name] = Gate(self._home, name, self._features)
            self._trackers[name] = BaselineTracker(self._gates[name])
        return self._gates[name]

    def _tracker(self, name: str) -> BaselineTracker:
        self.gate(name)
        return self._trackers[name]

    def update(self, registry: Registry, *, settled: bool = True) -> None:
        """Record what the registry shows. Until it has `settled`, a missing server may only be connecting."""
        home, self._registry = self._home, registry
        removals.notice(home)
        rows = {row.server: wrapping_of({"command": row.command, "args": row.args}) for row in registry.rows}
        self._wrapped = {server: found[0].name for server, found in rows.items() if found and is_ours(home, found[0])}
        listed = {
            _unwrapped_name(key): LiveLists(_VIEW, now)
            for key, now in registry.snapshots().items()
            if key not in self._wrapped
        }
        known = {name for name, settings in home.generation().config.servers.items() if settings.host}
        for name in sorted(listed.keys() - known):
            dsh_servers.note_arrival(home, name)
        # An unchanged list keeps its old object, by which the tracker knows that it need not compare again.
        self._unwrapped = {
            name: old if (old := self._unwrapped.get(name)) == now else now for name, now in listed.items()
        }
        for name, live in self._unwrapped.items():
            self._tracker(name).compare(live, record=True)
        for name in sorted(known) if settled else ():
            if name.endswith(UNWRAPPED) and name not in listed:
                self._missing(name)

    def _missing(self, name: str) -> None:
        """Record that an unwrapped server has no tools any more, and drop it once the user has accepted that.

        Until then it counts as changed, and loses nothing if it comes back as it was.
        """
        self._tracker(name).compare(_NO_TOOLS, record=True)
        if self._home.servers.get(name).state in (State.ACCEPTED, State.UNREVIEWED):
            removals.remove_server(self._home, name, drift=False)

    def public_names(self) -> dict[tuple[str, str], str]:
        """Return DSH's name for each tool, even a hidden one, by etdi's name for its server and its own name."""
        names = {}
        for tool in self._registry.tools:
            server, raw = self._registry.split(tool)
            if server not in self._wrapped:
                names[_unwrapped_name(server), raw] = tool.name
        for server, name in self._wrapped.items():
            state = self._home.servers.get(name)
            for snapshot in (*state.accepted, *state.current):
                names |= {(name, raw): public_name(server, raw) for raw in snapshot.tools}
        return names

    def find(self, public: str) -> tuple[str, str]:
        """Turn DSH's name for a tool into etdi's name for its server, and the server's name for the tool.

        What the registry holds goes first, as that is what DSH would run.
        """
        registered = next((tool for tool in self._registry.tools if tool.name == public), None)
        server, raw = self._registry.split(registered or RegisteredTool(public))
        if server not in self._wrapped:
            return _unwrapped_name(server), raw
        name = self._wrapped[server]
        return next(
            (key for key, known in self.public_names().items() if (key[0], known) == (name, public)), (name, raw)
        )

    def comparison(self, name: str) -> Comparison:
        """Compare what was last seen. A wrapped server's gateway lists it again when the call arrives."""
        tracker = self._tracker(name)
        if name.endswith(UNWRAPPED):
            return tracker.compare(self._unwrapped.get(name, _NO_TOOLS))
        state = self._home.servers.get(name)
        tracker.running = RunningServer(state.source, state.served_by)
        seen = [LiveLists(view, now) for view, _, now in state.comparisons()]
        return tracker.compare(seen[-1] if seen else LiveLists(PLAIN_VIEW))
