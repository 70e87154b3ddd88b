"""Undoing JSON's backslash escapes and the percent escapes of URLs."""

import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable
from urllib.parse import unquote_to_bytes

from etdi.core.scanning.budget import Budget
from etdi.core.scanning.spans import Excerpts, Layer, Span

_PIECE_BYTES = 1 << 16
_START_OF_ESCAPE = re.compile(rb"\\(?<!\\\\)(?<!u[dD][89abAB]..\\)")  # but not the second half of a surrogate pair
_BACKSLASHES = re.compile(rb"\\\\+")
_UNUSUAL_ESCAPE = re.compile(rb'\\(?!["nrt])(?:(u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*+)|(/))?')
_ONE_ESCAPE = re.compile(
    rb'\\\\*+(?:["nrt/]|u[dD][89abAB][0-9a-fA-F]{2}\\++u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4})?'
)
_PERCENT_ESCAPE = re.compile(rb"%[0-9a-fA-F]{2}")
_REST_OF_ENCODED_WORD = re.compile(rb'%[0-9a-fA-F]{2}[^\s"\0]*+')


def unescape(text: bytes) -> bytes:
    """Undo JSON's escapes at every depth at once, by reading any run of backslashes as one.

    JSON inside a string then reads like the JSON around it. A backslash that starts no escape stays, as do the two
    rare escapes for a backspace and a form feed.
    """
    if b"\\" not in text:
        return text
    pieces = []
    start = 0
    while start < len(text):  # in pieces, because `sub` takes far more memory than its text
        cut = _START_OF_ESCAPE.search(text, start + _PIECE_BYTES)
        end = cut.start() if cut else len(text)
        piece = _UNUSUAL_ESCAPE.sub(_for_codec, _BACKSLASHES.sub(rb"\\", text[start:end]))
        pieces.append(piece.decode("unicode_escape").encode("latin-1"))  # this codec passes other bytes through
        start = end
    return b"".join(pieces)


def _for_codec(escape: re.Match[bytes]) -> bytes:
    """Rewrite an escape that the `unicode_escape` codec would not read as JSON does."""
    if escape[1]:
        characters: str = json.loads(f'"{escape[0].decode()}"')
        return characters.encode(errors="replace").replace(b"\\", b"\\\\")
    return escape[2] or b"\\\\"


def unescaped(text: bytes) -> Layer:
    """Return the text with JSON's escapes undone."""
    return Layer(unescape(text), _Offsets(text, _ONE_ESCAPE, unescape).origin)


def percent_decoded(text: bytes, budget: Budget) -> Layer | None:
    """Return the words that have a percent escape, decoded."""
    if b"%" not in text:
        return None
    spans = []
    end = 0
    for rest in budget.each(_REST_OF_ENCODED_WORD.finditer(text)):
        start = max(end - 1, *(text.rfind(space, end, rest.start()) for space in b' \n"\0')) + 1
        end = rest.end()
        spans.append((start, end))
    words = Excerpts.cut(text, spans)
    if not spans or not budget.spend(words.text.count(b"%") // 2):
        return None
    offsets = _Offsets(words.text, _PERCENT_ESCAPE, unquote_to_bytes)
    return Layer(unquote_to_bytes(words.text), lambda start, end: words.origin(*offsets.origin(start, end)))


class _Offsets:
    """Maps places in a decoded text to the escaped one. It reads the escapes only once, and only as far as asked."""

    def __init__(self, text: bytes, escape: re.Pattern[bytes], decode: Callable[[bytes], bytes]) -> None:
        self._escapes = escape.finditer(text)
        self._decode = decode
        self._sizes: dict[bytes, int] = {}
        # Where each escape ends, in the two texts.
        self._decoded = array("q", [0])
        self._escaped = array("q", [0])

    def origin(self, start: int, end: int) -> Span:
        while self._decoded[-1] < end and (escape := next(self._escapes, None)):
            if escape[0] not in self._sizes:
                self._sizes[escape[0]] = len(self._decode(escape[0]))
            self._decoded.append(self._decoded[-1] + escape.start() - self._escaped[-1] + self._sizes[escape[0]])
            self._escaped.append(escape.end())
        return self._in_escaped(start), self._in_escaped(end)

    def _in_escaped(self, offset: int) -> int:
        last = bisect_right(self._decoded, offset) - 1
        return self._escaped[last] + offset - self._decoded[last]
