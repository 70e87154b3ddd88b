"""Leaving a result's images, audio and binary resources out of a scan."""

import binascii
import re

from etdi.core.scanning.budget import TEXT_BYTES, Budget
from etdi.core.scanning.spans import LETTERS_AND_DIGITS, Excerpts

_SAMPLE = 256
_DATA = re.compile(rb'"(?:data|blob)"\s{0,8}:\s{0,8}"(?=[A-Za-z0-9+/\\]{%d})' % _SAMPLE)
_BASE64 = LETTERS_AND_DIGITS + b"+/=\\"  # some writers escape a slash or a plus sign, or wrap the lines
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")
_ESCAPE = re.compile(rb"\\(?:u.{0,4}|.?)")
_CHUNK = 1 << 16


def without_media(body: bytes, budget: Budget) -> Excerpts:
    """Return the JSON text of a result up to the limit, less each `data` or `blob` that is binary data in base64."""
    spans = []
    start = position = 0
    room = TEXT_BYTES
    while (data := _DATA.search(body, position, start + room)) and budget.spend():
        position = body.find(b'"', data.end())
        if position < 0:
            break
        if data.end() - start <= room and _is_binary(body, data.end(), position):
            spans.append((start, data.end()))
            room -= data.end() - start
            start = position
    if len(body) - start > room:
        budget.is_complete = False
    return Excerpts.cut(body, [*spans, (start, min(len(body), start + room))])


def _is_binary(body: bytes, start: int, end: int) -> bool:
    """Whether a span is base64 throughout, and begins with bytes that no text has."""
    sample = _ESCAPE.sub(_digit, body[start : start + _SAMPLE])
    if not _CONTROL.search(binascii.a2b_base64(sample[: len(sample) // 4 * 4])):
        return False
    chunks = (body[offset : min(offset + _CHUNK, end)] for offset in range(start, end, _CHUNK))
    return not any(chunk.translate(None, _BASE64) for chunk in chunks)


def _digit(escape: re.Match[bytes]) -> bytes:
    return {b"\\/": b"/", b"\\u002b": b"+"}.get(escape[0].lower(), b"")
