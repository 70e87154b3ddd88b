"""Cutting parts out of a text quickly, and finding the way back from a place in the parts to the place in the text."""

import string
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from etdi.core.scanning.budget import Budget

Span = tuple[int, int]

LETTERS_AND_DIGITS = (string.ascii_letters + string.digits).encode()


class Layer(NamedTuple):
    """A text that was made from another one."""

    text: bytes
    origin: Callable[[int, int], Span]  # gives the span of the other text from which a span of this one came


class Alphabet:
    """A set of bytes, whose long runs it finds about ten times as fast as a pattern does."""

    def __init__(self, members: bytes) -> None:
        self._marks = bytes(byte in members for byte in range(256))

    def runs(self, text: bytes, shortest: int, budget: Budget) -> Iterator[Span]:
        """Yield each stretch of at least `shortest` members."""
        marks = text.translate(self._marks) + b"\0"
        wanted = b"\1" * shortest
        end = 0
        while (start := marks.find(wanted, end)) >= 0 and budget.spend():
            end = marks.find(0, start)
            yield start, end


class Excerpts:
    """Parts of a text, joined so that one pass can search or decode them all."""

    def __init__(self, spans: list[Span], parts: list[bytes], separator: bytes) -> None:
        self.text = separator.join(parts)
        self._spans = spans
        self._parts = parts
        self._gap = len(separator)
        self._starts: list[int] = []

    @classmethod
    def cut(cls, text: bytes, spans: list[Span]) -> "Excerpts":
        """Join spans of a text with a byte that no credential has."""
        return cls(spans, [text[start:end] for start, end in spans], b"\0")

    def origin(self, start: int, end: int) -> Span:
        """Return the same bytes' span in the whole text. The parts must be as they were cut."""
        first, last = self._part_at(start), self._part_at(end - 1)
        return self._spans[first][0] + start - self._starts[first], self._spans[last][0] + end - self._starts[last]

    def enclosing(self, start: int, end: int) -> Span:
        """Return the span in the whole text of all the parts that a span touches."""
        return self._spans[self._part_at(start)][0], self._spans[self._part_at(end - 1)][1]

    def _part_at(self, offset: int) -> int:
        if not self._starts:
            self._starts = [0, *accumulate(len(part) + self._gap for part in self._parts[:-1])]
        return bisect_right(self._starts, offset) - 1
