"""Field-level differences between what was accepted and what a server has now."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import jsontext
from etdi.core.definitions.baseline import Baseline
from etdi.core.definitions.normalise import normalise
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.definitions.state import ServerState

_ABSENT: Any = object()
_STANDARD_FIELDS = ("title", "description", "inputSchema", "outputSchema", "properties", "annotations", "_meta")


class Change(Struct, frozen=True):
    """One difference. Commands print its fields as JSON."""

    server: str
    kind: str  # a `Kind`, or "page", "info", "instructions", "source" or "server"
    name: str | None
    path: str  # a JSON Pointer into the definition; empty for the whole of it
    old: Any
    new: Any
    change: Literal["added", "removed", "changed"]  # tells an absent value from a null


def between(server: str, old: Snapshot, new: Snapshot) -> Iterator[Change]:
    """The differences between two snapshots."""
    for kind in Kind:
        for name in {**new.of(kind), **old.of(kind)}:
            if old.digests.get((kind, name)) != new.digests.get((kind, name)):
                before, after = (
                    normalise(side.of(kind)[name]) if name in side.of(kind) else _ABSENT for side in (old, new)
                )
                yield from _changes(server, kind.value, name, before, after)
    for uri in {**new.pages, **old.pages}:
        yield from _changes(server, "page", uri, old.pages.get(uri, _ABSENT), new.pages.get(uri, _ABSENT))
    if old.digest != new.digest:  # by itself it is no change, and is not accepted
        yield from _changes(server, "info", None, old.info or _ABSENT, new.info or _ABSENT)
    before, after = (_ABSENT if side.instructions is None else side.instructions for side in (old, new))
    yield from _changes(server, "instructions", None, before, after)


def of_state(state: ServerState) -> list[Change]:
    """The changes in all of a server's views, each once."""
    changes: list[Change] = []
    if state.removal:
        changes += _changes(state.name, "server", None, {"tools": list(state.removal.tools)}, _ABSENT)
    if state.baseline:
        changes += _changes(state.name, "source", None, state.baseline.source, state.source)
    pairs = {(old and old.digest, new.digest): (old, new) for _, old, new in state.comparisons()}
    for old, new in pairs.values():
        changes += between(state.name, old or Snapshot(), new)
    return list({jsontext.canonical([c.kind, c.name, c.path, c.old, c.new]): c for c in changes}.values())


def without_new_text(changes: list[Change], baseline: Baseline | None) -> list[Change]:
    """The same changes, holding only text that the user has accepted, for a reader who may be a model.

    A server chooses names and keys as well as values, so a new name becomes None and a path ends before a new key.
    """
    accepted = [entry.snapshot for entry in baseline.accepted] if baseline else []
    known = {*_STANDARD_FIELDS, *_keys([snapshot.document for snapshot in accepted])}

    def cut(change: Change) -> Change:
        steps = takewhile(lambda step: step in known or step.isdecimal(), change.path.split("/")[1:])
        is_new = change.change == "added" and not change.path
        return replace(
            change, name=None if is_new else change.name, path="".join(f"/{step}" for step in steps), new=None
        )

    return list(map(cut, changes))


def _keys(value: Any) -> Iterator[str]:
    """Every key at any depth, as a step of a JSON Pointer."""
    if isinstance(value, dict):
        yield from map(_step, value)
        value = list(value.values())
    for child in value if isinstance(value, list) else ():
        yield from _keys(child)


def _step(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def fields(old: Any, new: Any) -> list[tuple[str, str]]:
    """Where two JSON values differ, as they stand: a JSON Pointer, and "added", "removed" or "changed"."""
    return [(change.path, change.change) for change in _changes("", "", None, old, new)]


def _changes(server: str, kind: str, name: str | None, old: Any, new: Any, path: str = "") -> Iterator[Change]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = ({str(place): item for place, item in enumerate(side)} for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            inner = f"{path}/{_step(key)}"
            yield from _changes(server, kind, name, old.get(key, _ABSENT), new.get(key, _ABSENT), inner)
    elif old is _ABSENT and new is not _ABSENT:
        yield Change(server, kind, name, path, None, new, "added")
    elif new is _ABSENT and old is not _ABSENT:
        yield Change(server, kind, name, path, old, None, "removed")
    elif old != new or type(old) is not type(new):  # Python holds that True == 1
        yield Change(server, kind, name, path, old, new, "changed")
