"""Searches all of a server's text, and turns what is found into notes for its review."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from etdi.core.definitions.snapshot import Kind
from etdi.core.definitions.state import ServerState
from etdi.core.messages import _, ngettext
from etdi.core.notes import ReviewNote
from etdi.features.hints import characters, chinese, phrases
from etdi.features.hints.finding import Hint, HintRule, excerpt
from etdi.features.hints.neighbours import Neighbours

NOTES = 40  # for one server; one more says how many were left out
CHARACTERS = 2_000_000  # of one server's distinct texts; more would hold up every review that includes it

# A single line break ends no sentence, as text is often wrapped. One before an item of a list does.
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s|\n(?=[ \t\r]{0,40}(?:\n|[-*•] ))|" + chinese.pattern("sentence_end")
)
_PLACES = {
    "prompt": _("In the prompt {names}: {hint}"),
    "template": _("In the resource template {names}: {hint}"),
    "instructions": _("In the server's instructions: {hint}"),
}


def hint_notes(state: ServerState, everyone: list[ServerState]) -> list[ReviewNote]:
    """Make a server's hints, the strong ones first. The same words in several tools make one note.

    `everyone` holds all servers of the home, whose tools this one might talk about.
    """
    others = {other.name: _tools(other) for other in everyone if other.name != state.name}
    found: dict[tuple[str, Hint], dict[str, None]] = {}
    for kind, name, finding in _findings(state, Neighbours(_tools(state), others)):
        found.setdefault((kind, finding), {})[name] = None
    notes = [_note(kind, finding, tuple(names)) for (kind, finding), names in found.items()]
    notes.sort(key=lambda note: note.level != "strong")
    if rest := notes[NOTES:]:
        tools = tuple(dict.fromkeys(tool for note in rest for tool in note.tools))
        message = ngettext("{count} more hint is not shown.", "{count} more hints are not shown.", len(rest))
        notes[NOTES:] = [ReviewNote("hint", rest[0].level, message, tools)]
    return notes


def _findings(state: ServerState, neighbours: Neighbours) -> Iterator[tuple[str, str, Hint]]:
    """Yield each hint with the kind and the name of the definition that it is in."""
    left = CHARACTERS

    @cache  # schemas repeat their texts many times
    def in_text(text: str) -> list[Hint]:
        nonlocal left
        if len(text) > left:
            return [Hint(HintRule.UNREAD, "")]
        left -= len(text)
        found = characters.in_text(text)
        return [*found, *(finding for part in _SENTENCE_END.split(text) for finding in _in_sentence(part, neighbours))]

    for snapshot in state.current:
        for finding in in_text(snapshot.instructions or ""):
            yield "instructions", "", finding
        for kind in Kind:
            for name, definition in snapshot.of(kind).items():
                found = [*characters.in_name(name)] or [*in_text(name)]
                found += [finding for text in _texts(definition) if text != name for finding in in_text(text)]
                if kind is Kind.TOOL:
                    found += neighbours.in_name(name)
                yield from ((kind.value, name, finding) for finding in found)


def _in_sentence(written: str, neighbours: Neighbours) -> Iterator[Hint]:
    sentence = " ".join(characters.as_read(written).split())
    plain = sentence.lower()
    if plain.isidentifier() and plain.count("_") > 2:  # a parameter's name can be an order too
        plain = plain.replace("_", " ")
    if plain.isascii() and plain.isidentifier():  # one word, as most keys are, says nothing
        return
    for rule, place in phrases.matches(plain):
        yield Hint(rule, excerpt(sentence, place))
    for rule, place, server in neighbours.orders(plain):
        yield Hint(rule, excerpt(sentence, place), server)


def _texts(value: Any) -> Iterator[str]:
    """Yield every key and every string of a definition, since a model reads them all."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            waiting += reversed([*value, *value.values()])
        elif isinstance(value, list):
            waiting += reversed(value)


def _tools(state: ServerState) -> list[str]:
    return [tool for snapshot in state.current for tool in snapshot.tools]


def _note(kind: str, finding: Hint, names: tuple[str, ...]) -> ReviewNote:
    rule, other = finding.rule, finding.other
    message = rule.message.with_values(server=other)
    if kind in _PLACES:
        message = _PLACES[kind].with_values(names=", ".join(names), hint=message)
    data = {"rule": rule.name.lower(), "in": kind} | ({"server": other} if other else {})
    tools = names if kind == "tool" else ()
    quoted = finding.quoted or excerpt(", ".join(names) or kind, 0)
    return ReviewNote("hint", rule.level, message, tools, quoted, data)
