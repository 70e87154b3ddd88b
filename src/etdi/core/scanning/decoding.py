"""Reading text out of base64 and hex.

Nothing says where an encoded part begins, so all runs of the alphabet are joined and decoded once for each alignment.
The wrong alignments and the runs that were no encoding give noise, which is dropped because it is not text.
"""

import binascii
import re
import string
from collections.abc import Callable

from etdi.core.scanning.budget import Budget
from etdi.core.scanning.spans import LETTERS_AND_DIGITS, Alphabet, Excerpts, Layer, Span

BASE64 = Alphabet(LETTERS_AND_DIGITS + b"+/-_")
_HEX = Alphabet(string.hexdigits.encode())
_PRINTABLE = bytes(range(0x20, 0x7F)) + b"\t\r\n"
_ASCII_TEXT = Alphabet(_PRINTABLE)
_CHECKED_TEXT = Alphabet(_PRINTABLE.replace(b"?", b"") + bytes(range(0x80, 0x100)))
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")

_SHORTEST_WRAPPED_LINE = 20
# A short line continues a run only if nothing but padding follows it.
_NEXT_LINE = re.compile(rb"""\r?\n[ \t]*+([\w+/-]{20,}+|[\w+/-]++(?==*+(?:[\s"'`\0]|\Z)))""")


def with_wrapped_lines(text: bytes, runs: list[Span], budget: Budget) -> list[Span]:
    """Extend each run that fills a line over the lines that continue it."""
    spans: list[Span] = []
    reached = 0
    for start, end in runs:
        if start < reached:
            continue
        width = end - start
        while width >= _SHORTEST_WRAPPED_LINE and (line := _NEXT_LINE.match(text, end)) and budget.spend():
            width, end = len(line[1]), line.end()
        spans.append((start, end))
        reached = end
    return spans


def unwrapped(text: bytes, spans: list[Span]) -> Excerpts:
    """Join runs without their line breaks. In base64, the separator stands for bytes that are not text."""
    return Excerpts(spans, [text[start:end].translate(None, b" \t\r\n") for start, end in spans], b"AAAA")


def from_base64(runs: Excerpts, shortest: int, budget: Budget, *, ascii_only: bool) -> Layer | None:
    """Return the texts of at least `shortest` bytes that the runs hold in base64, be it standard or URL-safe."""
    digits = runs.text.translate(_TO_STANDARD) + b"AAAAAAA"
    size = len(digits) - 3 - (len(digits) - 3) % 4
    decoded = b"".join([binascii.a2b_base64(digits[shift : shift + size]) for shift in range(4)])

    def origin(start: int, end: int) -> Span:
        shift, offset = divmod(start, size // 4 * 3)
        return runs.enclosing(shift + offset * 4 // 3 + 1, shift + (offset + end - start) * 4 // 3 - 1)

    return _texts(decoded, origin, shortest, budget, ascii_only)


def from_hex(runs: Excerpts, shortest: int, budget: Budget, *, ascii_only: bool) -> Layer | None:
    """Return the texts of at least `shortest` bytes that the runs hold in hex."""
    spans = list(_HEX.runs(runs.text, 2 * shortest, budget))
    if not spans:
        return None
    parts = Excerpts(spans, [runs.text[start:end] for start, end in spans], b"0000")
    digits = parts.text + b"0000"
    size = len(digits) - 1 - (len(digits) - 1) % 2
    decoded = binascii.a2b_hex(digits[:size]) + binascii.a2b_hex(digits[1 : size + 1])

    def origin(start: int, end: int) -> Span:
        shift, offset = divmod(start, size // 2)
        return runs.enclosing(*parts.origin(shift + offset * 2 + 1, shift + (offset + end - start) * 2 - 1))

    return _texts(decoded, origin, shortest, budget, ascii_only)


def _texts(
    decoded: bytes, origin: Callable[[int, int], Span], shortest: int, budget: Budget, ascii_only: bool
) -> Layer | None:
    """Keep the stretches of decoded bytes that are text."""
    if ascii_only:
        spans = list(_ASCII_TEXT.runs(decoded, shortest, budget))
    else:
        # Each byte that is not part of valid UTF-8 becomes a question mark, and nothing else is one.
        checked = decoded.replace(b"?", b".").decode(errors="surrogateescape").encode(errors="replace")
        spans = list(_CHECKED_TEXT.runs(checked, shortest, budget))
    if not spans:
        return None
    texts = Excerpts.cut(decoded, spans)
    return Layer(texts.text, lambda start, end: origin(*texts.origin(start, end)))
