"""All that is known of one server, and how seeing and accepting change it."""

from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import limits
from etdi.core.definitions.baseline import Accepted, Baseline, Source, fingerprint
from etdi.core.definitions.snapshot import Snapshot, View


class State(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    DRIFTED = "drifted"
    INVALID = "invalid"


class LastSeen(Struct, frozen=True):
    """What one view was last shown. It authorises nothing: a gate decides on its own live list."""

    view: View
    snapshot: Snapshot | None  # None once another view has seen these definitions change
    basis: str = ""  # the digest of the accepted snapshot that this view last equalled


class Removal(Struct, frozen=True):
    """An accepted server left a group with `scope = "all"`, and the user has not accepted that yet."""

    group: str
    tools: tuple[str, ...]


class Offer(Struct, frozen=True):
    """An update that a review has found. It changes nothing for the server until the user accepts it."""

    source: Source
    served_by: tuple[str, ...]
    replaces: Source  # the offer lapses when this is no longer accepted
    sightings: dict[str, LastSeen] = {}  # empty until the new code has been started and listed


class ServerState(Struct, frozen=True, dict=True):
    """What the store holds of one server: its baseline, and what gateways last saw of it."""

    name: str
    baseline: Baseline | None = None
    invalid: bool = False  # a baseline is stored, and failed verification
    sightings: dict[str, LastSeen] = {}  # by view key, oldest first
    source: Source = {}
    removal: Removal | None = None
    served_by: tuple[str, ...] = ()  # the URL or the package URL that `source` was last reached by
    once_excluded: frozenset[str] = frozenset()  # stands in for the exclusions of a forgotten or damaged baseline
    lists_slowly: bool = False  # so that a call may rely on a list from a few seconds before
    start_failure: str = ""  # why the last gateway that tried could not start it
    offer: Offer | None = None

    @property
    def accepted(self) -> list[Snapshot]:
        """The accepted snapshots, oldest first."""
        return [entry.snapshot for entry in self.baseline.accepted] if self.baseline else []

    @property
    def excluded(self) -> frozenset[str]:
        """The tools that the next acceptance keeps hidden, unless the user includes them."""
        return self.baseline.excluded if self.baseline else self.once_excluded

    @property
    def present(self) -> bool:
        """Whether the server has ever been seen or accepted."""
        return bool(self.baseline or self.invalid or self.sightings)

    def comparisons(self) -> Iterator[tuple[View, Snapshot | None, Snapshot]]:
        """Each view, with its accepted and its current snapshot."""
        for last_seen in self.sightings.values():
            if current := last_seen.snapshot:
                yield last_seen.view, self.applicable(last_seen.view, current), current

    def applicable(self, view: View, current: Snapshot | None) -> Snapshot | None:
        """The accepted snapshot to compare this view with, or None if there is no baseline."""
        last_seen = self.sightings.get(view.key)
        basis = last_seen.basis if last_seen else ""
        return self.baseline.applicable(view, current, basis) if self.baseline else None

    @cached_property
    def current(self) -> list[Snapshot]:
        """The distinct snapshots that the server was last seen to have, the latest last."""
        seen = {now.digest: now for _, _, now in self.comparisons()}
        if not seen and self.baseline:
            return [entry.snapshot for entry in self.baseline.accepted]
        return list(seen.values())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what a review would show now. An acceptance names it, so it accepts only what was shown."""
        return fingerprint(self.current, self.source)

    @cached_property
    def state(self) -> State:
        if self.baseline is None:
            return State.INVALID if self.invalid else State.UNREVIEWED
        same = all(old and old.digest == new.digest for _, old, new in self.comparisons())
        return State.ACCEPTED if same and self.source == self.baseline.source else State.DRIFTED

    @cached_property
    def offered(self) -> "ServerState | None":
        """The state that the server would have if it ran the update on offer, or None if there is none."""
        offer = self.offer
        baseline = self.baseline.for_source(offer.replaces) if offer and self.baseline else None
        if offer is None or baseline is None or baseline.source != offer.replaces:
            return None
        state = replace(self, baseline=baseline, sightings=offer.sightings, offer=None, start_failure="")
        return replace(state, source=offer.source, served_by=offer.served_by)

    def for_source(self, source: Source) -> "ServerState":
        """The state as it applies to a gateway that runs `source`, if the user has accepted several versions."""
        baseline = self.baseline and self.baseline.for_source(source)
        if baseline is None or self.baseline is None or baseline.source == self.baseline.source:
            return self
        return replace(self, baseline=baseline, sightings=self._unseen())

    def running(self, source: Source, served_by: tuple[str, ...]) -> "ServerState":
        """Return the state after a gateway or a review has found that the server's command runs `source`."""
        state = self.for_source(source)
        # What other code has shown says nothing of this code, and must not be accepted along with it.
        is_other_code = state.baseline and source != state.source and "url" not in source
        sightings = state._unseen() if is_other_code else state.sightings
        return replace(state, source=source, served_by=served_by, sightings=sightings, start_failure="")

    def _unseen(self) -> dict[str, LastSeen]:
        return {key: replace(seen, snapshot=None) for key, seen in self.sightings.items()}

    @property
    def is_listed(self) -> bool:
        """Whether the code that was last found has shown its definitions. Changed code has not, until it is started."""
        return any(seen.snapshot for seen in self.sightings.values())

    def seeing(self, view: View, snapshot: Snapshot) -> "ServerState":
        """Return the state after a gateway has seen `snapshot` in this view."""
        sightings = dict(self.sightings)
        before = sightings.pop(view.key, LastSeen(view, None))
        accepted = self.applicable(view, snapshot)
        if before.snapshot and before.snapshot.digest != snapshot.digest:
            # Views that were shown the same have most likely changed too. Their next list will tell.
            for key, other in sightings.items():
                if other.snapshot and other.snapshot.digest == before.snapshot.digest:
                    sightings[key] = replace(other, snapshot=None)
        basis = snapshot.digest if accepted and accepted.digest == snapshot.digest else before.basis
        sightings[view.key] = LastSeen(view, snapshot, basis)
        return replace(self, sightings=dict(list(sightings.items())[-limits.VIEWS :]))

    def accepting(self, excluded: frozenset[str], time: str) -> "ServerState":
        """Return the state after the user has accepted what was last seen.

        A snapshot that has changed is dropped, so that no server can go back to it.
        """
        current = [(view, now) for view, _, now in self.comparisons()]
        shown = {view.key for view, _ in current}
        entries: dict[str, Accepted] = {}
        if self.baseline:
            bound = (self.baseline.bound(view, self.sightings[view.key].basis) for view, _ in current)
            superseded = {old.digest for old in bound if old} - {now.digest for _, now in current}
            for entry in self.baseline.accepted:
                if entry.snapshot.digest not in superseded:
                    views = tuple(view for view in entry.views if view.key not in shown)
                    entries[entry.snapshot.digest] = Accepted(entry.snapshot, views)
        for view, now in current:
            earlier = entries.pop(now.digest, Accepted(now, ()))
            kept = replace(now, info=earlier.snapshot.info)  # a review shows new prose there only with a real change
            entries[now.digest] = Accepted(kept, (*earlier.views, view))
        baseline = Baseline(tuple(entries.values()), excluded, self.source, time)
        baseline = self.baseline.followed_by(baseline) if self.baseline else baseline
        return replace(self, baseline=baseline, invalid=False, removal=None, once_excluded=excluded)
