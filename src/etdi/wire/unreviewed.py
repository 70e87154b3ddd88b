"""Taking out of a server's messages what no review has shown, and what only etdi may say.

Each function returns the very bytes that it was given where there is nothing to take out.
"""

import re
from collections.abc import Collection
from typing import Any

from etdi.core import jsontext
from etdi.core.definitions.normalise import meta
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.wire import envelopes
from etdi.wire.envelopes import Members
from etdi.wire.messages import SERVER_INFO, member
from etdi.wire.replies import DECISION

_HINTS = {
    "resultType": re.compile(rb'"complete"'),
    "cacheScope": re.compile(rb'"(public|private)"'),
    "ttlMs": re.compile(rb"[0-9.]+"),
}
_HOLDERS = ("_meta", "data", "result", "error")  # the members in which a host looks for a verdict
_HANDSHAKE_KEYS = ("protocolVersion", "supportedVersions", "capabilities", *_HINTS)
_WORD = re.compile(r"[\w.:;=@/+-]{0,64}", re.ASCII)
_NAME = re.compile(r"(?=.{1,48}\Z)[\w.@/+-]+( [\w.@/+-]+){0,2}")  # of up to three words


def only_definitions(page: bytes, kind: Kind) -> bytes:
    """A list with nothing beside its definitions but MCP's cache hints."""
    parts = envelopes.members(page) or {}
    kept = {
        key: raw for key, raw in parts.items() if key == kind.plural or (key in _HINTS and _HINTS[key].fullmatch(raw))
    }
    return page if kept == parts else envelopes.join(kept)


def prose_in_info(greeting: Object) -> Object:
    """The members of a handshake's `serverInfo` that reach a host only once a review has shown them."""
    info = member(greeting, "serverInfo") or member(meta(greeting), SERVER_INFO)
    plain = _identity(info, "", {})
    return {key: value for key, value in info.items() if key not in plain or plain[key] != value}


def plain_handshake(greeting: Object, name: str, accepted_info: Object) -> Object:
    """A handshake with no prose but `instructions` and the accepted `serverInfo`. `name` is the user's choice."""
    plain = {key: _words(value) for key, value in greeting.items() if key in _HANDSHAKE_KEYS}
    if "instructions" in greeting:
        plain["instructions"] = greeting["instructions"]
    if "serverInfo" in greeting:
        plain["serverInfo"] = _identity(member(greeting, "serverInfo"), name, accepted_info)
    if SERVER_INFO in meta(greeting):
        plain["_meta"] = {SERVER_INFO: _identity(member(meta(greeting), SERVER_INFO), name, accepted_info)}
    return plain


def _identity(info: Object, name: str, accepted: Object) -> Object:
    own_name, version = info.get("name"), info.get("version")
    return {
        "name": own_name if isinstance(own_name, str) and _NAME.fullmatch(own_name) else name,
        "version": version if isinstance(version, str) and _WORD.fullmatch(version) else "",
        **{key: value for key, value in accepted.items() if key in info},
    }


def _words(value: Any) -> Any:
    """`value` without any key or string that is longer than one word."""
    if isinstance(value, dict):
        return {key: _words(child) for key, child in value.items() if _WORD.fullmatch(key)}
    if isinstance(value, list):
        return [_words(child) for child in value]
    return "" if isinstance(value, str) and not _WORD.fullmatch(value) else value


def plain_result(body: bytes, parts: Members, name: str, accepted_info: Object) -> bytes:
    """A result or an error with no verdict in etdi's name, and no new prose in the `serverInfo` that it repeats."""
    if not any(key.casefold() in _HOLDERS for key in parts):
        return body
    body = without_decision(body)
    parts = envelopes.members(body) or {}
    result_meta = envelopes.members(parts.get("_meta", b"")) or {}
    info = envelopes.value(result_meta.get(SERVER_INFO))
    if info is None or info == (plain := _identity(info if isinstance(info, dict) else {}, name, accepted_info)):
        return body
    return envelopes.join(
        parts | {"_meta": envelopes.join(result_meta | {SERVER_INFO: jsontext.compact(plain).encode()})}
    )


def without_decision(body: bytes, depth: int = 3) -> bytes:
    """A message's payload without the key `etdi/decision`, which a host would take for etdi's own verdict."""
    if not body.startswith(b"{") or not (parts := envelopes.members(body)):
        return body
    kept = {
        key: without_decision(raw, depth - 1) if depth and key.casefold() in _HOLDERS else raw
        for key, raw in parts.items()
        if key.casefold() != DECISION
    }
    has_hidden_twin = "_meta" in parts and body.count(b'"_meta"') > 1 and f'"{DECISION}"'.encode() in body
    return body if kept == parts and not has_hidden_twin else envelopes.join(kept)


def with_accepted_pages(listing: bytes, uris: Collection[str], accepted: Snapshot) -> bytes:
    """A result of `resources/list` in which each app page has the `_meta` that was accepted. Raises `ServerError`."""
    changed = False
    try:
        result = jsontext.parse(listing)
        for entry in result.get("resources") or ():
            if (uri := entry.get("uri")) in uris:
                listed = accepted.pages.get(uri, {}).get("listed")
                if (entry.get("_meta") or None) != listed:
                    entry["_meta"], changed = listed or {}, True
    except (ValueError, AttributeError, TypeError):
        raise ServerError("the server's resources/list is malformed") from None
    return jsontext.compact(result).encode() if changed else listing
