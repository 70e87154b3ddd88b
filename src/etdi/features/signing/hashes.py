"""The hashes that a signature covers. `docs/signature-format.md` specifies them, so they can never change."""

import base64
import hashlib
from typing import Any

import rfc8785

from etdi.core.definitions.snapshot import Snapshot
from etdi.core.jsontext import Object


def hash_of(value: Any) -> str:
    """Raises `ValueError` where RFC 8785 has no form for the value."""
    try:
        digest = hashlib.sha256(rfc8785.dumps(_doubles(value))).digest()
    except (ValueError, OverflowError, RecursionError):
        raise ValueError("it holds a lone surrogate, a number too large for a double, or too deep a nesting") from None
    return "sha256-" + base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def content_hash(tool: Object) -> str:
    return hash_of(signed_content(tool))


def signed_content(tool: Object) -> Object:
    """The part of a tool that is signed. It leaves out what SDKs drop or add on the way, and the signature itself."""
    signed = {key: value for key, value in tool.items() if value is not None and key != "execution"}
    if isinstance(signed.get("_meta"), dict):
        meta = {key: value for key, value in signed.pop("_meta").items() if not key.startswith("etdi/")}
        signed |= {"_meta": meta} if meta else {}
    return signed


def server_hash(snapshot: Snapshot) -> str:
    return hash_of({"instructions": snapshot.instructions, "prompts": list(snapshot.prompts.values())})


def _doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _doubles(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_doubles(child) for child in value]
    return float(value) if type(value) is int and abs(value) >= 2**53 else value
