"""The hashes that a signature covers. `docs/signature-format.md` specifies them, so they can never change."""

import base64
import hashlib
from typing import Any

import rfc8785

from etdi.core.definitions.snapshot import Snapshot
from etdi.core.jsontext import Object


def hash_of(value: Any) -> str:
    """Hash a value's canonical JSON (RFC 8785). Raises `ValueError` if it has none."""
    try:
        digest = hashlib.sha256(rfc8785.dumps(_doubles(value))).digest()
    except (ValueError, OverflowError, RecursionError):
        raise ValueError("it holds a lone surrogate, a number too large for a double, or too deep a nesting") from None
    return "sha256-" + base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def content_hash(tool: Object) -> str:
    """Hash a tool's definition, for the claim of this name."""
    return hash_of(signed_content(tool))


def signed_content(tool: Object) -> Object:
    """Return the part of a tool that is signed.

    It leaves out what SDKs drop or add on the way, and the signature itself.
    """
    signed = {key: value for key, value in tool.items() if value is not None and key != "execution"}
    if isinstance(signed.get("_meta"), dict):
        meta = {key: value for key, value in signed.pop("_meta").items() if not key.startswith("etdi/")}
        signed |= {"_meta": meta} if meta else {}
    return signed


def server_hash(snapshot: Snapshot) -> str:
    """Hash a server's instructions and prompts, for the claim of this name."""
    return hash_of({"instructions": snapshot.instructions, "prompts": list(snapshot.prompts.values())})


def _doubles(value: Any) -> Any:
    """Turn large integers into doubles, as JavaScript reads them. The `rfc8785` package would refuse them."""
    if isinstance(value, dict):
        return {key: _doubles(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_doubles(child) for child in value]
    return float(value) if type(value) is int and abs(value) >= 2**53 else value
