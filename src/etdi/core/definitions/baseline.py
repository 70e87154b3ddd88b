"""What the user accepted of one server."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import asdict

from etdi.core import jsontext
from etdi.core.definitions.snapshot import Snapshot, View
from etdi.core.jsontext import Object

Source = dict[str, Any]  # what is run: a code pin or a URL. Empty when nothing is pinned.


def fingerprint(snapshots: Iterable[Snapshot], source: Source) -> str:
    """A digest of all that a review shows."""
    digests = {each.digest + (jsontext.digest(each.info) if each.info else "") for each in snapshots}
    return jsontext.digest([sorted(digests), source])


class Accepted(Struct, frozen=True):
    """One accepted snapshot, with the views for which it was accepted."""

    snapshot: Snapshot
    views: tuple[View, ...]


class Baseline(Struct, frozen=True, dict=True):
    """The snapshots that the user accepted, the tools that they excluded, and the code or address that served them."""

    accepted: tuple[Accepted, ...]  # oldest first
    excluded: frozenset[str]
    source: Source
    time: str

    def __post_init__(self) -> None:
        if not self.accepted:
            raise ValueError("a baseline holds at least one snapshot")

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint((entry.snapshot for entry in self.accepted), self.source)

    def bound(self, view: View, basis: str = "") -> Snapshot | None:
        """The snapshot that this view is held to: the one accepted for it, or the one it equalled before."""
        for entry in self.accepted:
            if any(known.key == view.key for known in entry.views):
                return entry.snapshot
        return next((entry.snapshot for entry in self.accepted if entry.snapshot.digest == basis), None)

    def applicable(self, view: View, current: Snapshot | None, basis: str = "") -> Snapshot:
        """The snapshot to compare a view with: the one that it is bound to, or else the one closest to `current`.

        Of equally close snapshots, the newest is taken.
        """

        def distance(snapshot: Snapshot) -> tuple[int, bool]:
            if current is None:
                return 0, False
            changed = snapshot.digests.items() ^ current.digests.items()
            return len(changed), (snapshot.instructions, snapshot.pages) != (current.instructions, current.pages)

        newest_first = (entry.snapshot for entry in reversed(self.accepted))
        return self.bound(view, basis) or min(newest_first, key=distance)

    @property
    def document(self) -> Object:
        """The form in which it is stored."""
        return {
            "accepted": [
                {"views": [asdict(view) for view in entry.views], **entry.snapshot.document} for entry in self.accepted
            ],
            "excluded": sorted(self.excluded),
            "source": self.source,
            "time": self.time,
        }

    @classmethod
    def from_document(cls, document: Object) -> "Baseline":
        accepted = tuple(
            Accepted(Snapshot.from_document(entry), convert(entry["views"], tuple[View, ...]))
            for entry in document["accepted"]
        )
        excluded = convert(document["excluded"], frozenset[str])
        return cls(accepted, excluded, convert(document["source"], Source), convert(document["time"], str))
