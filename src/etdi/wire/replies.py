"""The replies that etdi writes itself."""

import re
from typing import Any

from etdi.core import jsontext
from etdi.core.jsontext import Object
from etdi.core.verdict import Denial
from etdi.wire import envelopes
from etdi.wire.envelopes import Reply
from etdi.wire.messages import INTERNAL_ERROR, UNSUPPORTED_VERSION, Request, member

DECISION = "etdi/decision"
DENIED = 4030  # JSON-RPC and MCP keep -32768 to -32000 for themselves
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}

_VERSION = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)


def result(request: Request, body: Object, *, cacheable: bool = False) -> Reply:
    """A result in the request's era. `cacheable` is for methods whose stateless results must have cache hints."""
    if request.stateless:
        body = {"resultType": "complete", **body, **(UNCACHED if cacheable else {})}
    return Reply(jsontext.compact(body).encode())


def error(code: int, message: str, data: Any = None) -> Reply:
    body = {"code": code, "message": message, **({"data": data} if data else {})}
    return Reply(jsontext.compact(body).encode(), is_error=True)


def lost(reason: str) -> Reply:
    """Stand in for an answer that will never come."""
    return Reply(error(INTERNAL_ERROR, f"etdi has no answer to this request: {reason}").body, True, reason)


def denial(request: Request, server: str, denied: Denial) -> Reply:
    """The reply to a denied request. For a call it is a normal result, because hosts show that to the model."""
    decision = {DECISION: {"code": denied.code, "server": server, **denied.detail}}
    what = "call" if request.method == "tools/call" else "request"
    text = f'etdi blocked this {what} to the server "{server}" ({denied.code}). {denied.reason}'
    if request.method != "tools/call":
        return error(DENIED, text, decision)
    return result(request, {"content": [{"type": "text", "text": text}], "isError": True, "_meta": decision})


def reworded(refusal: Reply, message: str) -> Reply:
    """A server's error without its text. Hosts choose an era by the code and the versions."""
    if refusal.lost:
        return refusal
    code, data = refusal.error_code or INTERNAL_ERROR, None
    if code == UNSUPPORTED_VERSION:
        sent = member(envelopes.value(refusal.body), "data")
        requested = next(iter(versions([sent.get("requested")])), "")
        data = {"supported": versions(sent.get("supported")), "requested": requested}
    return error(code, message, data)


def versions(values: Any) -> list[str]:
    """Those of `values` that are dates, and so carry no text."""
    listed = values if isinstance(values, list) else []
    return [value for value in listed if isinstance(value, str) and _VERSION.fullmatch(value)]
