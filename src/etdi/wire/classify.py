"""Telling what a line of a server's is, without reading its payload."""

from msgspec import Struct

from etdi.core import limits
from etdi.wire import envelopes
from etdi.wire.envelopes import Reply, ServerMessage
from etdi.wire.messages import Id, as_id

TOO_LONG = f"the server sent a line of over {limits.LINE_BYTES // limits.MIB} MiB"


class ServerReply(Struct, frozen=True):
    """The server's answer to the request with this id."""

    id: Id
    reply: Reply


class BrokenReply(Struct, frozen=True):
    """A line that was meant to answer this request, and cannot be read."""

    id: Id
    reason: str = "the server's answer is not JSON, or is nested too deep"


def classify(line: bytes) -> ServerReply | ServerMessage | BrokenReply | None:
    """Return what the line is, or None if it is no JSON-RPC message, as a server's log lines are not."""
    parts = envelopes.members(line)
    if parts is None:
        looks_like_reply = b'"jsonrpc"' in line[:100] + line[-300:] and b'"method"' not in line[:100]
        request = envelopes.guess_id(line) if looks_like_reply else None
        return None if request is None else BrokenReply(request)
    if "jsonrpc" not in parts:  # a log line in JSON can have the keys `method`, `id` and `error` too
        return None
    request = as_id(envelopes.value(parts.get("id")))
    if "method" in parts:
        method = envelopes.value(parts["method"])
        return ServerMessage(method, request, parts.get("params")) if isinstance(method, str) else None
    if request is None or not ("result" in parts or "error" in parts):
        return None
    is_error = parts.get("error", b"null") != b"null" or "result" not in parts
    return ServerReply(request, Reply(parts["error" if is_error else "result"], is_error))
