"""Replacing the credentials in JSON text, and leaving every other byte as it is."""

import json
import re
from collections.abc import Iterator
from typing import Any

from etdi.core import jsontext
from etdi.core.scanning import escapes, media, search
from etdi.core.scanning.budget import TEXT_BYTES, Budget
from etdi.core.scanning.credential import Sighting
from etdi.core.scanning.known import KnownSecrets
from etdi.core.scanning.spans import Excerpts

_STRING_OR_NUMBER = re.compile(rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"?|-?\d[\d.eE+-]*+', re.DOTALL)
_PASSING_KEY = bytes(16)  # for records that never leave this module


class IncompleteScan(Exception):
    """The text is past a limit of the scan, so masking could leave a credential in it."""


def masked_result(body: bytes, known: KnownSecrets | None = None) -> bytes:
    """Return the JSON text of a result with its credentials masked, or `body` itself if it has none.

    Raises `IncompleteScan`.
    """
    budget = Budget()
    return _masked(body, media.without_media(body, budget), known, budget)


def masked_arguments(arguments: Any, known: KnownSecrets | None = None) -> Any:
    """Return a JSON value with its credentials masked, or `arguments` itself if it has none.

    Raises `IncompleteScan`.
    """
    text = jsontext.quick(arguments)
    if len(text) > TEXT_BYTES:
        raise IncompleteScan
    masked = _masked(text, Excerpts.cut(text, [(0, len(text))]), known, Budget())
    return arguments if masked is text else json.loads(masked, object_pairs_hook=_with_distinct_keys)


def _masked(body: bytes, readable: Excerpts, known: KnownSecrets | None, budget: Budget) -> bytes:
    if not budget.is_complete:
        raise IncompleteScan
    plain = escapes.unescaped(readable.text)
    sets = [known] if known else []
    found = search.sightings(plain.text, sets, budget)

    # A value that was told by its name can stand elsewhere without it.
    repeated = KnownSecrets(_PASSING_KEY)
    for credential in {sighting.credential for sighting in found if not sighting.credential.prefix}:
        repeated.add(repeated.record(credential))
    if repeated and budget.is_complete:
        budget = Budget()
        found += search.sightings(plain.text, [repeated], budget)

    if not budget.is_complete:
        raise IncompleteScan
    if not found:
        return body
    places = [Sighting(*readable.origin(*plain.origin(start, end)), secret) for start, end, secret in _merged(found)]
    return b"".join(_replaced(body, places))


def _merged(found: list[Sighting]) -> list[Sighting]:
    """Put sightings in order, and make one of those that overlap."""
    merged: list[Sighting] = []
    for sighting in sorted(found, key=lambda each: (each.start, -len(each.credential.prefix))):
        if merged and sighting.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, sighting.end))
        else:
            merged.append(sighting)
    return merged


def _replaced(body: bytes, places: list[Sighting]) -> Iterator[bytes]:
    """Yield the pieces of the masked text. Only the inside of a string or a whole number changes, so it stays JSON."""
    copied = first = 0
    for token in _STRING_OR_NUMBER.finditer(body):
        while first < len(places) and places[first].end <= token.start():
            first += 1
        if first == len(places):
            break
        for index in range(first, len(places)):
            start, end, credential = places[index]
            if start >= token.end():
                break
            if token.start(1) < 0:
                start, end, mask = *token.span(), f'"{credential.masked}"'
            else:
                start, end, mask = max(start, token.start(1)), min(end, token.end(1)), credential.masked
            if copied <= start < end:
                yield body[copied:start] + mask.encode()
                copied = end
    yield body[copied:]


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> jsontext.Object:
    """Build an object in which two keys may have been masked alike, and lose neither member."""
    members: jsontext.Object = {}
    for number, (key, value) in enumerate(pairs, 1):
        while key in members:
            key = f"{key} ({number})"
        members[key] = value
    return members
