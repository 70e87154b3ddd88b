"""Definitions and their changes, laid out for a person. Every field is shown, and nothing new is cut."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from etdi.core.definitions import diff
from etdi.core.definitions.diff import Change
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.definitions.state import ServerState, State
from etdi.core.notes import ReviewNote
from etdi.review.grouping import Group, grouped, readable_changes, words
from etdi.review.overview import has_unlisted_code
from etdi.ui.terminal import count, foreign

Line = tuple[int, Text]  # its depth, and its text

STATE_STYLES = {
    State.ACCEPTED: "green",
    State.UNREVIEWED: "yellow",
    State.DRIFTED: "red",
    State.INVALID: "red",
}
_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}
_LEVELS = {
    "refusal": ("CANNOT BE ACCEPTED", "bold red"),
    "strong": ("WARNING", "bold red"),
    "warning": ("Take care", "yellow"),
    "info": ("Note", "cyan"),
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_INLINE = 90
_CONTEXT = 30
_NAMES_SHOWN = 12
_WRAPPED_CHARACTERS = 50_000  # rich takes seconds to wrap a megabyte


def write(console: Console, lines: Iterator[Line]) -> None:
    """Print lines. A server's text is indented behind a bar, also where it wraps, so that it cannot pose as etdi's."""
    for depth, text in lines:
        if depth == 0:
            console.print(text, soft_wrap=True)
            continue
        margin = Text("│" + " " * min(2 * depth - 1, 30), "dim")
        width = max(console.width - len(margin), 20)
        if len(text) > _WRAPPED_CHARACTERS:
            pieces = [part for line in text.split() for part in line.divide(range(width // 2, len(line), width // 2))]
        else:
            pieces = list(text.wrap(console, width))
        console.print(Text("\n").join(Text.assemble(margin, piece) for piece in pieces), soft_wrap=True)


def review(
    state: ServerState, notes: Sequence[ReviewNote], *, everything: bool = False, is_offer: bool = False
) -> Iterator[Line]:
    """Lay out one server for review: its changes, or all definitions if it has no baseline or with `everything`.

    Changes of its code are shown only by `notes`. With `is_offer`, the state is that of an update on offer.
    """
    if state.removal and not state.present:
        yield (
            0,
            Text.assemble(
                (state.name, "bold"),
                ": ",
                ("removed", "red"),
                f", with {count(len(state.removal.tools), 'tool')}",
            ),
        )
        return
    tools = count(len({name for snapshot in state.current for name in snapshot.tools}), "tool")
    standing = ("an update is on offer", "yellow") if is_offer else (state.state.value, STATE_STYLES[state.state])
    tools = "its definitions are not known" if has_unlisted_code(state) else tools
    yield 0, Text.assemble((state.name, "bold"), ": ", standing, f", {tools}")
    if state.state is State.INVALID:
        yield 0, Text("The stored baseline is damaged or was edited, so all definitions are shown.")
    if not state.current:
        yield (
            0,
            Text(f"Nothing is recorded yet. Start it from your host, or run: etdi review {state.name} -- COMMAND..."),
        )
    yield from noted(notes)
    if state.excluded:
        yield 1, Text("excluded: ") + foreign(", ".join(sorted(state.excluded)))
    if state.state is State.DRIFTED:
        found = readable_changes(state)
        yield from changes(found)
        if not found and state.is_listed:
            yield 0, Text("Its definitions are the same as those that you accepted.")
    if (everything and not has_unlisted_code(state)) or state.state is not State.DRIFTED:
        if "url" in state.source:
            yield from _field(1, "url", state.source["url"])
        for place, snapshot in enumerate(state.current):
            if place:
                yield 0, Text("To another kind of client, the server shows this instead:")
                yield from changes(list(diff.between(state.name, state.current[0], snapshot)))
            else:
                if len(snapshot.tools) > _NAMES_SHOWN:
                    yield 1, Text("tools: ", "dim") + foreign(", ".join(snapshot.tools))
                for change in diff.between(state.name, Snapshot(), snapshot):
                    yield from _whole(change, Text())


def noted(notes: Sequence[ReviewNote]) -> Iterator[Line]:
    """Lay out the notes of a review."""
    for note in notes:
        label, style = _LEVELS[note.level]
        yield 1, Text(f"{label}: ", style) + foreign(note.text)
        if note.tools:
            yield 2, _names(note.tools)
        if "diff" in note.data:
            lines = note.quoted.split("\n") if note.quoted else []
            yield from ((2, foreign(line, _DIFF_STYLES.get(line[0], "dim"))) for line in lines)
        elif note.quoted:
            yield 2, foreign(note.quoted, "italic", lines=True)


def _names(names: Sequence[str]) -> Text:
    rest = len(names) - _NAMES_SHOWN
    return foreign("in " + ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else ""), "dim")


def changes(found: list[Change]) -> Iterator[Line]:
    """Lay out changes with their values. A change that was made in several places is shown once."""
    for group in grouped(found):
        first = group.changes[0]
        sign, colour = _MARKS[first.change]
        mark = Text(f"{sign} ", colour)
        if not first.path and first.change != "changed":
            yield from _whole(first, mark + Text(f"{first.change} ", colour))
            continue
        yield 1, Text()
        yield (
            1,
            mark + _subject(group) + foreign(f" {group.field}".rstrip(), "cyan") + Text(f" {first.change}", colour),
        )
        if len(group.names) > 1:
            yield 2, _names(group.names)
        yield from _values(group)


def outline(found: list[Change]) -> Iterator[Line]:
    """Lay out where the changes are, with no values. It is for the result of `diff.without_new_text`."""
    for (how, kind, name, path), times in Counter((c.change, c.kind, c.name, c.path) for c in found).items():
        sign, colour = _MARKS[how]
        subject = " ".join(filter(None, [kind if times == 1 or name else count(times, kind), name, path]))
        yield 1, Text(f"{sign} ", colour) + foreign(subject) + Text(f" {how}", colour)
    if found:
        yield 0, Text("The new text is shown only to a person at a terminal. Ask the user to review it in etdi.")


def _subject(group: Group) -> Text:
    first = group.changes[0]
    if len(group.names) > 1:
        places = f" ({len(group.changes)} places)" if len(group.changes) > len(group.names) else ""
        return Text(count(len(group.names), first.kind) + places, "bold")
    return Text(first.kind) if first.name is None else Text(f"{first.kind} ") + foreign(first.name, "bold")


def _values(group: Group) -> Iterator[Line]:
    """Lay out the old and the new value of a change. In text, the words that differ are marked."""
    first = group.changes[0]
    if isinstance(first.old, str) and isinstance(first.new, str):
        pieces = words(first.old, first.new)
        for side, colour, marks in (("old", "red", ("[-", "-]")), ("new", "green", ("{+", "+}"))):
            line = Text.assemble((f"{side}: ", colour))
            for role, text in pieces:
                if role == side:  # the marks keep it readable without colour
                    line += foreign(text.join(marks), f"bold {colour}", lines=True)
                elif role == "same":
                    line += foreign(_context(text) if side == "old" else text, lines=True)
            yield 2, line
    elif first.change == "removed":
        values = dict.fromkeys(json.dumps(change.old, ensure_ascii=False) for change in group.changes)
        yield 2, Text.assemble(("old: ", "red"), foreign(", ".join(values)))
    else:
        old, new = first.old, first.new
        if first.change == "changed":  # one is not text, so quotes must tell "false" from false
            old, new = (f'"{side}"' if isinstance(side, str) else side for side in (old, new))
            yield from _field(2, "old", old, "red")
        yield from _field(2, "new", new, "green")


def _context(same: str) -> str:
    """Shorten unchanged text in the old value to the words around each change. The new value is shown in full."""
    return same if len(same) <= 3 * _CONTEXT else f"{same[:_CONTEXT]} … {same[-_CONTEXT:]}"


def _whole(change: Change, prefix: Text) -> Iterator[Line]:
    """Lay out a definition that was added or removed as a whole."""
    yield 1, Text()
    yield 1, prefix + _subject(Group([change]))
    if isinstance(change.new, dict):
        first = ("title", "description")
        for key in sorted(change.new, key=lambda key: key not in first):
            if (key, change.new[key]) != ("name", change.name):
                yield from _field(2, key, change.new[key])
    elif change.new is not None:
        yield 2, foreign(change.new, lines=True)


def _field(depth: int, key: str, value: Any, style: str = "dim") -> Iterator[Line]:
    """Lay out a key and its value: on one line if that is short, and otherwise nested."""
    label = Text.assemble(foreign(f"{key}: ", style))
    if isinstance(value, str):
        if len(value) <= _INLINE and "\n" not in value:
            yield depth, label + foreign(value or '""')
        else:
            yield depth, label
            yield depth + 1, foreign(value, lines=True)
    elif (
        len(short := json.dumps(value, ensure_ascii=False)) <= _INLINE
        or not isinstance(value, dict | list)
        or (isinstance(value, list) and not any(isinstance(item, dict | list) for item in value))
    ):
        yield depth, label + foreign(short)
    else:
        yield depth, label
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _field(depth + 1, str(name), inner)
