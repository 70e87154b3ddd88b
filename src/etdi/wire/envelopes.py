"""Taking a server's message apart without reading its payload, which must stay byte for byte."""

import json
import re
from typing import Any

import msgspec

from etdi.core.jsontext import Object
from etdi.wire.messages import Id, Request, as_id, one_line

Members = dict[str, bytes]

_splitter = msgspec.json.Decoder(dict[str, msgspec.Raw])
_reader = json.JSONDecoder()
_scanner = json.JSONDecoder(parse_int=str, parse_float=str)
_KEY = re.compile(r'[ \t\r\n]*([{,])[ \t\r\n]*("(?:[^"\\]|\\.)*+")[ \t\r\n]*:[ \t\r\n]*')
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\]{0,200}")\s*'
_ID_AT_EITHER_END = re.compile(rb'^\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?' + _ID + rb"|,\s*" + _ID + rb"\}\s*$")


def members(data: bytes) -> Members | None:
    """The raw members of a JSON object, or None for anything else."""
    try:
        return {key: bytes(raw) for key, raw in _splitter.decode(data).items()}
    except (ValueError, RecursionError):
        return _loose_members(data)


def _loose_members(data: bytes) -> Members | None:
    """Split an object that msgspec refuses: real servers write lone surrogates, NaN and Infinity."""
    text = data.decode("latin-1")  # one character for each byte
    found: Members = {}
    end = 0
    try:
        while (key := _KEY.match(text, end)) and (key[1] == ",") == bool(found):
            end = _scanner.raw_decode(text, key.end())[1]
            found[json.loads(key[2].encode("latin-1").decode(errors="replace"))] = data[key.end() : end]
    except (ValueError, RecursionError):
        return None
    return found if found and data[end:].strip(b" \t\r\n") == b"}" else None


def value(raw: bytes | None) -> Any:
    """A small member's value, or None where it cannot be read."""
    if raw and len(raw) < 20 and raw.isdigit():  # the usual id
        return int(raw)
    try:
        return _reader.raw_decode(raw.decode())[0] if raw else None
    except (ValueError, RecursionError):
        return None


def guess_id(line: bytes) -> Id | None:
    """The id of a line that cannot be read, so that whoever waits for it can be told. SDKs put it first or last."""
    if parts := members(line):
        return as_id(value(parts.get("id")))
    match = _ID_AT_EITHER_END.search(line[:300] + b"\0" + line[-300:])
    return as_id(value(match[1] or match[2])) if match else None


def join(parts: Members) -> bytes:
    """Write an object from its raw members."""
    pieces = [piece for key, raw in parts.items() for piece in (b",", json.dumps(key).encode(), b":", raw)]
    return b"".join([b"{", *pieces[1:], b"}"])


def edited(request: Request, params: Object, meta: Object | None = None) -> Request:
    """Return the request with these members of `params` and `_meta` set, or removed where None.

    All else keeps its bytes.
    """

    def edit(raw: bytes | None, changes: Object) -> Members:
        parts = {key: old for key, old in (members(raw or b"{}") or {}).items() if key not in changes}
        return parts | {key: json.dumps(new).encode() for key, new in changes.items() if new is not None}

    envelope = members(request.line) or {}
    inner = edit(envelope["params"], params)
    if meta:
        inner["_meta"] = join(edit(inner.get("_meta"), meta))
    return msgspec.structs.replace(request, line=join(envelope | {"params": join(inner)}))


class Reply(msgspec.Struct, frozen=True):
    """A response's `result` or `error`, as the server wrote it."""

    body: bytes
    is_error: bool = False
    lost: str = ""  # why etdi wrote it in the server's place, if it did

    def to(self, request: Id) -> bytes:
        """The whole line that answers this request."""
        identity = b"%d" % request if isinstance(request, int) else json.dumps(request).encode()
        key = b"error" if self.is_error else b"result"
        return b'{"jsonrpc":"2.0","id":%b,"%b":%b}' % (identity, key, one_line(self.body))

    @property
    def error_code(self) -> int | None:
        code = value((members(self.body) or {}).get("code")) if self.is_error else None
        return code if type(code) is int else None


class ServerMessage(msgspec.Struct, frozen=True):
    """A request or notification that the server started."""

    method: str
    id: Id | None
    params: bytes | None

    @property
    def line(self) -> bytes:
        parts = {"jsonrpc": b'"2.0"'}
        if self.id is not None:
            parts["id"] = json.dumps(self.id).encode()
        parts["method"] = json.dumps(self.method).encode()
        if self.params is not None:
            parts["params"] = one_line(self.params)
        return join(parts)
