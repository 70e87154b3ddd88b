"""Running the detectors over a text, and over each text that is encoded in it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from etdi.core.scanning import decoding, escapes, judging, shapes
from etdi.core.scanning.budget import Budget
from etdi.core.scanning.credential import Sighting
from etdi.core.scanning.known import SHORTEST, KnownSecrets
from etdi.core.scanning.spans import Excerpts, Layer


def sightings(text: bytes, known: Sequence[KnownSecrets], budget: Budget, depth: int = 0) -> list[Sighting]:
    """Find all credentials in an unescaped text. The known ones come first."""
    # A known secret can be shorter than any token, need not be ASCII, and can be encoded as what looks like words.
    shortest = SHORTEST if known else shapes.SHORTEST_TOKEN
    runs = list(decoding.BASE64.runs(text, SHORTEST * 4 // 3 if known else shortest, budget))
    if not known:
        runs = [(start, end) for start, end in runs if not judging.is_words(text[start:end])]

    found = [sighting for secrets in known for sighting in secrets.sightings(text, budget)]
    layers = [escapes.percent_decoded(text, budget)]
    if runs:
        spans = decoding.with_wrapped_lines(text, runs, budget)
        encoded = decoding.unwrapped(text, spans)
        layers.append(decoding.from_base64(encoded, shortest, budget, ascii_only=not known))
        layers.append(decoding.from_hex(encoded, shortest, budget, ascii_only=not known))
        if known and spans != runs:
            wrapped = decoding.unwrapped(text, sorted(set(spans) - set(runs)))
            found += _across_lines(wrapped, known, found, budget)
        found += shapes.tokens(text, runs, budget)
    found += shapes.private_keys(text, budget)
    for layer in layers:
        if layer and budget.admits_layer(len(layer.text), depth + 1):
            found += _in_layer(layer, known, budget, depth + 1)

    # What stands before a value says little about where the value ends, or how it is encoded.
    found += _apart_from(found, list(shapes.url_passwords(text, budget)))
    found += _apart_from(found, list(shapes.named_values(text, budget)))
    return found


def _in_layer(layer: Layer, known: Sequence[KnownSecrets], budget: Budget, depth: int) -> Iterator[Sighting]:
    plain = escapes.unescaped(layer.text)
    for start, end, credential in sightings(plain.text, known, budget, depth):
        yield Sighting(*layer.origin(*plain.origin(start, end)), credential)


def _across_lines(
    wrapped: Excerpts, known: Sequence[KnownSecrets], on_one_line: list[Sighting], budget: Budget
) -> list[Sighting]:
    """Find the known secrets that line breaks divide, such as a private key without its armour."""
    seen = {sighting.credential for sighting in on_one_line}
    return [
        Sighting(*wrapped.enclosing(start, end), credential)
        for secrets in known
        for start, end, credential in secrets.sightings(wrapped.text, budget)
        if credential not in seen
    ]


def _apart_from(certain: list[Sighting], guessed: list[Sighting]) -> list[Sighting]:
    """Drop each guessed sighting that a certain one covers."""
    if not certain or not guessed:
        return guessed
    spans = sorted((start, end) for start, end, _ in certain)
    starts = [start for start, _ in spans]
    furthest = [0, *accumulate((end for _, end in spans), max)]
    return [guess for guess in guessed if furthest[bisect_left(starts, guess.start + 1)] < guess.end]
